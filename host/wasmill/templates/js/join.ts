// Gives each payment its user's country.

import { type Event, join } from "wasmill";

interface Payment {
  amount: number;
}

interface Profile {
  country: string;
}

export default join(() => ({
  join(left: Event<Payment> | null, right: Event<Profile> | null) {
    return left ? { amount: left.value.amount, country: right?.value.country ?? null } : undefined;
  },
}));
