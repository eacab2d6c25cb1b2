/** The global tables in a step's `tables`. */

import { fromStored, text, toBytes } from "./bytes.ts";
import { Reader, decode, scan } from "./columns.ts";
import { host } from "./host.ts";

/**
 * A global table, by the name of its source. Read it while a record or a timer is handled.
 * A value is as an event's, but a fraction that a float would round is a `Decimal`.
 */
export class Table<Value> {
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }

  /** The row with this key, if there is one. */
  get(key: string | Uint8Array): Value | undefined {
    const row = new Reader(host("tables").get(this.name, toBytes(key)));
    const bytes = row.get(0);
    return bytes ? (decode(row.kinds[0], bytes, fromStored) as Value) : undefined;
  }

  /** The keys that begin with `prefix`, in order, and their values. */
  *scan(prefix: string | Uint8Array = ""): Generator<[string, Value]> {
    for (const [key, kind, value] of scan("tables", this.name, toBytes(prefix))) {
      yield [text(key), decode(kind, value, fromStored) as Value];
    }
  }
}
