// Sums each user's payments. As a Decimal, a total stays exact.

import { Decimal, type Event, aggregate } from "wasmill";

export default aggregate(() => ({
  empty: () => Decimal.from(0),
  load: Decimal.from,
  fold(total: Decimal, event: Event) {
    const amount = event.optionalNumber("/amount") ?? Decimal.from(0);
    return total.plus(amount);
  },
  merge: (total: Decimal, later: Decimal) => total.plus(later),
}));
