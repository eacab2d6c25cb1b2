// The form that deploys a component, a config or an expression.

import { messageOf, parse, post } from "../api.js";
import { h } from "../dom.js";
import { attempt, card, confirmed, controls, facts, field, form, tell } from "../widgets.js";

const PROBATION_MILLIS = 600_000;
const COMPONENT_BYTES_MAX = 64 << 20;
const UNCHANGED = "Nothing has changed: that logic and config are live already.";

/** Counts the deploys that a host has taken. Each gets the page a new form, so that nothing is sent twice. */
let sent = 0;

/** @param {Step} step @param {string} action @param {object} [body] @returns {Promise<{version: number, logic: string, changed: boolean}>} */
const send = (step, action, body) => post(`steps/${step.name}/${action}`, body);

/** @param {Step} step @param {string} action @param {object} [body] */
export async function change(step, action, body) {
  const { version, logic, changed } = await send(step, action, body);
  return changed ? `Every task of ${step.name} has taken version ${version} (${logic}).` : UNCHANGED;
}

/** Nothing unless it is the built-in `sql`. @param {Logic} build */
export function expressionsOf({ logic, config }) {
  if (logic !== "built-in sql") return undefined;
  const own = /** @type {Record<string, string | undefined>} */ (config);
  return [["select", "Select"], ["where", "Where"]].map(([name, title]) => ({ name, title, text: own[name] ?? "" }));
}

/** @param {File} file @returns {Promise<string>} */
const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(String(reader.result).split(",")[1]), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });

/** Null leaves it as it is. @param {Step} step @param {FormData} values @param {File} file @returns {unknown} */
function configOf(step, values, file) {
  /** @param {string} name */
  const typed = (name) => String(values.get(name)).replaceAll("\r\n", "\n");
  const expressions = expressionsOf(step);
  if (!expressions || file.name || typed("config").trim()) return parse(typed("config").trim() || "null");
  return Object.fromEntries(expressions.flatMap(({ name }) => (typed(name).trim() ? [[name, typed(name)]] : [])));
}

/** @param {Step} step @param {FormData} values */
async function deploy(step, values) {
  const [file, manner] = [/** @type {File} */ (values.get("component")), values.get("manner")];
  if (file.size > COMPONENT_BYTES_MAX) return tell({ tone: "bad", text: "A component has at most 64 MiB." });
  /** @type {unknown} */
  let config;
  try {
    config = configOf(step, values, file);
  } catch (error) {
    return tell({ tone: "bad", text: `The config is not JSON: ${messageOf(error)}` });
  }
  const isShadow = manner === "shadow";
  const summary = facts([["Logic", file.name || "as it is"], ["Config", config === null ? "as it is" : h("code", {}, JSON.stringify(config))]]);
  if (!isShadow && !(await confirmed(`Deploy to ${step.name}?`, "Every task takes the new version at its next commit, with its state.", "Deploy", summary))) return;
  await attempt("Deploying…", async () => {
    const component = file.name ? { name: file.name.replace(/\.wasm$/, ""), base64: await base64(file) } : null;
    const body = { component, config, shadow: isShadow, probation_ms: manner === "probation" ? PROBATION_MILLIS : null };
    const outcome = isShadow
      ? await send(step, "deploy", body).then(({ changed }) => (changed ? "The shadow runs beside the live version." : `${UNCHANGED} No shadow was started.`))
      : await change(step, "deploy", body);
    sent++;
    return outcome;
  });
}

/** @param {Step} step */
export function deployForm(step) {
  const expressions = expressionsOf(step);
  const code = [
    field("Component (.wasm)", h("input", { type: "file", name: "component", accept: ".wasm" })),
    field("Config (JSON)", h("textarea", { name: "config", rows: 2, spellcheck: "false" })),
  ];
  return card("Deploy", expressions ? "Edit the live expressions" : "What you leave empty stays as it is",
    form({ key: `${step.name}/${step.version}/${sent}` }, (values) => deploy(step, values), controls("stack",
      expressions?.map(({ name, title, text }) => field(title, h("textarea", { name, rows: name === "select" ? 3 : 1, spellcheck: "false" }, text))) ?? code,
      expressions && h("details", {}, h("summary", {}, "Replace them with a plugin"), h("div.stack", {}, code)),
      h("div.row", {},
        field("Manner", h("select", { name: "manner" },
          h("option", { value: "shadow" }, "As a shadow, beside the live version"),
          h("option", { value: "probation" }, "Live, on probation for 10 minutes"),
          h("option", { value: "live" }, "Live"))),
        h("button.primary", {}, "Deploy")))));
}
