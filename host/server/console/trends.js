// Rates and lag, from the statuses of the last minute.

import { sum } from "./format.js";

const SAMPLES_MAX = 60;
const RATE_SAMPLES = 5;
/** As after the tab has been hidden. */
const GAP_MAX = 15_000;

/** Counts start over with each process, so those from other hosts, or lower ones, begin a new series.
 * @param {Status[]} samples @param {Status} status */
export function withSample(samples, status) {
  /** @param {Status} it */
  const answering = (it) => it.hosts.filter((host) => !host.error).map((host) => host.host).join();
  const last = samples.at(-1);
  const goesOn = last && status.at - last.at < GAP_MAX && answering(last) === answering(status) && last.records.read <= status.records.read;
  return [...(goesOn ? samples.slice(1 - SAMPLES_MAX) : []), status];
}

/** Per second, up to the last sample. @param {Status[]} samples @param {(status: Status) => number} counted */
export function rate(samples, counted) {
  const [first, last] = [samples.at(-RATE_SAMPLES) ?? samples[0], samples[samples.length - 1]];
  return last.at > first.at ? (Math.max(0, counted(last) - counted(first)) * 1000) / (last.at - first.at) : null;
}

/** @param {Status[]} samples @param {(status: Status) => number} counted */
export const rates = (samples, counted) => samples.slice(1).map((_, index) => rate(samples.slice(0, index + 2), counted) ?? 0);

/** Nothing if no input's end is known. @param {Task[]} tasks @param {string[]} [topics] */
export function lag(tasks, topics) {
  const inputs = tasks.flatMap((task) => task.inputs).filter((input) => topics?.includes(input.topic) ?? true);
  const known = inputs.flatMap((input) => input.lag ?? []);
  return known.length > 0 ? sum(known) : null;
}

/** @param {Status} status */
export const failed = (status) => status.records.skipped + status.records.dead_lettered;
