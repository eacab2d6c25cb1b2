/** Clocks and timers, all in epoch milliseconds. */

import { toBytes } from "./bytes.ts";
import { host } from "./host.ts";

export type Domain = "event" | "wall";

/** A timer that has fallen due. */
export interface Timer {
  key: Uint8Array;
  at: number;
  domain: Domain;
}

export interface Clocks {
  event: number;
  wall: number;
  earliestSet: number;
}

/** Timers are kept as state is. A replay fires those in event time at the same places. */
export class Timers {
  readonly #clocks: Clocks;

  constructor(clocks: Clocks) {
    this.#clocks = clocks;
  }

  /** The step's event time, or the host's clock. */
  now(domain: Domain = "event"): number {
    return this.#clocks[domain];
  }

  /** Sets a timer. Setting the same one again changes nothing. */
  set(at: number, key: string | Uint8Array, domain: Domain = "event"): void {
    if (domain === "event") this.#clocks.earliestSet = Math.min(at, this.#clocks.earliestSet);
    host("timers").set(domain, BigInt(at), toBytes(key));
  }

  /** Cancels a timer, if it is set. */
  cancel(at: number, key: string | Uint8Array, domain: Domain = "event"): void {
    host("timers").cancel(domain, BigInt(at), toBytes(key));
  }
}
