// `total` in TypeScript, for whole amounts. It stores the same JSON number, so either can replace the other.

import { type Event, aggregate } from "wasmill";

export default aggregate(({ field = "/amount" }: { field?: string }) => {
  const names = field.split("/").slice(1);

  function amount(event: Event): bigint {
    const found = names.reduce((value, name) => (value as Record<string, unknown>)[name], event.value);
    if (typeof found !== "number" && typeof found !== "bigint") throw new TypeError(`${field} is not a number`);
    return BigInt(found);
  }

  return {
    empty: () => 0n,
    load: (stored: number | bigint) => BigInt(stored),
    fold: (total: bigint, event: Event) => total + amount(event),
    subtract: (total: bigint, event: Event) => total - amount(event),
    merge: (total: bigint, later: bigint) => total + later,
  };
});
