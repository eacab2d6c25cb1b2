// Whether the job is healthy and, if not, why: the worst reason first.

import { compact, count, plural, span, sum, taskName } from "./format.js";
import { failed, lag, rate } from "./trends.js";

const REASONS_OF_A_KIND = 3;
/** Less than this is what a job at work always has. */
const LAG_SECONDS_MAX = 10;
const LAG_RECORDS_MIN = 1000;

/** @typedef {{tone: Tone, title: string, text: string, page: string}} Reason */

/** @param {Job} job @returns {Reason[]} */
export function reasons(job) {
  if (job.isStale) return [{ tone: "bad", title: "No answer", text: "This host does not answer, so the job's health is unknown. Try another host.", page: "hosts" }];
  const kinds = [silentHosts, troubles, pauses, stoppedSweeps, moves, standstills, backlog, losses, tooFewHosts];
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

/** @param {Topology} topology */
const patience = (topology) => Math.max(LAG_SECONDS_MAX * 1000, 2 * topology.commit_interval_ms);

/** @param {Job} job @returns {Reason[]} */
function standstills({ topology, status, samples }) {
  const before = new Map(samples.findLast((it) => status.at - it.at >= patience(topology))?.tasks.map((task) => [taskName(task), task]));
  return status.tasks.filter((task) => task.phase === "running").flatMap((task) => task.inputs.flatMap(({ topic, offset, lag }, index) => {
    const then = before.get(taskName(task))?.inputs[index];
    const text = `Task ${taskName(task)} stays at offset ${count(offset)} of ${topic}, with ${count(lag)} to go. It may wait for a schema, another input or an open transaction.`;
    return lag && then?.lag && then.offset === offset ? { tone: "warn", title: "An input is not moving", text, page: "hosts" } : [];
  }));
}

/** @param {Job} job @returns {Reason[]} */
function backlog({ topology, status, samples }) {
  const [now, seen] = [lag(status.tasks) ?? 0, status.at - samples[0].at];
  const speed = rate([samples[0], status], (it) => it.records.read) ?? 0;
  if (seen < 2 * topology.commit_interval_ms || now < Math.max(LAG_RECORDS_MIN, (speed * patience(topology)) / 1000)) return [];
  const gained = (lag(samples[0].tasks) ?? 0) - now;
  if (gained > 0) {
    const text = `${count(now)} records wait. At this pace that takes ${span((now * seen) / gained)}.`;
    return [{ tone: "busy", title: "Catching up", text, page: "hosts" }];
  }
  const text = `${count(now)} records wait, and that is not falling. The job reads ${compact(speed)} a second.`;
  return [{ tone: "warn", title: "Behind its input", text, page: "hosts" }];
}

/** @param {Job} job @returns {Reason[]} */
function losses({ status, samples }) {
  const [late, latest] = [status.records.late - samples[0].records.late, status.passed_over[0]];
  /** @type {Reason[]} */
  const all = [];
  if (latest && status.at - latest.at < 60_000) {
    const text = `${plural(failed(status), "record")} passed over, the last ${span(Math.max(0, status.at - latest.at))} ago by ${latest.fault.step}: ${latest.fault.cause}`;
    all.push({ tone: "warn", title: "Records are failing", text, page: "problems" });
  }
  if (late > 0) all.push({ tone: "warn", title: "Records are late", text: `${plural(late, "record")} just came after the window had closed.`, page: "problems" });
  return all;
}

/** @param {Job} job @returns {Reason[]} */
function tooFewHosts({ topology: { standbys }, status }) {
  const text = `The pipeline has standbys = ${standbys}, which takes ${standbys + 1} hosts, and it runs on ${status.hosts.length}. Another failure may need a full restore.`;
  return status.hosts.length <= standbys ? [{ tone: "warn", title: "Standbys are missing", text, page: "hosts" }] : [];
}
