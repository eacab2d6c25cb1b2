// An aggregate's committed results: a page of keys, or one key's windows with their plot.

import { get, messageOf } from "../api.js";
import { h, redraw } from "../dom.js";
import { clip, json, span, time } from "../format.js";
import { button, card, code, failure, field, form, note, stepTabs, table } from "../widgets.js";
import { windowPlot } from "./plots.js";

const [KEYS_PER_PAGE, WINDOWS_PER_PAGE] = [50, 500];

/** `pages` holds where each page after the first begins. `edition` counts searches that were not typed.
 * @param {string} step */
const fresh = (step) => ({ step, text: "", isExact: false, isBase64: false, since: "", pages: /** @type {string[]} */ ([]), plotted: "", edition: 0 });

let search = fresh("");
/** @type {{of: typeof search, page?: Rows, error?: string} | null} */
let found = null;

/** @param {Job} job @param {string} subject */
function choose({ topology }, subject) {
  const steps = topology.parts.filter((part) => part.op === "aggregate");
  const step = steps.find((it) => it.name === subject) ?? steps.at(0);
  if (step && step.name !== search.step) search = fresh(step.name);
  return { step, names: steps.map((it) => it.name) };
}

/** @param {Partial<typeof search>} change */
function look(change) {
  search = { ...search, pages: [], ...change };
  redraw();
  redraw(true);
}

/** @type {Page} */
export const state = {
  title: "State",

  async refresh(job, subject) {
    if (!choose(job, subject).step) return;
    const of = search;
    const query = new URLSearchParams({ [of.isExact ? "key" : "prefix"]: of.text, base64: String(of.isBase64), limit: String(of.isExact ? WINDOWS_PER_PAGE : KEYS_PER_PAGE) });
    if (of.since) query.set("from", String(Date.parse(`${of.since}Z`)));
    of.pages.slice(-1).forEach((after) => query.set("after", after));
    found = await get(`steps/${of.step}/rows?${query}`).then((page) => ({ of, page }), (error) => ({ of, error: messageOf(error) }));
  },

  render(job, subject) {
    const { step, names } = choose(job, subject);
    if (!step) return [card("Results", "", h("p.empty", {}, "This pipeline has no aggregate, so it has no results to browse."))];
    const { page, error } = found?.of.step === step.name ? found : { page: undefined, error: undefined };
    const isCurrent = found?.of === search;
    const paging = h("div.row", {},
      button("Previous", () => look({ pages: search.pages.slice(0, -1) }), { isOff: search.pages.length === 0 }),
      button("Next", () => look({ pages: [...search.pages, page?.next ?? ""] }), { isOff: !page?.next || !isCurrent }));
    return [
      stepTabs("state", names, step.name),
      searchForm(Boolean(step.window)),
      !!step.window && !!found?.of.isExact && !!page?.rows.length && plot(page.rows),
      card("Results", paging,
        error ? failure(error) : page ? rows(page.rows, Boolean(step.window)) : note("Loading…"),
        page?.staleness_ms !== undefined && note(`From a standby, at most ${span(page.staleness_ms)} old.`),
        !!step.window && search.isExact && !!page?.next && note("There are later windows. Go to the next page, or give a time to start from."),
        !!step.window && !search.isExact && note("Choose a key to plot its windows.")),
    ];
  },
};

/** @param {boolean} hasWindows */
function searchForm(hasWindows) {
  /** @param {FormData} values */
  const submit = (values) => look({ text: String(values.get("text")), isExact: values.get("match") === "key", isBase64: values.has("base64"), since: String(values.get("since") ?? "") });
  return form({ class: "card row", role: "search", key: `${search.step}/${search.edition}` }, submit,
    field("Match", h("select", { name: "match" },
      h("option", { value: "prefix" }, "Keys that begin with"), h("option", { value: "key", selected: search.isExact }, "Exactly the key"))),
    field("Key", h("input.wide", { name: "text", value: search.text, autocomplete: "off", spellcheck: "false" })),
    h("label.check", {}, h("input", { type: "checkbox", name: "base64", checked: search.isBase64 }), "in base64"),
    hasWindows && field("Windows since (UTC)", h("input", { type: "datetime-local", name: "since", value: search.since })),
    h("button.primary", {}, "Search"));
}

/** @param {Row[]} all @param {boolean} hasWindows */
function rows(all, hasWindows) {
  /** @param {Row} row */
  const cells = ({ key, base64, value, window }) => [
    button(clip(key, 200) || "(empty)", () => look({ text: key, isExact: true, isBase64: Boolean(base64), edition: search.edition + 1 }), { kind: "link" }),
    ...(window ? [time(window.start), time(window.end)] : []),
    code(json(value)),
  ];
  return table(["Key", ...(hasWindows ? ["Window start (UTC)", "End"] : []), "Result"], all.map(cells), "No committed result matches.");
}

/** What can be plotted of a result, by name. @param {unknown} value @returns {Map<string, number>} */
function numbersIn(value) {
  const plain = JSON.parse(JSON.stringify(value));
  const fields = Array.isArray(plain) ? { length: plain.length } : plain && typeof plain === "object" ? plain : { result: plain };
  return new Map(Object.entries(fields).filter(([, number]) => Number.isFinite(number)));
}

/** @param {Row[]} all */
function plot(all) {
  const numbers = all.map((row) => numbersIn(row.value));
  const names = [...new Set(numbers.flatMap((it) => [...it.keys()]))];
  const name = names.includes(search.plotted) ? search.plotted : names.at(0);
  if (name === undefined) return card("Windows", "", h("p.empty", {}, "These results hold no number to plot."));
  const windows = all.flatMap(({ window }, index) => {
    const value = numbers[index].get(name);
    return window && value !== undefined ? { start: Number(JSON.stringify(window.start)), end: Number(JSON.stringify(window.end)), value } : [];
  });
  /** @param {Event} event */
  const onchange = (event) => look({ pages: search.pages, plotted: /** @type {HTMLSelectElement} */ (event.target).value });
  const choice = h("select", { "aria-label": "Field to plot", onchange }, names.slice(0, 50).map((it) => h("option", { value: it, selected: it === name }, it)));
  return card("Windows", h("div.row", {}, code(clip(all[0].key, 60)), names.length > 1 && choice), windowPlot(`The ${name} of each window`, windows));
}
