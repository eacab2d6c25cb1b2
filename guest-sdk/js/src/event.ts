/** Input records. */

import { fromJson, parse, text } from "./bytes.ts";
import { NOTHING, Reader, decode, longs, words } from "./columns.ts";
import { Decimal, type Numeric } from "./decimal.ts";
import { type Batch, imports } from "./host.ts";

const NULL_LENGTH = 0xffffffff;
const WHOLE = 1;
const ALL_64_BITS = (1n << 64n) - 1n;

/** Bounds in epoch milliseconds. */
export interface Window {
  start: number;
  end: number;
}

export class Rows {
  readonly keys: Reader;
  readonly values: Reader;
  readonly headers: Reader;
  readonly times: BigInt64Array;
  readonly windows: BigInt64Array;
  readonly inputOf: (row: number) => string;
  readonly declared: string[];
  readonly fieldKinds: Uint8Array;
  readonly places: Uint32Array;
  readonly numbers: BigInt64Array;
  #inputKeys?: Reader;

  constructor(batch: Batch, { inputs, declared }: { inputs: string[]; declared: string[] }) {
    this.keys = new Reader(batch.keys);
    this.values = new Reader(batch.values);
    this.headers = new Reader(batch.headers);
    this.times = longs(batch.times);
    this.windows = longs(batch.windows);
    this.inputOf = (row) => inputs[batch.inputs[row]];
    const [kinds, places, numbers] = batch.fields ?? [NOTHING, NOTHING, NOTHING];
    [this.declared, this.fieldKinds, this.places, this.numbers] = [declared, kinds, words(places), longs(numbers)];
  }

  get inputKeys(): Reader {
    return (this.#inputKeys ??= imports.grouping ? new Reader(imports.grouping.inputKeys()) : this.keys);
  }
}

/** One input record, whose value is taken to be a `Value`. Nothing is decoded until asked for. */
export class Event<Value = unknown> {
  readonly #rows: Rows;
  readonly #row: number;

  constructor(rows: Rows, row: number) {
    this.#rows = rows;
    this.#row = row;
  }

  /**
   * Parsed JSON, a string or bytes, by the source's format. Whole numbers beyond 2^53 are bigints.
   * Fractions are floats, so read an amount with `number`. A tombstone is an error: see `isTombstone`.
   */
  get value(): Value {
    const [bytes, kind] = [this.valueBytes, this.#rows.values.kinds[this.#row]];
    if (!bytes) throw new Error("the record is a tombstone");
    return decode(kind, bytes, fromJson) as Value;
  }

  /** The part of a JSON value at a pointer such as `/card/country`, as `value` has it. Inside a null it is null. */
  field(pointer: string): unknown {
    if (this.isTombstone) throw new Error("the record is a tombstone");
    return this.#find(pointer, fromJson);
  }

  /** The exact number at a JSON pointer such as `/amount`. It may be in a string. */
  number(pointer = ""): Decimal {
    const number = this.optionalNumber(pointer);
    if (!number) throw new TypeError(`${pointer || "the value"} is null or empty`);
    return number;
  }

  /**
   * As `number`, but null for a tombstone, a null or an empty string. A field that is absent is still
   * an error, since its name may be misspelt.
   */
  optionalNumber(pointer = ""): Decimal | null {
    const found = this.#find(pointer, (bytes) => parse(bytes, String));
    return found === null || found === "" ? null : Decimal.from(found as Numeric);
  }

  #find(pointer: string, read: (bytes: Uint8Array) => unknown): unknown {
    const { declared, fieldKinds, places, numbers } = this.#rows;
    const index = declared.indexOf(pointer);
    const item = this.#row * declared.length + index;
    if (index >= 0 && fieldKinds[item]) {
      const whole = fieldKinds[item] === WHOLE && Number(numbers[item]);
      if (Number.isSafeInteger(whole)) return whole;
      return read((this.valueBytes ?? NOTHING).subarray(places[item * 2], places[item * 2 + 1]));
    }
    const tokens = pointer.split("/");
    if (tokens[0]) throw new TypeError(`a JSON pointer starts with a slash: write "/${pointer}"`);
    const bytes = this.valueBytes;
    let found = bytes?.length ? read(bytes) : null;
    for (let depth = 1; depth < tokens.length && found !== null; depth++) {
      const name = tokens[depth].replaceAll("~1", "/").replaceAll("~0", "~");
      if (typeof found !== "object" || !Object.prototype.propertyIsEnumerable.call(found, name)) {
        throw new TypeError(`there is no ${pointer} in the value`);
      }
      found = (found as Record<string, unknown>)[name];
    }
    return found;
  }

  /** The value as it came. */
  get valueBytes(): Uint8Array | null {
    return this.#rows.values.get(this.#row);
  }

  /** Whether it has no value at all. JSON's `null` is a value. */
  get isTombstone(): boolean {
    return !this.#rows.values.kinds[this.#row];
  }

  /** The key as text. It is an error if there is none. */
  get key(): string {
    const bytes = this.keyBytes;
    if (!bytes) throw new Error("the record has no key");
    return text(bytes);
  }

  /** The key as it came. */
  get keyBytes(): Uint8Array | null {
    return this.#rows.keys.get(this.#row);
  }

  /** In an aggregate with `group_by`, the key that it had before. Elsewhere it is `key`. */
  get inputKey(): string {
    const bytes = this.inputKeyBytes;
    if (!bytes) throw new Error("the record had no key");
    return text(bytes);
  }

  /** The same as it came. */
  get inputKeyBytes(): Uint8Array | null {
    return this.#rows.inputKeys.get(this.#row);
  }

  /** Event time, in epoch milliseconds. */
  get timestamp(): number {
    return Number(this.#rows.times[this.#row]);
  }

  /** The window that it belongs to, if any. */
  get window(): Window | null {
    const [start, end] = this.#rows.windows.subarray(this.#row * 2, this.#row * 2 + 2);
    return this.#rows.windows.length ? { start: Number(start), end: Number(end) } : null;
  }

  /** Which of the step's inputs it came from, as the pipeline file names it. */
  get input(): string {
    return this.#rows.inputOf(this.#row);
  }

  /** 64 random bits that are the same whenever this record is replayed. */
  get seed(): bigint {
    const time = new Uint8Array(this.#rows.times.slice(this.#row, this.#row + 1).buffer);
    // FNV-1a, then SplitMix64's finish, as in the other SDKs.
    let seed = 0xcbf29ce484222325n;
    for (const part of [this.keyBytes ?? NOTHING, this.valueBytes ?? NOTHING, time]) {
      for (const byte of part) seed = ((seed ^ BigInt(byte)) * 0x100000001b3n) & ALL_64_BITS;
    }
    seed = ((seed ^ (seed >> 30n)) * 0xbf58476d1ce4e5b9n) & ALL_64_BITS;
    seed = ((seed ^ (seed >> 27n)) * 0x94d049bb133111ebn) & ALL_64_BITS;
    return seed ^ (seed >> 31n);
  }

  /** Names and values, in order. A name may repeat. */
  get headers(): [string, Uint8Array | null][] {
    const packed = this.#rows.headers.get(this.#row) ?? NOTHING;
    const view = new DataView(packed.buffer, packed.byteOffset, packed.length);
    const headers: [string, Uint8Array | null][] = [];
    let offset = 0;
    const next = (): Uint8Array | null => {
      const length = view.getUint32(offset, true);
      offset += 4;
      return length === NULL_LENGTH ? null : packed.subarray(offset, (offset += length));
    };
    while (offset < packed.length) headers.push([text(next() ?? NOTHING), next()]);
    return headers;
  }

  /** The value of the last header with this name. */
  header(name: string): Uint8Array | null {
    return new Map(this.headers).get(name) ?? null;
  }
}
