// Keeps the large payments, in cents.

import { type Event, transform } from "wasmill";

interface Payment {
  amount: number;
}

export default transform((config: { at_least: number }) => {
  if (typeof config.at_least !== "number") throw new Error("give the number `at_least`");
  return {
    apply(event: Event<Payment>, out) {
      const { amount } = event.value;
      if (amount >= config.at_least) out.emit({ cents: amount * 100 });
    },
  };
});
