// The frame around the pages: what is fetched when, the menu, the token and the theme.

import { Refusal, get, hasToken, messageOf, setToken } from "./api.js";
import { h, patch, redraw } from "./dom.js";
import { span } from "./format.js";
import { isKafkaSilent, reasons } from "./health.js";
import { hosts } from "./pages/hosts.js";
import { lab } from "./pages/lab.js";
import { overview } from "./pages/overview.js";
import { problems } from "./pages/problems.js";
import { state } from "./pages/state.js";
import { versions } from "./pages/versions.js";
import { withSample } from "./trends.js";
import { allowChanges, badge, button, failure, field, form, note, tell, toast } from "./widgets.js";

const POLL_MILLIS = 1000;
const LAB_POLL_MILLIS = 200;
const STALE_MILLIS = 4000;
const THEME = "wasmill-theme";

/** @type {Record<string, Page>} */
const PAGES = { overview, hosts, state, versions, problems, lab };

/** @type {Job | null} */
let job = null;
/** @type {unknown} */
let error = null;
let answeredAt = Date.now();
let isPolling = false;
let isRefreshing = false;
let wantsRefresh = false;

function route() {
  const [name, subject = ""] = location.hash.slice(1).split("/");
  const isKnown = Object.hasOwn(PAGES, name) && (name !== "lab" || job?.topology.lab !== false);
  return { name: isKnown ? name : "overview", subject };
}

async function poll() {
  if (isPolling || (needsToken() && !hasToken())) return;
  isPolling = true;
  try {
    const status = /** @type {Status} */ (await get("status"));
    const same = job?.status.settings === status.settings ? job : null;
    const topology = same?.topology ?? /** @type {Topology} */ (await get("topology"));
    job = { topology, status, samples: withSample(same?.samples ?? [], status), isStale: false, isGone: false };
    allowChanges(topology.may_change);
    [error, answeredAt] = [null, Date.now()];
  } catch (caught) {
    error = caught;
  }
  isPolling = false;
  draw();
  refresh();
}

async function refresh() {
  wantsRefresh = true;
  if (isRefreshing || needsToken()) return;
  isRefreshing = true;
  try {
    while (wantsRefresh) {
      wantsRefresh = false;
      const { name, subject } = route();
      if (job || name === "lab") await PAGES[name].refresh?.(/** @type {Job} */ (job), subject);
      draw();
    }
  } finally {
    isRefreshing = false;
  }
}

const needsToken = () => error instanceof Refusal && error.status === 401;

function signIn() {
  /** @param {FormData} values */
  const submit = (values) => {
    setToken(String(values.get("token")).trim());
    job = null;
    poll();
  };
  return h("main.gate", { key: "gate" }, form({ class: "card" }, submit,
    brand(),
    h("h1", {}, "This host needs a token"),
    field("Token", h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" })),
    hasToken() && failure("The host does not know that token."),
    note("A read token shows everything. A deploy token can also change the job. It is forgotten when this tab closes."),
    h("button.primary", {}, "Sign in")));
}

const brand = () => h("div.brand", {}, h("img", { src: "console/logo.svg", alt: "", width: 26, height: 26 }), "Wasmill");

const isDark = () => (localStorage.getItem(THEME) ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";

function switchTheme() {
  localStorage.setItem(THEME, isDark() ? "light" : "dark");
  draw();
}

function signOut() {
  setToken(null);
  location.reload();
}

/** @param {string} current @param {View} verdict */
function menu(current, verdict) {
  const paused = job?.status.tasks.filter((task) => task.error).length;
  const names = Object.keys(PAGES).filter((name) => name !== "lab" || job?.topology.lab || current === "lab");
  const links = names.map((name) =>
    h("a", { href: `#${name}`, "aria-current": name === current && "page" }, PAGES[name].title, name === "problems" && !!paused && badge("bad", String(paused))));
  return h("aside.menu", {},
    brand(),
    h("div.job", {}, h("strong", {}, job?.status.name ?? "…"), verdict),
    h("nav", { "aria-label": "Pages" }, links),
    h("div.foot", {}, button(isDark() ? "Light theme" : "Dark theme", switchTheme), hasToken() && button("Use another token", signOut)));
}

function frame() {
  const { name, subject } = route();
  const silence = Date.now() - answeredAt;
  const isStale = Boolean(error) || silence > STALE_MILLIS;
  job &&= { ...job, isStale, isGone: error instanceof Refusal && error.status === 0 };
  const worst = job && reasons(job)[0];
  const words = { bad: "Needs attention", warn: "Degraded", busy: "Busy", good: "Healthy", plain: "" };
  const tone = worst?.tone ?? "good";
  const verdict = job && isKafkaSilent(job) ? badge("bad", "No answer from Kafka") : isStale ? badge("bad", "No answer") : job ? badge(tone, words[tone]) : badge("plain", "Loading");
  const why = error ? messageOf(error) : "The host is slow to answer, as when it cannot reach Kafka.";
  document.title = `${job?.status.name ?? "Wasmill"} · ${PAGES[name].title}`;
  return h("div.frame", {},
    button("Skip to the page", () => document.querySelector("main")?.focus(), { kind: "skip" }),
    menu(name, verdict),
    h("main", { tabindex: -1 },
      h("h1", {}, PAGES[name].title),
      job?.topology.may_change === false && ["versions", "problems", "lab"].includes(name) && note("This token may only read, so whatever would change the job is switched off."),
      isStale && name !== "lab" && h("p.failure", {}, h("span", { role: "alert" }, why), job && ` This page shows the job ${span(silence)} ago.`),
      h(isStale && name !== "lab" ? "div.page.stale" : "div.page", { key: name }, job || name === "lab" ? PAGES[name].render(/** @type {Job} */ (job), subject) : [])),
    toast());
}

function draw() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  patch(/** @type {Element} */ (document.getElementById("app")), [needsToken() ? signIn() : frame()]);
}

addEventListener("wasmill-redraw", draw);
addEventListener("wasmill-refresh", () => Promise.all([refresh(), poll()]));
addEventListener("hashchange", () => {
  tell(null);
  redraw(true);
});
setInterval(() => document.hidden || (isPolling ? draw() : poll()), POLL_MILLIS);
setInterval(() => document.hidden || route().name !== "lab" || refresh(), LAB_POLL_MILLIS);
draw();
poll();
