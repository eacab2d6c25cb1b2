/** Text and JSON as bytes. */

import { Decimal } from "./decimal.ts";

/** How many bytes one call takes as arguments. */
const CHUNK_BYTES = 8192;
const BEYOND_ASCII = /[\u0080-\uffff]/;

// The interpreter has no TextEncoder. These go by strings with one character for each byte.

/** Reads UTF-8, such as a key or a header. */
export function text(bytes: Uint8Array): string {
  let binary = "";
  for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
    const chunk = bytes.length > CHUNK_BYTES ? bytes.subarray(start, start + CHUNK_BYTES) : bytes;
    binary += String.fromCharCode.apply(null, chunk as unknown as number[]);
  }
  return BEYOND_ASCII.test(binary) ? decodeURIComponent(escape(binary)) : binary;
}

function encode(value: string): Uint8Array {
  const binary = BEYOND_ASCII.test(value) ? unescape(encodeURIComponent(value)) : value;
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

export function toBytes(value: string | Uint8Array): Uint8Array {
  if (typeof value === "string") return encode(value);
  if (value instanceof Uint8Array) return value;
  throw new TypeError(`expected a string or a Uint8Array, not ${typeof value}`);
}

export function concat(parts: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** Begins a string that stands for a number. No valid text has a lone surrogate. */
const BIG = "\udbff#";
const BIG_WRITTEN = /"\\udbff#([\d.e+-]+)"/g;
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

/** Only such a numeral can have more than a `number` holds. */
const LONG = /[\d.]{16}|\d[eE][+-]?\d{3}/;
const WHOLE = /^-?\d+$/;

const significant = (numeral: string): string => numeral.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

function isRounded(numeral: string): boolean {
  if (WHOLE.test(numeral)) return !Number.isSafeInteger(Number(numeral));
  return significant(numeral) !== significant(String(Number(numeral)));
}

/** `revive` gets the text of each number that a `number` would round. */
export function parse(bytes: Uint8Array, revive: (numeral: string) => unknown): unknown {
  const json = text(bytes);
  if (!LONG.test(json)) return JSON.parse(json);
  const marked = json.replace(STRING_OR_NUMBER, (token) => (token[0] !== '"' && isRounded(token) ? `"${BIG}${token}"` : token));
  if (marked.length === json.length) return JSON.parse(json);
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(BIG) ? revive(value.slice(BIG.length)) : value,
  );
}

/** A whole number that a `number` cannot hold exactly becomes a `bigint`. */
export function fromJson(bytes: Uint8Array): unknown {
  return parse(bytes, (numeral) => (WHOLE.test(numeral) ? BigInt(numeral) : Number(numeral)));
}

/** As `fromJson`, and a fraction that a `number` would round becomes a `Decimal`. */
export function fromStored(bytes: Uint8Array): unknown {
  return parse(bytes, (numeral) => (WHOLE.test(numeral) ? BigInt(numeral) : Decimal.from(numeral)));
}

function writable(_: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`${value} cannot be written as JSON`);
  }
  if (value instanceof Map || value instanceof Set || value instanceof Promise || ArrayBuffer.isView(value)) {
    throw new TypeError(`a ${value.constructor.name} cannot be written as JSON`);
  }
  // In plain digits it would come back as a bigint.
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) return BIG + (value as number).toExponential();
  return typeof value === "bigint" || value instanceof Decimal ? BIG + String(value) : value;
}

export function toJson(value: unknown): Uint8Array {
  if (value instanceof Decimal || typeof value === "bigint" || Number.isSafeInteger(value)) return toBytes(String(value));
  const json = JSON.stringify(value, writable) as string | undefined;
  if (json === undefined) throw new TypeError(`${typeof value} cannot be written as JSON`);
  return toBytes(json.replace(BIG_WRITTEN, "$1"));
}
