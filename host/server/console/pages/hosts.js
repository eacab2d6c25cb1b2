// Where each task and standby is, and how far it has got.

import { h } from "../dom.js";
import { count, moment, span, taskName } from "../format.js";
import { lag } from "../trends.js";
import { badge, card, code, failure, note, progress, table } from "../widgets.js";

/** @type {Page} */
export const hosts = {
  title: "Hosts and tasks",
  render({ status }) {
    const group = status.generation === null ? "Rebalancing" : `Generation ${status.generation}`;
    const troubles = status.hosts.flatMap(({ host, error, troubles }) => [...(error ? [error] : []), ...troubles].map((text) => failure(`Host ${host}: ${text}`)));
    const tasks = status.tasks.toSorted((a, b) => Number(a.phase === "running") - Number(b.phase === "running"));
    return [
      card("Hosts", group,
        table(["Host", "Address", "Role", "#Threads", "#Tasks", "#Standbys", "#Lag (offsets)"], status.hosts.map((host) => hostRow(host, status.tasks)), ""),
        h("div", {}, troubles)),
      card("Tasks", "One for each partition of a stage",
        table(["Task", "State", "Host and thread", "#Offset", "#Lag (offsets)", "#Records waiting", "Event time (UTC)"], tasks.map(taskRow), "No task has a host yet.")),
      note("Lag counts offsets, which are not quite records: a transaction's marker has one, and on a repartition topic one holds many. Waiting records have been read, and wait in a step for a service or for their turn."),
      card("Standbys", "Copies that can take over at once",
        table(["Task", "Host", "Purpose", "#Staleness"], status.hosts.flatMap(standbyRows), "There are none. With several hosts, standbys = 1 keeps a copy of each task's state.")),
    ];
  },
};

/** @type {Record<string, [Tone, string]>} */
const ROLES = { working: ["good", "working"], leaving: ["busy", "handing over"], waiting: ["warn", "has another pipeline file"] };

/** @param {Host} host @param {Task[]} all */
function hostRow({ host, url, role, threads, standbys, error }, all) {
  const tasks = all.filter((task) => task.host === host);
  const state = error ? badge("bad", "no answer") : badge(...(ROLES[role ?? ""] ?? ["busy", "joining"]));
  return [code(host), url ?? "–", state, threads, tasks.length, standbys.length, count(lag(tasks))];
}

/** @param {Task} task */
function taskRow(task) {
  const { phase, restore, inputs } = task;
  const state = h("span.row", {},
    badge(phase === "running" ? "good" : phase === "paused" || phase === "stopped" ? "bad" : "busy", phase),
    phase === "restoring" && progress("Restored", restore.offsets_read / Math.max(restore.offsets_total, 1)));
  const clocks = inputs.flatMap(({ event_time, quiet, held_by }) =>
    event_time === null ? [] : (event_time < 0 ? "none yet" : moment(event_time)) + (held_by ? ` (held by ${held_by}${quiet ? ", which is quiet" : ""})` : quiet ? " (quiet)" : ""));
  return [code(taskName(task)), state, `${task.host} / ${task.worker}`, inputs.map((input) => count(input.offset)).join(" · "), count(lag([task])), count(task.held), clocks.join(" · ") || "–"];
}

/** @param {Host} host */
const standbyRows = ({ host, standbys }) =>
  standbys.map((it) => [code(taskName(it)), host, it.warming ? badge("busy", "moving here") : badge("plain", "standby"), it.staleness_ms === null ? "catching up" : span(it.staleness_ms)]);
