// Paused tasks, records that were passed over, and what the job has noticed.

import { ask, get, messageOf, post } from "../api.js";
import { h } from "../dom.js";
import { count, json, moment, place, span, taskName } from "../format.js";
import { MISSES } from "../misses.js";
import { action, attempt, badge, button, card, code, confirmed, failure, note, table } from "../widgets.js";

const PAUSES_SHOWN = 20;
/** Reading the topic takes a Kafka client of its own, so it is not done every second. */
const [LETTERS_AGE_MIN, LETTERS_AGE_MAX] = [3000, 30_000];

/** @type {{at: number, count: number, letters?: Letter[], error?: string} | null} */
let read = null;

/** @type {Page} */
export const problems = {
  title: "Problems",

  async refresh({ status }) {
    const of = { at: Date.now(), count: status.records.dead_lettered };
    if (read && of.at - read.at < (read.letters && read.count === of.count ? LETTERS_AGE_MAX : LETTERS_AGE_MIN)) return;
    read = await get("dead-letters").then(({ letters }) => ({ ...of, letters }), (error) => ({ ...of, error: messageOf(error) }));
  },

  render({ status }) {
    const paused = status.tasks.flatMap((task) => (task.error ? pause(task, task.error) : []));
    const passed = status.passed_over.map(({ at, fault }) => [moment(at), code(fault.step), fault.cause, place(fault.origin)]);
    const missing = status.parts.filter((part) => MISSES.some((it) => part[it.name] > 0));
    const noticed = notices(status);
    return [
      card("Paused tasks", paused.length > PAUSES_SHOWN && `The first ${PAUSES_SHOWN} of ${paused.length}`,
        paused.length > 0 ? h("div.stack", {}, paused.slice(0, PAUSES_SHOWN)) : h("p.empty", {}, "No task is paused.")),
      noticed.length > 0 && card("Noticed", "", h("ul", {}, noticed.map((text) => h("li", {}, text)))),
      card("Missing from the results", "Since the hosts started",
        table(["Source or step", ...MISSES.map((it) => `#${it.column}`)], missing.map((part) => [code(part.name), ...MISSES.map((it) => count(part[it.name]))]), "No record has missed the results."),
        missing.length > 0 && note("A record that is late or has no key is usually a dead letter too. One that found no row stays in a left join, and is left out of an inner one.")),
      card("Dead letters", "The latest in the dead-letter topic",
        read?.error ? failure(read.error) : table(["Record's time (UTC)", "Failed in", "Cause", "Key", "Value", "State"], (read?.letters ?? []).map(letterRow), read ? "There are none." : "Loading…"),
        !!read?.letters?.length && note("Once the cause is mended, ", code("wasmill dead-letters PIPELINE --replay"), " sends them back.")),
      card("Passed over", "The latest records skipped or dead-lettered by the present processes",
        table(["At (UTC)", "Failed in", "Cause", "Record"], passed, "No record has been passed over.")),
    ];
  },
};

/** @param {Letter} letter */
const letterRow = ({ timestamp, step, cause, key, value, state }) =>
  [moment(timestamp), code(step), cause, code(typeof key === "string" ? key : json(key)), code(json(value)), badge(state === "waiting" ? "warn" : "plain", state)];

/** @param {Status} status */
function notices({ tasks }) {
  const all = tasks.flatMap((task) => task.notices);
  /** @param {string} step */
  const grace = (step) => Math.max(...all.flatMap((it) => (it.step === step && it.type !== "overtaken" ? it.grace_needed : [])));
  return [...new Set(all.map((it) => it.type === "overtaken" ?
    `Step ${it.step} has had updates that were written after it had taken later ones for their keys. Lookups find them only from that later time on.` :
    `Step ${it.step} has had records that were too late for ${it.type === "late" ? "all" : "some"} of their windows. A grace of about ${span(grace(it.step))} would have kept them.`))];
}

/** @param {Task} task @param {Fault} fault */
function pause(task, fault) {
  const { step, version, origin, cause, backtrace } = fault;
  const record = task.failed_record;
  const shown = record && h("pre.record", { tabindex: 0 }, `Key:   ${record.key ?? "(none)"}\nValue: ${record.value ?? "(a tombstone)"}`);
  /** @param {string} verb @param {boolean} isKept */
  const pass = (verb, isKept) => action(verb, async () =>
    (await confirmed(`${verb} this record?`, `${origin ? `The record at ${place(origin)}` : "It"} ${isKept ? "goes to the dead-letter topic" : "is left out for good"}, and the task goes on.`, verb, shown)) &&
    attempt("Passing the record…", async () => {
      /** @type {{ outcome: string }} */
      const { outcome } = await post(`steps/${step}/skip`, { partition: task.partition, id: fault.id, dead_letter: isKept });
      if (outcome === "pending") return `Task ${taskName(task)} passes the record once it is past its next failure.`;
      return `Task ${taskName(task)} is past the record${outcome === "processed" ? ", which did not fail again" : ""}.`;
    }));
  const save = () => attempt("Fetching the incident…", async () => {
    const href = URL.createObjectURL(new Blob([await ask(`steps/${step}/incident?partition=${task.partition}`)]));
    Object.assign(document.createElement("a"), { href, download: "incident.json" }).click();
    URL.revokeObjectURL(href);
    return "Replay it with: wasmill test PLUGIN --incident incident.json";
  });
  return h("article.pause", { key: `${taskName(task)}/${fault.id}` },
    h("h3", {}, "Task ", code(taskName(task)), `: ${step}${version === null ? "" : ` (version ${version})`} failed on ${place(origin)}`),
    h("pre", {}, [cause, ...backtrace.map((frame) => `    at ${frame}`)].join("\n")),
    shown,
    h("div.row", {},
      version !== null && h("a.button.primary", { href: `#versions/${step}` }, "Deploy a fix"),
      version !== null && button("Save as a test", save),
      pass("Dead-letter", true),
      pass("Skip", false)));
}
