// The pieces that pages are made of.

import { messageOf } from "./api.js";
import { h, patch, redraw } from "./dom.js";
import { plural } from "./format.js";

const ROWS_MAX = 500;

/** @param {string} title @param {Child} aside @param {(Child | Child[])[]} content */
export const card = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", {}, h("h2", {}, title), h("div.aside", {}, aside)), ...content);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/** @param {string} text */
export const code = (text) => h(text.length <= 32 ? "code.short" : "code", {}, text);

/** @param {(Child | Child[])[]} content */
export const note = (...content) => h("p.note", {}, ...content);

/** @param {string} message */
export const failure = (message) => h("p.failure", { role: "alert" }, message);

/** @param {string} label @param {number} share */
export const progress = (label, share) => h("progress", { "aria-label": label, value: share.toFixed(3) });

/** @param {string} label @param {View} control */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** @param {[string, Child][]} pairs */
export const facts = (pairs) => h("dl.facts", {}, pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** A title that begins with # is a column of numbers.
 * @param {string[]} titles @param {Child[][]} rows @param {string} ifEmpty */
export function table(titles, rows, ifEmpty) {
  if (rows.length === 0) return h("p.empty", {}, ifEmpty);
  /** @param {string} tag @param {number} column */
  const aligned = (tag, column) => (titles[column].startsWith("#") ? `${tag}.number` : tag);
  const head = titles.map((title, column) => h(aligned("th", column), { scope: "col" }, title.replace("#", "")));
  // At a phone's width, each row stands by itself with the titles beside its cells.
  const body = rows.slice(0, ROWS_MAX).map((cells) =>
    h("tr", {}, cells.map((cell, column) => h(aligned("td", column), { "data-title": titles[column].replace("#", "") }, h("span", {}, cell)))));
  return h("div.scroll", {},
    h("table", { "data-wide": titles.length > 3 }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
    rows.length > ROWS_MAX && note(`And ${plural(rows.length - ROWS_MAX, "more row")}.`));
}

/** One that is off can still be focused, so that pressing it does not lose the keyboard's place.
 * @param {string} label @param {() => unknown} act @param {{kind?: string, isOff?: boolean}} options */
export const button = (label, act, { kind = "plain", isOff = false } = {}) =>
  h(`button.${kind}`, { type: "button", "aria-disabled": isOff, onclick: () => isOff || act() }, label);

let mayChange = true;

/** @param {boolean} isAllowed Whether the token has the right to deploy. */
export function allowChanges(isAllowed) {
  mayChange = isAllowed;
}

/** A button that changes the job. @type {typeof button} */
export const action = (label, act, options = {}) => button(label, act, { ...options, isOff: options.isOff || !mayChange });

/** The controls of a form that changes the job. @param {string} layout @param {(Child | Child[])[]} content */
export const controls = (layout, ...content) => h(`fieldset.${layout}`, { disabled: !mayChange }, ...content);

/** @param {Props} props @param {(values: FormData) => unknown} submit @param {(Child | Child[])[]} content */
export function form(props, submit, ...content) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit(new FormData(/** @type {HTMLFormElement} */ (event.target)));
  };
  return h("form", { ...props, onsubmit }, ...content);
}

/** @param {string} page @param {string[]} steps @param {string} current */
export const stepTabs = (page, steps, current) =>
  h("nav.tabs", { "aria-label": "Steps" }, steps.map((step) => h("a", { href: `#${page}/${step}`, "aria-current": step === current }, step)));

/** @typedef {{tone: Tone, text: string}} News */

/** @type {News | null} */
let outcome = null;

export const toast = () =>
  h("div.toasts", { role: "status" }, outcome && h(`div.toast.${outcome.tone}`, {},
    h("span", {}, outcome.text), outcome.tone !== "busy" && button("Dismiss", () => tell(null))));

/** @param {News | null} news */
export function tell(news) {
  if (outcome?.tone !== "busy") outcome = news;
  redraw();
}

/** Makes one change at a time, and tells how it went. @param {string} doing @param {() => Promise<string>} change */
export async function attempt(doing, change) {
  if (outcome?.tone === "busy") {
    outcome.text = "Another change is still under way, so that one was not made.";
    return redraw();
  }
  tell({ tone: "busy", text: doing });
  outcome = await change().then((text) => ({ tone: "good", text }), (error) => ({ tone: "bad", text: messageOf(error) }));
  redraw();
  redraw(true);
}

/** @param {string} question @param {string} consequence @param {string} verb @param {Child} [subject] What it is about, in full.
 * @returns {Promise<boolean>} */
export async function confirmed(question, consequence, verb, subject) {
  if (document.querySelector("dialog")) return false;
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = question;
  patch(dialog, [
    h("h2", {}, question),
    h("p", {}, consequence),
    subject,
    h("div.row.end", {}, button("Cancel", () => dialog.close()), button(verb, () => dialog.close("yes"), { kind: "primary" })),
  ]);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
