// A step's committed state: a page of one sort, or one key's windows with their plot.

import { get, messageOf } from "../api.js";
import { h, redraw } from "../dom.js";
import { clip, json, span, time } from "../format.js";
import { button, card, code, failure, field, form, note, stepTabs, table } from "../widgets.js";
import { windowPlot } from "./plots.js";

const [KEYS_PER_PAGE, WINDOWS_PER_PAGE] = [50, 500];
/** @type {Record<string, string>} */
const TITLES = { results: "Results", table: "Table rows", buffer: "Waiting records", cells: "Cells", timers: "Timers" };
/** @type {[string, "cell" | "entry" | "input" | "domain" | "partition"][]} */
const DETAILS = [["Cell", "cell"], ["Entry", "entry"], ["Input", "input"], ["Clock", "domain"], ["Partition", "partition"]];

/** `pages` holds where each page so far begins, and `ahead` how many more have been asked for. `edition` counts searches that were not typed.
 * @param {string} step @param {string} sort */
const fresh = (step, sort) => ({ step, sort, text: "", isExact: false, isBase64: false, since: "", pages: [""], ahead: 0, plotted: "", edition: 0 });

let search = fresh("", "");
/** @type {{of: typeof search, page?: Rows, error?: string} | null} */
let found = null;

/** @param {Job} job @param {string} subject */
function choose({ topology }, subject) {
  const steps = topology.parts.filter((part) => part.state.length > 0);
  const step = steps.find((it) => it.name === subject) ?? steps.find((it) => it.op === "aggregate") ?? steps.at(0);
  if (step && step.name !== search.step) search = fresh(step.name, step.state[0]);
  return { step, names: steps.map((it) => it.name) };
}

/** @param {Partial<typeof search>} change */
function look(change) {
  search = { ...search, pages: [""], ahead: 0, ...change };
  redraw();
  redraw(true);
}

/** The number of the page that has been asked for. */
const pageNumber = () => search.pages.length + search.ahead;

/** A page's start is known only from the one before, so clicks that come sooner than that are counted. @param {number} by */
function turn(by) {
  const [wanted, { pages }] = [pageNumber() + by, search];
  search = { ...search, pages: pages.slice(0, Math.max(1, wanted)), ahead: Math.max(0, wanted - pages.length) };
  if (found?.page) goOn(found.of, found.page);
  redraw();
  redraw(true);
}

/** Whether it gives the rows that are asked for now. @param {typeof search} of */
const isAsked = (of) => JSON.stringify({ ...of, ahead: 0, plotted: "" }) === JSON.stringify({ ...search, ahead: 0, plotted: "" });

/** Moves past a page if a later one is wanted, or if the host has yet to come to a row that matches.
 * @param {typeof search} of @param {Rows} page */
function goOn(of, { rows, next }) {
  if (!isAsked(of)) return;
  if (!next) search = { ...search, ahead: 0 };
  else if (rows.length === 0) look({ pages: search.pages.with(-1, next), ahead: search.ahead });
  else if (search.ahead > 0) look({ pages: [...search.pages, next], ahead: search.ahead - 1 });
}

/** @type {Page} */
export const state = {
  title: "State",

  async refresh(job, subject) {
    if (!choose(job, subject).step) return;
    const of = search;
    const query = new URLSearchParams({ state: of.sort, [of.isExact ? "key" : "prefix"]: of.text, base64: String(of.isBase64), limit: String(of.isExact ? WINDOWS_PER_PAGE : KEYS_PER_PAGE) });
    if (of.since) query.set("from", String(Date.parse(`${of.since}Z`)));
    of.pages.slice(-1).filter(Boolean).forEach((after) => query.set("after", after));
    found = await get(`steps/${of.step}/rows?${query}`).then((page) => ({ of, page }), (error) => ({ of, error: messageOf(error) }));
    if (found.page) goOn(of, found.page);
  },

  render(job, subject) {
    const { step, names } = choose(job, subject);
    if (!step) return [card("State", "", h("p.empty", {}, "No step of this pipeline has state to browse."))];
    const hasWindows = Boolean(step.window) && search.sort === "results";
    const { page, error } = found?.of.step === step.name && found.of.sort === search.sort ? found : { page: undefined, error: undefined };
    const isCurrent = found !== null && isAsked(found.of) && search.ahead === 0;
    const paging = h("div.row", {},
      h("span", { "aria-live": "polite" }, `Page ${pageNumber()}${isCurrent ? "" : ", loading…"}`),
      button("First", () => turn(-Infinity), { isOff: pageNumber() === 1 }),
      button("Previous", () => turn(-1), { isOff: pageNumber() === 1 }),
      button("Next", () => turn(1), { isOff: isCurrent && !page?.next }));
    return [
      stepTabs("state", names, step.name),
      searchForm(step.state, hasWindows),
      hasWindows && !!found?.of.isExact && !!page?.rows.length && plot(page.rows),
      card(TITLES[search.sort], paging,
        error ? failure(error) : page && (isCurrent || page.rows.length > 0) ? h(isCurrent ? "div" : "div.stale", {}, search.sort === "results" ? rows(page.rows, hasWindows) : entries(page.rows)) : note("Loading…"),
        page?.staleness_ms !== undefined && note(`From a standby, at most ${span(page.staleness_ms)} old.`),
        hasWindows && search.isExact && !!page?.next && note("There are later windows. Go to the next page, or give a time to start from."),
        hasWindows && !search.isExact && note("Choose a key to plot its windows.")),
    ];
  },
};

/** @param {string[]} sorts @param {boolean} hasWindows */
function searchForm(sorts, hasWindows) {
  /** @param {Event} event */
  const onchange = (event) => look({ sort: /** @type {HTMLSelectElement} */ (event.target).value, since: "", edition: search.edition + 1 });
  /** @param {FormData} values */
  const submit = (values) => look({ text: String(values.get("text")), isExact: values.get("match") === "key", isBase64: values.has("base64"), since: String(values.get("since") ?? "") });
  return form({ class: "card row", role: "search", key: `${search.step}/${search.edition}` }, submit,
    field("Show", h("select", { onchange }, sorts.map((it) => h("option", { value: it, selected: it === search.sort }, TITLES[it])))),
    field("Match", h("select", { name: "match" },
      h("option", { value: "prefix" }, "Keys that begin with"), h("option", { value: "key", selected: search.isExact }, "Exactly the key"))),
    field("Key", h("input.wide", { name: "text", value: search.text, autocomplete: "off", spellcheck: "false" })),
    h("label.check", {}, h("input", { type: "checkbox", name: "base64", checked: search.isBase64 }), "in base64"),
    hasWindows && field("Windows since (UTC)", h("input", { type: "datetime-local", name: "since", value: search.since })),
    h("button.primary", {}, "Search"));
}

/** @param {Row} row */
const keyLink = ({ key, base64 }) =>
  button(clip(key, 200) || "(empty)", () => look({ text: key, isExact: true, isBase64: Boolean(base64), edition: search.edition + 1 }), { kind: "link" });

/** It has the columns that any of them has. @param {Row[]} all */
function entries(all) {
  const details = DETAILS.filter(([, name]) => all.some((row) => row[name] !== undefined));
  const [hasTimes, hasValues] = [search.sort !== "cells", search.sort !== "timers"];
  /** @param {Row} row */
  const cells = (row) => [
    keyLink(row),
    ...details.map(([, name]) => clip(String(row[name] ?? ""), 200)),
    ...(hasTimes ? [time(row.timestamp ?? 0)] : []),
    ...(hasValues ? [code(json(row.value))] : []),
  ];
  const titles = ["Key", ...details.map(([title]) => title), ...(hasTimes ? ["Time (UTC)"] : []), ...(hasValues ? ["Value"] : [])];
  return table(titles, all.map(cells), "Nothing that has been committed matches.");
}

/** @param {Row[]} all @param {boolean} hasWindows */
function rows(all, hasWindows) {
  /** @param {Row} row */
  const cells = ({ key, base64, value, window }) => [
    keyLink({ key, base64, value }),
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
