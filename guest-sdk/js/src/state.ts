/**
 * State for a process, a join, or an aggregate's `fold` and `subtract`. Values are stored as JSON.
 *
 * It is private to the step and the partition. Prefer `KeyedCell` and `KeyedMap`, since a step with
 * any other state cannot change its number of partitions. Writes commit with the step's output, and are undone if the record fails.
 */

import { concat, fromStored, toBytes, toJson } from "./bytes.ts";
import { scan } from "./columns.ts";
import { host } from "./host.ts";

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
    for (const [key, , value] of scan("state", this.name, toBytes(prefix))) yield [key, this.#load(fromStored(value))];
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

/** As the host reads it: a zero byte is escaped, and two end the key. */
function scoped(key: string | Uint8Array, entry: string | Uint8Array = ""): Uint8Array {
  const bytes = toBytes(key);
  const escaped = bytes.includes(0) ? Uint8Array.from([...bytes].flatMap((byte) => (byte ? [byte] : [0, 0xff]))) : bytes;
  return concat([escaped, Uint8Array.of(0, 0), toBytes(entry)]);
}

/**
 * An ordered map for each key. Give it the record's own key: its entries then move with that key to
 * other partitions, and `wasmill query` and `wasmill erase` find them by it.
 */
export class KeyedMap<Value> {
  readonly name: string;
  readonly #map: StateMap<Value>;

  /** `load` is as for a `StateMap`. */
  constructor(name: string, load?: (stored: never) => Value) {
    this.name = `key:${name}`;
    this.#map = new StateMap(this.name, load);
  }

  /** The key's value under `entry`, if there is one. */
  get(key: string | Uint8Array, entry: string | Uint8Array): Value | undefined {
    return this.#map.get(scoped(key, entry));
  }

  /** Sets the key's value under `entry`. */
  set(key: string | Uint8Array, entry: string | Uint8Array, value: Value): void {
    this.#map.set(scoped(key, entry), value);
  }

  /** Removes the key's `entry`, if it is there. */
  delete(key: string | Uint8Array, entry: string | Uint8Array): void {
    this.#map.delete(scoped(key, entry));
  }

  /** All of the key's entries, in order. */
  *scan(key: string | Uint8Array): Generator<[Uint8Array, Value]> {
    const prefix = scoped(key);
    for (const [stored, value] of this.#map.scan(prefix)) yield [stored.subarray(prefix.length), value];
  }
}

/** One value for each key. As for a `KeyedMap`, give it the record's own key. */
export class KeyedCell<Value> {
  readonly name: string;
  readonly #map: KeyedMap<Value>;

  /** `load` is as for a `StateMap`. */
  constructor(name: string, load?: (stored: never) => Value) {
    this.#map = new KeyedMap(name, load);
    this.name = this.#map.name;
  }

  /** The key's value, if it has been set. */
  get(key: string | Uint8Array): Value | undefined {
    return this.#map.get(key, "");
  }

  /** Sets the key's value. */
  set(key: string | Uint8Array, value: Value): void {
    this.#map.set(key, "", value);
  }

  /** Removes the key's value. */
  clear(key: string | Uint8Array): void {
    this.#map.delete(key, "");
  }
}
