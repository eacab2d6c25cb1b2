/** The packed columns of the WIT. */

import { concat } from "./bytes.ts";
import type { Batch, Column } from "./host.ts";

export const [NULL, JSON_KIND, TEXT, BYTES, SAME] = [0, 1, 2, 3, 4] as const;
export const NOTHING = new Uint8Array();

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
