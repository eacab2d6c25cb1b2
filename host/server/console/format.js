// Numbers and times in words. Times are UTC, as in the commands' output.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number | null} number */
export const count = (number) => (number === null ? "–" : whole.format(number));

/** @param {number | null} number */
export const compact = (number) => (number === null ? "–" : short.format(number));

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} millis */
export function time(millis) {
  const date = new Date(Number(JSON.stringify(millis)));
  return Number.isNaN(date.getTime()) ? JSON.stringify(millis) : date.toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
}

/** @param {number} millis */
export const moment = (millis) => time(millis).replace(/\.\d+$/, "");

/** @param {number} millis */
export function span(millis) {
  /** @type {[number, string][]} */
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];
  const [size, unit] = units.find(([size]) => millis >= 2 * size) ?? [1, "ms"];
  return `${count(millis / size)} ${unit}`;
}

/** @param {string} text @param {number} length */
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** @param {unknown} value */
export const json = (value) => clip(JSON.stringify(value), 2000);

/** @param {Origin | null} origin */
export const place = (origin) => (origin ? `${origin.topic} partition ${origin.partition} offset ${origin.offset}` : "a record that has waited, a timer or a window's close");

/** @param {{stage: string, partition: number}} task */
export const taskName = (task) => `${task.stage}/${task.partition}`;

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
