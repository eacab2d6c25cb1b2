// `total` in TypeScript. It stores the same JSON number, so either can replace the other.

import { Decimal, type Event, aggregate } from "wasmill";

export default aggregate(({ field = "/amount" }: { field?: string }) => ({
  declaredFields: [field],
  unordered: true,
  empty: () => Decimal.from(0),
  load: Decimal.from,
  fold: (total: Decimal, event: Event) => total.plus(event.optionalNumber(field) ?? 0),
  subtract: (total: Decimal, event: Event) => total.minus(event.optionalNumber(field) ?? 0),
  merge: (total: Decimal, later: Decimal) => total.plus(later),
}));
