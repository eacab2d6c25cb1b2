// Sums each user's payments. As a bigint, a total stays exact beyond 2^53.

import { type Event, aggregate } from "wasmill";

interface Payment {
  amount: number | bigint;
}

export default aggregate(() => ({
  empty: () => 0n,
  load: (stored: number | bigint) => BigInt(stored),
  fold: (total: bigint, event: Event<Payment>) => total + BigInt(event.value.amount),
  merge: (total: bigint, later: bigint) => total + later,
}));
