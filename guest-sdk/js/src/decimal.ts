/** Exact decimals, with the limits and the spelling of the host's own. */

const NUMERAL = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:[eE]([+-]?\d+))?$/;
const TEXT_LENGTH_MAX = 2000;
const PLACES_MAX = 400;
const LARGEST = 17976931348623158n * 10n ** 292n;
const ALWAYS_FITS = 10n ** 76n;
const ZEROS_MAX = 38;
const QUOTIENT_DIGITS = 34;

/** What a `Decimal` is made from. A `number` counts as it is printed. */
export type Numeric = Decimal | number | bigint | string;

const sizeOf = (whole: bigint): bigint => (whole < 0n ? -whole : whole);
const shifted = (whole: bigint, by: number): bigint => (by > 0 ? whole * 10n ** BigInt(by) : whole);

/** By a positive divisor. A half goes to the even neighbour. */
function divided(dividend: bigint, divisor: bigint): bigint {
  if (dividend < 0n) return -divided(-dividend, divisor);
  const quotient = dividend / divisor;
  return (dividend % divisor) * 2n + (quotient % 2n) > divisor ? quotient + 1n : quotient;
}

/** Why the host could not hold it, in two terms of 128 bits. */
function misfit(size: bigint, places: number): string | undefined {
  if (size < ALWAYS_FITS && places <= PLACES_MAX) return undefined;
  if (size > shifted(LARGEST, places)) return "is too large";
  const digits = String(size).replace(/0+$/, "");
  const unit = shifted(1n, digits.length - 38);
  const rest = BigInt(digits) % unit;
  const isLong = places > PLACES_MAX || (rest >> 127n > 0n && (unit - rest) >> 127n > 0n);
  return isLong ? "has too many digits to be exact" : undefined;
}

/**
 * An exact decimal of up to 76 significant digits, which is written as a JSON number. What would lose a
 * digit is a `RangeError`. Equal numbers are written alike, so `12.50` becomes `12.5`.
 */
export class Decimal {
  readonly #coefficient: bigint;
  readonly #places: number;

  private constructor(coefficient: bigint, places: number) {
    this.#coefficient = shifted(coefficient, -places);
    this.#places = Math.max(places, 0);
    while (this.#places > 0 && this.#coefficient % 10n === 0n) {
      this.#coefficient /= 10n;
      this.#places -= 1;
    }
    const reason = misfit(sizeOf(this.#coefficient), this.#places);
    if (reason) throw new RangeError(`the number ${reason}`);
  }

  /** It also serves as the `load` of an aggregate, a map or a cell. */
  static from(value: Numeric): Decimal {
    if (value instanceof Decimal) return value;
    if (typeof value === "bigint" || Number.isSafeInteger(value)) return new Decimal(BigInt(value), 0);
    const found = (typeof value === "string" || typeof value === "number") && NUMERAL.exec(String(value).trim());
    if (!found) throw new TypeError(`${(typeof value === "string" ? `"${value}"` : String(value)).slice(0, 60)} is not a number`);
    const [text, sign, whole, fraction, power = "0"] = found;
    if (text.length > TEXT_LENGTH_MAX || Math.abs(Number(power)) > TEXT_LENGTH_MAX) {
      throw new RangeError(`${text.slice(0, 60)} is too large, or has too many digits`);
    }
    const size = BigInt(whole + fraction);
    return new Decimal(sign === "-" ? -size : size, fraction.length - Number(power));
  }

  /** The coefficient for at least as many places as it has. */
  #at(places: number): bigint {
    return shifted(this.#coefficient, places - this.#places);
  }

  /** The exact sum. */
  plus(term: Numeric): Decimal {
    const other = Decimal.from(term);
    const places = Math.max(this.#places, other.#places);
    return new Decimal(this.#at(places) + other.#at(places), places);
  }

  /** The exact difference. */
  minus(term: Numeric): Decimal {
    const other = Decimal.from(term);
    const places = Math.max(this.#places, other.#places);
    return new Decimal(this.#at(places) - other.#at(places), places);
  }

  /** The exact product. */
  times(factor: Numeric): Decimal {
    const other = Decimal.from(factor);
    return new Decimal(this.#coefficient * other.#coefficient, this.#places + other.#places);
  }

  /** The quotient, or null for a count of zero. Unless it divides evenly, it is rounded to 34 significant digits, half to even. */
  dividedBy(count: number | bigint): Decimal | null {
    const [dividend, divisor] = [count < 0 ? -this.#coefficient : this.#coefficient, sizeOf(BigInt(count))];
    if (divisor === 0n) return null;
    if (dividend % divisor === 0n && !misfit(sizeOf(dividend / divisor), this.#places)) {
      return new Decimal(dividend / divisor, this.#places);
    }
    const spare = String(divisor).length;
    const length = String(shifted(sizeOf(dividend), spare) / divisor).length - spare;
    const shift = Math.min(QUOTIENT_DIGITS - length, PLACES_MAX - this.#places);
    return new Decimal(divided(shifted(dividend, shift), shifted(divisor, -shift)), this.#places + shift);
  }

  /** With at most so many digits after the point. A half goes to the even neighbour. */
  rounded(places = 0): Decimal {
    if (places >= this.#places) return this;
    return new Decimal(divided(this.#coefficient, shifted(1n, this.#places - places)), places);
  }

  /** -1, 0 or 1, as it is less than, equal to or greater than the other. */
  compare(value: Numeric): number {
    const other = Decimal.from(value);
    const places = Math.max(this.#places, other.#places);
    return Math.sign(Number(this.#at(places) - other.#at(places)));
  }

  /** The lesser of the two. */
  min(other: Numeric): Decimal {
    return this.compare(other) <= 0 ? this : Decimal.from(other);
  }

  /** The greater of the two. */
  max(other: Numeric): Decimal {
    return this.compare(other) >= 0 ? this : Decimal.from(other);
  }

  /** The nearest float. */
  toNumber(): number {
    return Number(this.toString());
  }

  toString(): string {
    const [sign, digits] = [this.#coefficient < 0n ? "-" : "", String(sizeOf(this.#coefficient))];
    if (!this.#places) {
      const zeros = digits.length > ZEROS_MAX ? digits.length - digits.replace(/0+$/, "").length : 0;
      return sign + (zeros > ZEROS_MAX ? `${digits.slice(0, -zeros)}e${zeros}` : digits);
    }
    if (this.#places - digits.length > ZEROS_MAX) return `${sign}${digits}e-${this.#places}`;
    const padded = digits.padStart(this.#places + 1, "0");
    return `${sign}${padded.slice(0, -this.#places)}.${padded.slice(-this.#places)}`;
  }

  /** Otherwise `+` would join texts, and `<` would compare them. */
  valueOf(): never {
    throw new TypeError("a Decimal takes no operators; use `plus`, `compare` or `toNumber`");
  }
}
