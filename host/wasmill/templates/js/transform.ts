// Keeps the large payments, in cents.

import { Decimal, type Numeric, transform } from "wasmill";

export default transform((config: { at_least?: Numeric }) => {
  if (config.at_least === undefined) throw new Error("give the number `at_least`");
  const atLeast = Decimal.from(config.at_least);
  return {
    declaredFields: ["/amount"],
    apply(event, out) {
      const amount = event.number("/amount");
      if (amount.compare(atLeast) >= 0) out.emit({ cents: amount.times(100) });
    },
  };
});
