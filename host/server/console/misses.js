// Every way in which a record misses the results, or a part of them.

import { count } from "./format.js";

/** The title is the verdict's, and the phrase follows a number.
 * @type {{name: keyof Misses, column: string, title: string, phrase: string}[]} */
export const MISSES = [
  { name: "skipped", column: "Skipped", title: "Records are failing", phrase: "failed and skipped" },
  { name: "late", column: "Late", title: "Records are late", phrase: "too late for any result" },
  { name: "dropped", column: "No key or value", title: "Records are being dropped", phrase: "left out for having no key or no value" },
  { name: "dead_lettered", column: "Dead-lettered", title: "Records are failing", phrase: "sent to the dead-letter topic" },
  { name: "partly_late", column: "Partly late", title: "Records are late", phrase: "too late for some of their results" },
  { name: "missed", column: "Found no row", title: "Lookups find no row", phrase: "looked up without finding a row" },
];

/** A record may be counted under two, since one that is late or has no key is usually a dead letter too. @param {Misses} counts */
export const missesText = (counts) => MISSES.flatMap(({ name, phrase }) => (counts[name] > 0 ? `${count(counts[name])} ${phrase}` : [])).join(", ");
