// The first ten seconds: the verdict, the pace, the topology and the clocks.

import { h } from "../dom.js";
import { compact, count, moment, plural, span, taskName } from "../format.js";
import { reasons } from "../health.js";
import { missesText } from "../misses.js";
import { failed, lag, rate, rates } from "../trends.js";
import { badge, card, code, facts, note, table } from "../widgets.js";
import { sparkline } from "./plots.js";
import { graph } from "./topology.js";

/** @type {Page} */
export const overview = {
  title: "Overview",
  render: (job) => [verdict(job), tiles(job), card("Topology", "Records a second, and the lag in offsets", graph(job)), clocks(job.status), savepoints(job.status)],
};

/** @param {Job} job */
function verdict(job) {
  const { tasks, hosts, guarantee } = job.status;
  const all = reasons(job);
  const earlier = missesText(job.status.records);
  const items = all.map(({ text, page }) => h("li", {}, h("a", { href: `#${page}` }, text)));
  return h(`section.verdict.${all[0]?.tone ?? "good"}`, { "aria-label": "Health" },
    h("h2", { "aria-live": "polite" }, all[0]?.title ?? "Healthy"),
    all.length > 0 ? h("ul", {}, items) : h("p", {}, `${plural(tasks.length, "task")} running on ${plural(hosts.length, "host")}, ${guarantee}, and keeping up with the input.`),
    earlier && h("p", {}, h("a", { href: "#problems" }, `Records since the hosts started: ${earlier}.`)));
}

/** @param {Job} job */
function tiles({ status, samples }) {
  /** @param {string} name @param {number | null} figure @param {string} unit @param {string} aside @param {number[]} series */
  const tile = (name, figure, unit, aside, series) =>
    h("section.card.tile", { "aria-label": name }, h("h2", {}, name), h("p.figure", {}, compact(figure), h("small", {}, unit)), h("p.note", {}, aside), sparkline(series));
  /** @param {string} name @param {(status: Status) => number} counted */
  const pace = (name, counted, aside = `${count(counted(status))} since the hosts started`) => tile(name, rate(samples, counted), "/s", aside, rates(samples, counted));
  /** A record that is late or has no key is usually a dead letter too. @param {Status} it */
  const unused = (it) => it.parts.reduce((sum, part) => sum + Math.max(part.late + part.dropped, part.skipped + part.dead_lettered), 0);
  return h("div.tiles", {},
    pace("Read", (it) => it.records.read),
    pace("Written", (it) => it.records.written),
    tile("Lag", lag(status.tasks), "offsets", "not yet committed", samples.map((it) => lag(it.tasks) ?? 0)),
    pace("Left out", unused, `${count(status.records.late)} late, ${count(failed(status))} failed, ${count(status.records.dropped)} with no key or value`));
}

/** The input with the lowest clock among those that are not quiet. @param {Task[]} tasks */
function slowest(tasks) {
  const timed = tasks.flatMap((task) => task.inputs.flatMap((input) => (input.event_time === null ? [] : { task, input, time: input.event_time })));
  const heard = timed.filter(({ input }) => !input.quiet).sort((a, b) => a.time - b.time);
  return heard.at(0) ?? timed.sort((a, b) => a.time - b.time).at(-1);
}

/** Follows a clock back through repartition topics to where it starts. @param {Status} status @param {Task[]} tasks @returns {string} */
function culprit(status, tasks) {
  const found = slowest(tasks);
  if (!found) return `task ${taskName(tasks[0])}, which is ${tasks[0].phase}`;
  const { task, input, time } = found;
  const [name, partition] = [taskName(task), `${input.topic} partition ${task.partition}`];
  if (task.phase !== "running") return `task ${name}, which is ${task.phase}`;
  if (input.quiet) return "nothing but the wait for a new record: all inputs are quiet";
  if (input.held_by) {
    const sender = status.tasks.filter((it) => taskName(it) === input.held_by);
    return sender.length > 0 ? culprit(status, sender) : `task ${input.held_by}, whose host does not answer`;
  }
  if (input.lag) return `${partition}, which has ${plural(input.lag, "offset")} left to read`;
  return `${partition}, which has ${time < 0 ? "had no record yet" : "no later record"}`;
}

/** @param {Status} status */
function clocks(status) {
  const rows = [...new Set(status.tasks.map((task) => task.stage))].flatMap((stage) => {
    const tasks = status.tasks.filter((task) => task.stage === stage);
    const found = slowest(tasks);
    if (!found) return [];
    const time = found.time < 0 ? [badge("plain", "none yet"), "–"] : [moment(found.time), span(Math.max(0, status.at - found.time))];
    return [[code(stage), ...time, culprit(status, tasks)]];
  });
  return card("Event time", "Windows close as the slowest clock passes them",
    table(["Stage", "Slowest clock (UTC)", "#Behind now", "Held back by"], rows, "Nothing in this pipeline goes by event time."));
}

/** @param {Status} status */
function savepoints({ savepoints, at }) {
  if (!savepoints) return card("Savepoints", "", note("This job takes none by itself. ", code("wasmill savepoint"), " takes one, and ", code("[savepoints]"), " in the pipeline file sets a schedule."));
  const { every_ms, latest_at, is_taking } = savepoints;
  return card("Savepoints", is_taking && badge("busy", "taking one now"),
    facts([["Taken every", span(every_ms)], ["Latest (UTC)", latest_at === null ? "none yet" : `${moment(latest_at)}, ${span(Math.max(0, at - latest_at))} ago`]]));
}
