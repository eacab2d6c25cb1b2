// Gives each payment its user's country.

import { type Event, join } from "wasmill";

interface Profile {
  country: string;
}

export default join(() => ({
  declaredFields: ["/amount"],
  join(left: Event | null, right: Event<Profile> | null) {
    return left ? { amount: left.number("/amount"), country: right?.value.country ?? null } : undefined;
  },
}));
