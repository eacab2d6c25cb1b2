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

/** In offsets. Nothing if no input's end is known. @param {Task[]} tasks @param {string[]} [topics] */
export function lag(tasks, topics) {
  const inputs = tasks.flatMap((task) => task.inputs).filter((input) => topics?.includes(input.topic) ?? true);
  const known = inputs.flatMap((input) => input.lag ?? []);
  return known.length > 0 ? sum(known) : null;
}

/** @param {Status} status */
export const failed = (status) => status.records.skipped + status.records.dead_lettered;

/** Less than this is what a job at work always has. */
const [LAG_SECONDS_MAX, LAG_OFFSETS_MIN] = [10, 1000];

/** @param {Topology} topology */
export const patience = (topology) => Math.max(LAG_SECONDS_MAX * 1000, 2 * topology.commit_interval_ms);

/** @param {Job} job @param {string[]} [topics] @param {(status: Status) => number} [counted] The records that are read of them. */
export function hasBacklog({ topology, status, samples }, topics, counted = (it) => it.records.read) {
  const usual = ((rate([samples[0], status], counted) ?? 0) * patience(topology)) / 1000;
  return status.at - samples[0].at >= 2 * topology.commit_interval_ms && (lag(status.tasks, topics) ?? 0) >= Math.max(LAG_OFFSETS_MIN, usual);
}

/** By part: whether it is a source with a backlog, or is fed by one. @param {Job} job */
export function partsBehind(job) {
  /** @type {boolean[]} */
  const all = [];
  job.topology.parts.forEach(({ kind, topics, inputs }, index) =>
    all.push(kind === "source" ? hasBacklog(job, topics, (it) => it.parts[index].records) : inputs.some((input) => all[input])));
  return all;
}
