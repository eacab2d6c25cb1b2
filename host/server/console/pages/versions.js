// A step's live logic, its shadow and its history, and the ways to change them.

import { get, messageOf, parse, post } from "../api.js";
import { h } from "../dom.js";
import { compact, count, json, moment } from "../format.js";
import { rate } from "../trends.js";
import { attempt, badge, button, card, code, confirmed, facts, failure, field, form, note, progress, stepTabs, table, tell } from "../widgets.js";

const PROBATION_MILLIS = 600_000;
const COMPONENT_BYTES_MAX = 64 << 20;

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

/** @param {Step} step @param {string} action @param {object} [body] */
async function change(step, action, body) {
  const { version, logic, changed } = await /** @type {Promise<{version: number, logic: string, changed: boolean}>} */ (post(`steps/${step.name}/${action}`, body));
  return changed ? `Step ${step.name} runs version ${version} (${logic}) on every task.` : "Nothing has changed: that logic and config were live already.";
}

/** @param {Job} job @param {Step} step */
function live({ samples }, step) {
  const { name, version, sweep, probation_until } = step;
  const same = samples.filter((sample) => sample.steps.some((it) => it.name === name && it.version === version));
  const cores = rate(same, (sample) => sample.steps.find((it) => it.name === name)?.cpu_seconds ?? 0);
  const rollBack = async () =>
    (await confirmed(`Roll back version ${version} of ${name}?`, "The logic before it takes over on every task. State is kept, and results already written stay.", "Roll back")) &&
    attempt("Rolling back…", () => change(step, `rollback?version=${version}`));
  return card("Live", button("Roll back", rollBack, { isOff: version === 1 }),
    facts([["Version", version], ["Logic", logic(step)], ["State version", step.state_version], ["CPU", cores === null ? "–" : `${compact(cores * 100)}% of a core`], ["Config", code(json(step.config))]]),
    probation_until !== null && note(badge("busy", "on probation"), ` until ${moment(probation_until)} UTC`),
    sweep && note(`Migrating state version ${sweep.from} to ${sweep.to}: ${count(sweep.migrated)} values so far. `, progress("Partitions migrated", sweep.partitions_done / sweep.partitions)),
    sweep?.failure && failure(sweep.failure));
}

/** @param {File} file @returns {Promise<string>} */
const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(String(reader.result).split(",")[1]), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });

/** @param {Step} step @param {FormData} values */
async function deploy(step, values) {
  const [file, manner] = [/** @type {File} */ (values.get("component")), values.get("manner")];
  if (file.size > COMPONENT_BYTES_MAX) return tell({ tone: "bad", text: "A component has at most 64 MiB." });
  /** @type {unknown} */
  let config;
  try {
    config = parse(String(values.get("config")).trim() || "null");
  } catch (error) {
    return tell({ tone: "bad", text: `The config is not JSON: ${messageOf(error)}` });
  }
  const isShadow = manner === "shadow";
  if (!isShadow && !(await confirmed(`Deploy to ${step.name}?`, "Every task takes the new version at its next commit, with its state.", "Deploy"))) return;
  await attempt("Deploying…", async () => {
    const component = file.name ? { name: file.name.replace(/\.wasm$/, ""), base64: await base64(file) } : null;
    const outcome = await change(step, "deploy", { component, config, shadow: isShadow, probation_ms: manner === "probation" ? PROBATION_MILLIS : null });
    return isShadow ? "The shadow runs beside the live version." : outcome;
  });
}

/** @param {Step} step */
const deployForm = (step) =>
  card("Deploy", "What you leave empty stays as it is", form({ class: "stack", key: step.name }, (values) => deploy(step, values),
    field("Component (.wasm)", h("input", { type: "file", name: "component", accept: ".wasm" })),
    field("Config (JSON)", h("textarea", { name: "config", rows: 2, spellcheck: "false" })),
    h("div.row", {},
      field("Manner", h("select", { name: "manner" },
        h("option", { value: "shadow" }, "As a shadow, beside the live version"),
        h("option", { value: "probation" }, "Live, on probation for 10 minutes"),
        h("option", { value: "live" }, "Live"))),
      h("button.primary", {}, "Deploy"))));

/** @param {Step} step @param {Shadow} found */
function shadow(step, found) {
  const promote = async () =>
    (await confirmed(`Promote the shadow of ${step.name}?`, `${count(found.differing)} of its ${count(found.results)} results have differed from the live ones.`, "Promote")) &&
    attempt("Promoting…", () => change(step, "promote", { shadow: found.id }));
  const discard = () => attempt("Discarding…", () => change(step, "discard").then(() => "The shadow has ended."));
  const rows = found.differences.map(({ key, input, live, shadow }) => [code(key), code(input), h("code.was", {}, live), h("code.now", {}, shadow)]);
  return card("Shadow", h("div.row", {}, button("Discard", discard), button("Promote", promote, { kind: "primary" })),
    facts([
      ["Logic", logic(found)],
      ["Config", code(json(found.config))],
      ["Results that differ", `${count(found.differing)} of ${count(found.results)}`],
      ["Errors", count(found.errors)],
      ["CPU", found.relative_cpu === null ? "–" : `${found.relative_cpu.toFixed(2)} times the live version's`],
    ]),
    found.last_error && failure(found.last_error),
    table(["Key", "Input", "Live result", "Shadow's result"], rows, "No result has differed so far."));
}

/** @param {Version} version */
function historyRow(version) {
  const { type, to, fault } = version.reason;
  const reason = fault ? `fall-back to ${to}: ${fault.cause}` : to ? `${type} to ${to}` : type;
  return [version.version, moment(version.at), reason, logic(version), version.state_version, code(json(version.config))];
}
