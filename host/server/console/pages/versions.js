// A step's live logic, its shadow and its history, and the ways to change them.

import { get, messageOf } from "../api.js";
import { h } from "../dom.js";
import { count, json, moment } from "../format.js";
import { fallbackText } from "../health.js";
import { rate } from "../trends.js";
import { action, attempt, badge, card, code, confirmed, facts, failure, note, progress, stepTabs, table } from "../widgets.js";
import { change, deployForm, expressionsOf } from "./deploying.js";

/** @type {{step: string, version: number, versions?: Version[], error?: string} | null} */
let history = null;

/** @param {Job} job @param {string} subject */
const choose = ({ status }, subject) => status.steps.find((step) => step.name === subject) ?? status.steps.at(0);

/** @type {Page} */
export const versions = {
  title: "Versions",

  async refresh(job, subject) {
    const step = choose(job, subject);
    if (!step || (history?.versions && history.step === step.name && history.version === step.version)) return;
    const of = { step: step.name, version: step.version };
    history = await get(`steps/${step.name}/history`).then(({ versions }) => ({ ...of, versions }), (error) => ({ ...of, error: messageOf(error) }));
  },

  render(job, subject) {
    const step = choose(job, subject);
    if (!step) return [card("Steps", "", h("p.empty", {}, "This pipeline has no steps."))];
    const own = history?.step === step.name ? history : null;
    const titles = ["#Version", "At (UTC)", "By", "Logic", "#State version", "Config"];
    return [
      stepTabs("versions", job.status.steps.map((it) => it.name), step.name),
      h("div.halves", {}, live(job, step), deployForm(step)),
      step.shadow && shadow(step, step.shadow),
      card("History", "", own?.error ? failure(own.error) : table(titles, (own?.versions ?? []).toReversed().map(historyRow), "Loading…")),
    ];
  },
};

/** @param {Logic} build */
const logic = ({ logic, digest }) => h("span", {}, logic, " ", digest && code(digest.slice(0, 8)));

/** @param {Logic} build @returns {[string, Child][]} */
const settings = (build) => expressionsOf(build)?.flatMap(({ title, text }) => (text ? [[title, code(text)]] : [])) ?? [["Config", code(json(build.config))]];

/** @param {Job} job @param {Step} step */
function live({ samples }, step) {
  const { name, version, sweep, probation_until } = step;
  const same = samples.filter((sample) => sample.steps.some((it) => it.name === name && it.version === version));
  const cores = rate(same, (sample) => sample.steps.find((it) => it.name === name)?.cpu_seconds ?? 0);
  const rollBack = async () =>
    (await confirmed(`Roll back version ${version} of ${name}?`, "The logic before it takes over on every task. State is kept, and results already written stay.", "Roll back")) &&
    attempt("Rolling back…", () => change(step, `rollback?version=${version}`));
  return card("Live", action("Roll back", rollBack, { isOff: version === 1 }),
    facts([["Version", version], ["Logic", logic(step)], ["State version", step.state_version], ["CPU", cores === null ? "–" : `${(cores * 100).toFixed(1)}% of a core`], ...settings(step)]),
    step.fallback && failure(`This step ${fallbackText(step.fallback)}`),
    probation_until !== null && note(badge("busy", "on probation"), ` until ${moment(probation_until)} UTC`),
    sweep && note(`Migrating state version ${sweep.from} to ${sweep.to}: ${count(sweep.migrated)} values so far. `, progress("Partitions migrated", sweep.partitions_done / sweep.partitions)),
    sweep?.failure && failure(sweep.failure));
}

/** @param {Step} step @param {Shadow} found */
function shadow(step, found) {
  const promote = async () =>
    (await confirmed(`Promote the shadow of ${step.name}?`, `${count(found.differing)} of its ${count(found.results)} results have differed from the live ones.`, "Promote")) &&
    attempt("Promoting…", () => change(step, "promote", { shadow: found.id }));
  const discard = () => attempt("Discarding…", () => change(step, "discard").then(() => "The shadow has ended."));
  const rows = found.differences.map(({ key, input, live, shadow }) => [code(key), code(input), h("code.was", {}, live), h("code.now", {}, shadow)]);
  return card("Shadow", h("div.row", {}, action("Discard", discard), action("Promote", promote, { kind: "primary" })),
    facts([
      ["Logic", logic(found)],
      ...settings(found),
      ["Results that differ", `${count(found.differing)} of ${count(found.results)}`],
      ["Errors", count(found.errors)],
      ["CPU", found.relative_cpu === null ? "–" : `${found.relative_cpu.toFixed(2)} times the live version's`],
    ]),
    found.last_error && failure(found.last_error),
    table(["Key", "Input", "Live result", "Shadow's result"], rows, "No result has differed so far."));
}

/** @param {Version} version */
function historyRow(version) {
  const { type, to, at, fault } = version.reason;
  const reason = fault ? `fall-back to ${to}: ${fault.cause}` : to ? `${type} to ${to}` : at ? `the savepoint of ${moment(at)}` : type;
  return [version.version, moment(version.at), reason, logic(version), version.state_version, code(json(version.config))];
}
