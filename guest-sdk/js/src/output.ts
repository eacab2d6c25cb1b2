/** What a transform or a process emits. */

import { concat, toBytes, toJson } from "./bytes.ts";
import { BYTES, JSON_KIND, NOTHING, NULL, SAME, TEXT, Writer, packWords } from "./columns.ts";
import type { Rows } from "./event.ts";

export class Emitted {
  readonly rows: Rows;
  readonly branchNames: string[];
  origin = 0;
  readonly keys = new Writer();
  readonly values = new Writer();
  readonly headers = new Writer();
  readonly times: bigint[] = [];
  readonly origins: number[] = [];
  readonly branches: number[] = [];

  constructor(rows: Rows, branchNames: string[]) {
    this.rows = rows;
    this.branchNames = branchNames;
  }

  add(kind: number, value?: Uint8Array): OutputRecord {
    this.keys.add(SAME);
    this.values.add(kind, value);
    this.headers.add(SAME);
    this.times.push(this.rows.times[this.origin]);
    this.origins.push(this.origin);
    return new OutputRecord(this, this.branches.push(0) - 1);
  }

  finish(): object {
    return {
      keys: this.keys.finish(),
      values: this.values.finish(),
      headers: this.headers.finish(),
      times: new Uint8Array(new BigInt64Array(this.times).buffer),
      origins: packWords(this.origins),
      branches: new Uint8Array(this.branches),
    };
  }
}

/** A record that has been emitted. It starts as a copy of the input record. */
export class OutputRecord {
  readonly #emitted: Emitted;
  readonly #row: number;

  constructor(emitted: Emitted, row: number) {
    this.#emitted = emitted;
    this.#row = row;
  }

  /** Gives it another key. The step must say `rekeys = true`. */
  key(key: string | Uint8Array): this {
    this.#emitted.keys.set(this.#row, typeof key === "string" ? TEXT : BYTES, toBytes(key));
    return this;
  }

  /** Gives it another event time. For an earlier one, the step may need `retimes = true`. */
  timestamp(timestamp: number): this {
    this.#emitted.times[this.#row] = BigInt(timestamp);
    return this;
  }

  /** Adds a header after those that it has. */
  header(name: string, value: string | Uint8Array): this {
    const { headers, rows, origins } = this.#emitted;
    const soFar = headers.kinds[this.#row] === SAME ? rows.headers.get(origins[this.#row]) : headers.rows[this.#row];
    const parts = [toBytes(name), toBytes(value)].flatMap((part) => [packWords([part.length]), part]);
    headers.set(this.#row, BYTES, concat([soFar ?? NOTHING, ...parts]));
    return this;
  }

  /** Sends it to one of the step's `outputs`, in place of the main output. */
  branch(name: string): this {
    const index = this.#emitted.branchNames.indexOf(name);
    if (index < 0) throw new Error(`no branch \`${name}\`: add it to the step's \`outputs\``);
    this.#emitted.branches[this.#row] = index + 1;
    return this;
  }
}

/** Where a plugin puts its records: `out.emit(count).key(word)`. */
export class Output {
  readonly #emitted: Emitted;

  constructor(emitted: Emitted) {
    this.#emitted = emitted;
  }

  /** Emits the input record as it is. */
  keep(): OutputRecord {
    return this.#emitted.add(SAME);
  }

  /** Emits a record with this value, as JSON. */
  emit(value: unknown): OutputRecord {
    return this.#emitted.add(JSON_KIND, toJson(value));
  }

  /** Emits a record whose value is plain text. */
  emitText(text: string): OutputRecord {
    return this.#emitted.add(TEXT, toBytes(text));
  }

  /** Emits a record whose value is raw bytes. */
  emitBytes(bytes: Uint8Array): OutputRecord {
    return this.#emitted.add(BYTES, toBytes(bytes).slice());
  }

  /** Emits a record with no value. */
  emitTombstone(): OutputRecord {
    return this.#emitted.add(NULL);
  }

  /** Whether the step lists this branch in its `outputs`. */
  hasBranch(name: string): boolean {
    return this.#emitted.branchNames.includes(name);
  }
}
