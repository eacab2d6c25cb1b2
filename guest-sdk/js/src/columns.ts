/** The packed columns of the WIT. */

import { concat, text } from "./bytes.ts";
import { type Batch, type Column, host } from "./host.ts";

export const [NULL, JSON_KIND, TEXT, BYTES, SAME] = [0, 1, 2, 3, 4] as const;
export const NOTHING = new Uint8Array();
const PAGE_ROWS = 64;

// Copied, since a typed array must be aligned.
export function words(packed: Uint8Array): Uint32Array {
  return new Uint32Array(new Uint8Array(packed).buffer);
}

export function longs(packed: Uint8Array): BigInt64Array {
  return new BigInt64Array(new Uint8Array(packed).buffer);
}

export function packWords(numbers: number[]): Uint8Array {
  return new Uint8Array(new Uint32Array(numbers).buffer);
}

export class Reader {
  readonly kinds: Uint8Array;
  readonly #data: Uint8Array;
  readonly #ends: Uint32Array;

  constructor(column: Column) {
    this.kinds = column.kinds;
    this.#data = column.data;
    this.#ends = words(column.ends);
  }

  get(row: number): Uint8Array | null {
    return this.kinds[row] ? this.#data.subarray(row && this.#ends[row - 1], this.#ends[row]) : null;
  }
}

export function decode(kind: number, bytes: Uint8Array, parse: (bytes: Uint8Array) => unknown): unknown {
  return kind === JSON_KIND ? parse(bytes) : kind === TEXT ? text(bytes) : bytes;
}

/** The key, the kind and the value of each entry of a cell or a table that begins so. */
export function* scan(from: "state" | "tables", name: string, prefix: Uint8Array): Generator<[Uint8Array, number, Uint8Array]> {
  let start = prefix;
  const last = start.findLastIndex((byte) => byte !== 0xff);
  const end = last < 0 ? undefined : Uint8Array.of(...start.subarray(0, last), start[last] + 1);
  for (;;) {
    const [keys, values] = host(from).scan(name, start, end, PAGE_ROWS).map((it) => new Reader(it));
    const count = keys.kinds.length;
    if (!count) return;
    for (let row = 0; row < count; row++) yield [keys.get(row) ?? NOTHING, values.kinds[row], values.get(row) ?? NOTHING];
    start = concat([keys.get(count - 1) ?? NOTHING, Uint8Array.of(0)]);
  }
}

/** What is left of a packed call. It gives what the bindings would. */
export class Lists {
  #rest: Uint8Array;

  constructor(packed: Uint8Array) {
    this.#rest = packed;
  }

  take(): Uint8Array {
    const end = 4 + words(this.#rest.subarray(0, 4))[0];
    const list = this.#rest.subarray(4, end);
    this.#rest = this.#rest.subarray(end);
    return list;
  }

  column(): Column {
    return { data: this.take(), ends: this.take(), kinds: this.take() };
  }

  batch(): Batch {
    const [keys, values, headers] = [this.column(), this.column(), this.column()];
    const [times, windows, inputs] = [this.take(), this.take(), this.take()];
    return { keys, values, headers, times, windows, inputs, fields: [this.take(), this.take(), this.take()] };
  }
}

export class Writer {
  readonly kinds: number[] = [];
  readonly rows: Uint8Array[] = [];

  add(kind: number, data: Uint8Array = NOTHING): void {
    this.set(this.kinds.length, kind, data);
  }

  set(row: number, kind: number, data: Uint8Array): void {
    this.kinds[row] = kind;
    this.rows[row] = data;
  }

  finish(): Column {
    let end = 0;
    const ends = packWords(this.rows.map((row) => (end += row.length)));
    return { data: concat(this.rows), ends, kinds: new Uint8Array(this.kinds) };
  }
}
