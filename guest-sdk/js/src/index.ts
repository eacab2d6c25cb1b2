/**
 * Write Wasmill plugins in TypeScript or JavaScript.
 *
 * A plugin's default export is made by `transform`, `aggregate`, `join` or `process`, from a function
 * that takes the step's `config`. Keep nothing in variables from one record to the next: the host
 * may replace the instance at any time. Whatever is thrown fails the record at hand.
 */

export { text } from "./bytes.ts";
export { Decimal, type Numeric } from "./decimal.ts";
export type { Event, Window } from "./event.ts";
export * as log from "./log.ts";
export type { Output, OutputRecord } from "./output.ts";
export { aggregate, join, process, transform } from "./plugins.ts";
export type { Aggregate, Join, Migration, Process, Transform } from "./plugins.ts";
export { KeyedCell, KeyedMap, StateCell, StateMap } from "./state.ts";
export { Table } from "./table.ts";
export type { Domain, Timer, Timers } from "./timers.ts";
