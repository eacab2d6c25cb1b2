// Whether the job is healthy and, if not, why: the worst reason first.

import { compact, count, moment, plural, span, sum, taskName } from "./format.js";
import { MISSES } from "./misses.js";
import { failed, hasBacklog, lag, partsBehind, patience, rate } from "./trends.js";

const REASONS_OF_A_KIND = 3;
/** How long a fall-back stays in the verdict. The step's own page shows it until the next deploy. */
const FALLBACK_MILLIS = 3_600_000;

/** @typedef {{tone: Tone, title: string, text: string, page: string}} Reason */

/** By the last status, since a host that cannot reach Kafka may be slow to give another. @param {Job} job */
export const isKafkaSilent = ({ status, isGone }) => !isGone && status.hosts.every((host) => host.is_cut_off || host.error);

/** @param {Job} job @returns {Reason[]} */
export function reasons(job) {
  if (isKafkaSilent(job)) {
    const who = job.status.hosts.some((host) => host.error) ? "The hosts that this one can reach get" : "The hosts get";
    const text = `${who} no answer from the brokers. They go on by themselves once they do.`;
    // Other reasons then follow from it, and come and go as requests time out.
    return [{ tone: "bad", title: "Kafka does not answer", text, page: "hosts" }, ...[silentHosts, pauses].flatMap((kind) => kind(job).slice(0, REASONS_OF_A_KIND))];
  }
  if (job.isStale) return [{ tone: "bad", title: "No answer", text: "This host does not answer, so the job's health is unknown. Try another host.", page: "hosts" }];
  const kinds = [silentHosts, troubles, pauses, stoppedSweeps, moves, fallbacks, standstills, backlog, failures, ...losses, tooFewHosts];
  const order = ["bad", "warn", "busy"];
  const all = kinds.flatMap((kind) => kind(job).slice(0, REASONS_OF_A_KIND));
  return all.sort((a, b) => order.indexOf(a.tone) - order.indexOf(b.tone));
}

/** @param {Job} job @returns {Reason[]} */
const silentHosts = ({ status }) =>
  status.hosts.flatMap(({ host, error }) => (error ? { tone: "bad", title: "A host does not answer", text: `Host ${host}: ${error}`, page: "hosts" } : []));

/** @param {Job} job @returns {Reason[]} */
const troubles = ({ status }) =>
  status.hosts.flatMap(({ host, troubles }) => troubles.map((text) => ({ tone: "bad", title: "A host cannot make progress", text: `Host ${host}: ${text}`, page: "hosts" })));

/** @param {Job} job @returns {Reason[]} */
function pauses({ status }) {
  const paused = status.tasks.filter((task) => task.error);
  const title = `${plural(paused.length, "task")} paused`;
  return paused.map((task) => ({ tone: "bad", title, text: `Task ${taskName(task)} waits because ${task.error?.step} failed: ${task.error?.cause}`, page: "problems" }));
}

/** @param {Job} job @returns {Reason[]} */
const stoppedSweeps = ({ status }) =>
  status.steps.flatMap(({ name, sweep }) => (sweep?.failure ? { tone: "warn", title: "A migration has stopped", text: `Step ${name}: ${sweep.failure}`, page: `versions/${name}` } : []));

/** @param {Job} job @returns {Reason[]} */
function moves({ status }) {
  const restoring = status.tasks.filter((task) => task.phase === "restoring");
  const [read, total] = [sum(restoring.map((it) => it.restore.offsets_read)), sum(restoring.map((it) => it.restore.offsets_total))];
  if (restoring.length > 0) {
    const text = `${count((100 * read) / Math.max(total, 1))}% of the changelogs of ${plural(restoring.length, "task")} has been read.`;
    return [{ tone: "busy", title: "Restoring state", text, page: "hosts" }];
  }
  const isMoving = !status.ready && status.hosts.every((host) => !host.error);
  return isMoving ? [{ tone: "busy", title: "Rebalancing", text: "Tasks are being shared out among the hosts.", page: "hosts" }] : [];
}

/** @param {Job} job @returns {Reason[]} */
function standstills({ topology, status, samples }) {
  const before = new Map(samples.findLast((it) => status.at - it.at >= patience(topology))?.tasks.map((task) => [taskName(task), task]));
  return status.tasks.filter((task) => task.phase === "running").flatMap((task) => task.inputs.flatMap(({ topic, offset, lag }, index) => {
    const then = before.get(taskName(task))?.inputs[index];
    const text = `Task ${taskName(task)} stays at offset ${count(offset)} of ${topic}, with ${plural(lag ?? 0, "offset")} to go. It may wait for a schema, another input or an open transaction.`;
    return lag && then?.lag && then.offset === offset ? { tone: "warn", title: "An input is not moving", text, page: "hosts" } : [];
  }));
}

/** @param {Job} job @returns {Reason[]} */
function backlog(job) {
  const { topology, status, samples } = job;
  const behind = partsBehind(job);
  const steps = topology.parts.flatMap(({ kind, name }, index) => (kind === "step" && behind[index] ? name : []));
  if (!hasBacklog(job) && steps.length === 0) return [];
  const [now, seen] = [lag(status.tasks) ?? 0, status.at - samples[0].at];
  const gained = (lag(samples[0].tasks) ?? 0) - now;
  const who = steps.length > 0 ? `${steps.length === 1 ? "Step" : "Steps"} ${steps.join(", ")}: ` : "";
  if (gained > 0) {
    const text = `${who}${count(now)} offsets are left to read. At this pace that takes ${span((now * seen) / gained)}.`;
    return [{ tone: "busy", title: "Catching up", text, page: "hosts" }];
  }
  const speed = rate([samples[0], status], (it) => it.records.read) ?? 0;
  const text = `${who}${count(now)} offsets are left to read, and that is not falling. The job reads ${compact(speed)} records a second.`;
  return [{ tone: "warn", title: "Behind its input", text, page: "hosts" }];
}

/** @param {Job} job @returns {Reason[]} */
function failures({ status }) {
  const latest = status.passed_over[0];
  if (!latest || status.at - latest.at >= 60_000) return [];
  const text = `${plural(failed(status), "record")} passed over, the last ${span(Math.max(0, status.at - latest.at))} ago by ${latest.fault.step}: ${latest.fault.cause}`;
  return [{ tone: "warn", title: "Records are failing", text, page: "problems" }];
}

/** One kind of reason for each. @type {((job: Job) => Reason[])[]} */
const losses = MISSES.map(({ name, title, phrase }) => ({ status, samples: [first] }) =>
  status.parts.flatMap((part, index) => {
    const more = part[name] - first.parts[index][name];
    const text = `In ${part.name}, ${plural(more, "record")} ${phrase}, in the last ${span(status.at - first.at)}.`;
    return more > 0 ? { tone: "warn", title, text, page: "problems" } : [];
  }));

/** @param {Job} job @returns {Reason[]} */
const fallbacks = ({ status }) =>
  status.steps.flatMap(({ name, fallback }) =>
    fallback && status.at - fallback.at < FALLBACK_MILLIS
      ? { tone: "warn", title: "A deploy has been taken back", text: `Step ${name} ${fallbackText(fallback)}`, page: `versions/${name}` }
      : []);

/** @param {NonNullable<Step["fallback"]>} fallback */
export const fallbackText = ({ at, to, fault }) =>
  `fell back to the logic of version ${to} at ${moment(at)} UTC, since version ${fault.version} failed on probation: ${fault.cause}`;

/** @param {Job} job @returns {Reason[]} */
function tooFewHosts({ topology: { standbys }, status }) {
  const text = `The pipeline has standbys = ${standbys}, which takes ${standbys + 1} hosts, and it runs on ${status.hosts.length}. Another failure may need a full restore.`;
  return status.hosts.length <= standbys ? [{ tone: "warn", title: "Standbys are missing", text, page: "hosts" }] : [];
}
