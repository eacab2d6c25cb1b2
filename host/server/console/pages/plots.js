import { h } from "../dom.js";
import { compact, time } from "../format.js";

/** @param {number[]} series */
export function sparkline(series) {
  const top = Math.max(...series, 1e-9);
  const points = series.map((value, index) => `${((index * 100) / Math.max(series.length - 1, 1)).toFixed(1)} ${(29 - (26 * value) / top).toFixed(1)}`);
  const line = points.length > 1 ? `M${points.join("L")}` : "M0 29H100";
  return h("svg.spark", { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": true },
    h("path.area", { d: `${line}V30H0Z` }), h("path.line", { d: line }));
}

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [960, 250, 56, 10, 26];

/** A bar for each window. Where windows overlap, each bar ends at the next one's start.
 * @param {string} label @param {{start: number, end: number, value: number}[]} windows In order, and at least one. */
export function windowPlot(label, windows) {
  const ends = windows.map(({ end }, index) => Math.min(end, windows[index + 1]?.start ?? end));
  const [first, last] = [windows[0].start, Math.max(...ends)];
  const values = windows.map((it) => it.value);
  const step = roundStep((Math.max(0, ...values) - Math.min(0, ...values)) / 4 || 1);
  const [low, high] = [Math.floor(Math.min(0, ...values) / step), Math.max(1, Math.ceil(Math.max(...values) / step))];
  /** @param {number} at */
  const x = (at) => LEFT + ((at - first) / (last - first || 1)) * (WIDTH - LEFT - 4);
  /** @param {number} value */
  const y = (value) => TOP + ((high - value / step) / (high - low)) * (HEIGHT - TOP - BOTTOM);
  const lines = Array.from({ length: high - low + 1 }, (_, index) => (low + index) * step).map((value) =>
    h("g", {}, h("path.grid", { d: `M${LEFT} ${y(value)}H${WIDTH}` }), h("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, compact(value))));
  const bars = windows.map(({ start, end, value }, index) =>
    h("rect.bar", { x: x(start), y: Math.min(y(value), y(0)), width: Math.max(2, x(ends[index]) - x(start) - 2), height: Math.max(1, Math.abs(y(value) - y(0))), rx: 2 },
      h("title", {}, `${time(start)} to ${time(end)}: ${value}`)));
  return h("div.scroll", { tabindex: 0 }, h("svg.plot", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    h("g", {}, lines), h("g", {}, bars),
    h("text", { x: LEFT, y: HEIGHT - 6 }, time(first)), h("text", { x: WIDTH, y: HEIGHT - 6, "text-anchor": "end" }, `${time(last)} UTC`)));
}

/** The next of 1, 2, 5, 10, 20… @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
