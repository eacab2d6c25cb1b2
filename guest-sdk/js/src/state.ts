/**
 * State for a process, a join, or an aggregate's `fold` and `subtract`. Values are stored as JSON.
 *
 * It is private to the step and the partition, so begin a map's keys with the record's key. Writes
 * commit with the step's output, and are undone if the record fails.
 */

import { concat, fromStored, toBytes, toJson } from "./bytes.ts";
import { NOTHING, Reader } from "./columns.ts";
import { host } from "./host.ts";

const PAGE_ROWS = 64;

/** A named map, ordered by the bytes of its keys. */
export class StateMap<Value> {
  readonly name: string;
  readonly #load: (stored: unknown) => Value;

  /** `load` gives a stored value its type back: with `BigInt` or `Decimal.from`, a short one does not turn into a number. */
  constructor(name: string, load?: (stored: never) => Value) {
    this.name = name;
    this.#load = (stored) => (load ? load(stored as never) : (stored as Value));
  }

  /** The value under `key`, if there is one. */
  get(key: string | Uint8Array): Value | undefined {
    const stored = host("state").get(this.name, toBytes(key));
    return stored ? this.#load(fromStored(stored)) : undefined;
  }

  /** Sets the value under `key`. */
  set(key: string | Uint8Array, value: Value): void {
    host("state").put(this.name, toBytes(key), toJson(value));
  }

  /** Removes `key`, if it is there. */
  delete(key: string | Uint8Array): void {
    host("state").delete(this.name, toBytes(key));
  }

  /** The entries whose keys begin with `prefix`, in order. */
  *scan(prefix: string | Uint8Array = ""): Generator<[Uint8Array, Value]> {
    let start = toBytes(prefix);
    const last = start.findLastIndex((byte) => byte !== 0xff);
    const end = last < 0 ? undefined : Uint8Array.of(...start.subarray(0, last), start[last] + 1);
    for (;;) {
      const [keys, values] = host("state").scan(this.name, start, end, PAGE_ROWS).map((it) => new Reader(it));
      const count = keys.kinds.length;
      if (!count) return;
      for (let row = 0; row < count; row++) {
        yield [keys.get(row) ?? NOTHING, this.#load(fromStored(values.get(row) ?? NOTHING))];
      }
      start = concat([keys.get(count - 1) ?? NOTHING, Uint8Array.of(0)]);
    }
  }
}

/** One named value for the whole partition. */
export class StateCell<Value> {
  readonly name: string;
  readonly #map: StateMap<Value>;

  /** `load` is as for a map. */
  constructor(name: string, load?: (stored: never) => Value) {
    this.name = name;
    this.#map = new StateMap(name, load);
  }

  /** The value, if it has been set. */
  get(): Value | undefined {
    return this.#map.get("");
  }

  /** Sets the value. */
  set(value: Value): void {
    this.#map.set("", value);
  }

  /** Removes the value. */
  clear(): void {
    this.#map.delete("");
  }
}
