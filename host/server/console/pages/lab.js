// The recovery lab. It has routes of its own, which answer while the node is down.

import { get, messageOf, post } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, moment, plural } from "../format.js";
import { action, badge, card, code, controls, failure, field, form, note, progress, table, tell } from "../widgets.js";

/** @type {LabView | null} */
let view = null;
let error = "";

/** Requests go one after another, so that actions keep their order and no older view replaces a newer one. */
let last = Promise.resolve();
/** The actions under way, but for payments. What their buttons say is out of date, so a second click does nothing. */
const pending = new Set();

/** @param {() => Promise<unknown>} request It never fails. */
const inTurn = (request) => (last = last.then(request).then(() => redraw()));

/** @param {string} type @param {object} [details] */
function act(type, details) {
  if (pending.has(type)) return;
  if (type !== "pay" && type !== "crowd") pending.add(type);
  inTurn(() => post("lab/actions", { type, ...details })
    .then((now) => ((view = now), tell(null)), (caught) => tell({ tone: "bad", text: messageOf(caught) }))
    .finally(() => pending.delete(type)));
}

/** @type {Page} */
export const lab = {
  title: "Recovery lab",

  refresh: () => inTurn(async () => (error = await get("lab").then((now) => ((view = now), ""), messageOf))),

  render(job) {
    if (error || !view) return [error ? failure(error) : note("Loading…")];
    const story = view.story.map(({ at, text }) => h("li", {}, h("time", {}, moment(at).slice(11)), text));
    return [
      h("p.lead", {}, "The real engine totals payments here, on a log that stands in for Kafka. Try to make it lose one."),
      panels(view),
      verdict(view, job?.status.tasks.find((task) => task.error)?.error?.cause),
      h("div.halves", {}, store(view), changelog(view)),
      card("What has happened", "The newest first", h("ol.story", {}, story)),
    ];
  },
};

/** @param {LabView} view */
function panels({ node, has_disk, has_traffic, plugins }) {
  const isDown = node === "down";
  /** @param {FormData} values */
  const pay = (values) => act("pay", { user: values.get("user"), amount: Number(values.get("amount")) });
  return h("div.thirds", {},
    card("1 · Send payments", "",
      form({}, pay, controls("row",
        field("User", h("input.narrow", { name: "user", value: "ada", required: true, maxlength: 64, autocomplete: "off" })),
        field("Amount", h("input.narrow", { name: "amount", type: "number", value: 30, min: 0, max: 1_000_000, required: true })),
        h("button.primary", {}, "Pay"))),
      h("div.row", {}, action("Send 5,000", () => act("crowd")), action(has_traffic ? "Stop traffic" : "Start traffic", () => act("traffic", { on: !has_traffic })))),
    card("2 · Break the node", "",
      note("A crash drops all that is not committed. Wipe the disk as well, and only the changelog is left."),
      h("div.row", {},
        action("Crash", () => act("crash"), { kind: "danger", isOff: isDown }),
        action("Wipe disk", () => act("wipe"), { kind: "danger", isOff: !isDown || !has_disk }),
        action("Start", () => act("start"), { kind: "primary", isOff: !isDown }))),
    card("3 · Swap the plugin", "",
      note(code(plugins[0]), " is live. The other one lays its state out differently, and each total is migrated."),
      h("div.row", {}, action(`Swap to ${plugins[1]}`, () => act("swap"), { kind: "primary", isOff: node !== "running" }))));
}

/** @param {LabView} view @param {string} [pause] why a task waits */
function verdict({ node, restored, topics, wrong_totals, stored_users }, pause) {
  const waiting = `${plural(topics.sent - topics.results, "payment")} in the input topic`;
  /** @type {[Tone, string, Child]} */
  const [tone, title, text] =
    node === "down" ? ["bad", "The node is down", `Waiting for it: ${waiting}.`]
    : node === "restoring" ? ["busy", "Restoring from the changelog, in slow motion", progress("Restored", restored)]
    : pause ? ["bad", "A task is paused", h("a", { href: "#problems" }, pause)]
    : wrong_totals === null ? ["busy", "Processing", `Not yet committed: ${waiting}. It commits once a second.`]
    : wrong_totals > 0 || topics.results !== topics.sent ? ["bad", "The totals are wrong", `${plural(wrong_totals, "total")} differ, after ${plural(topics.results, "result")}.`]
    : ["good", "Every total is exact", `${plural(topics.sent, "payment")} sent, ${plural(topics.results, "result")} written, ${plural(stored_users, "total")} checked by plain addition.`];
  return h(`section.verdict.${tone}`, { "aria-label": "Verdict" }, h("h2", {}, title), h("p", {}, text));
}

/** @param {LabView} view */
function store({ node, has_disk, users, stored_users }) {
  const rows = users.map(({ name, paid, stored }) => [name, count(paid), stored === null ? "–" : code(stored)]);
  const size = has_disk ? badge(node === "running" ? "good" : "plain", plural(stored_users, "total")) : badge("bad", "wiped");
  return card("Store", h("div.row", {}, "RocksDB, on the node's disk", size), table(["User", "#Has paid", "#Stored result"], rows, "Make a payment to see its total here."));
}

/** @param {LabView} view */
function changelog({ topics }) {
  const rows = topics.changelog_latest.map(({ partition, offset, user, state_version }) => [user, partition, count(offset), state_version]);
  return card("Changelog", h("div.row", {}, "In the log, safe from the node", badge("good", plural(topics.changelog_records, "record"))),
    table(["Total of", "#Partition", "#Offset", "#State version"], rows, "Each commit adds the totals that have changed."));
}
