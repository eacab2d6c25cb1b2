// The pipeline as a graph from left to right, with each part's rate and lag.

import { h } from "../dom.js";
import { clip, compact } from "../format.js";
import { lag, partsBehind, rate } from "../trends.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [196, 96, 44, 18];

/** Each part stands just before the first that it feeds, and level with what feeds it. @param {Part[]} parts */
function lay(parts) {
  /** @type {number[]} */
  const columns = [];
  parts.forEach((part) => columns.push(Math.max(-1, ...part.inputs.map((input) => columns[input])) + 1));
  for (let index = parts.length - 1; index >= 0; index--) {
    const fed = columns.filter((_, other) => parts[other].inputs.includes(index));
    if (fed.length > 0) columns[index] = Math.min(...fed) - 1;
  }
  const rows = parts.map(() => 0);
  for (let column = 0; column <= Math.max(...columns); column++) {
    /** @param {number} index */
    const wanted = (index) => parts[index].inputs.reduce((row, input, _, all) => row + rows[input] / all.length, 0);
    const own = [...parts.keys()].filter((index) => columns[index] === column).sort((a, b) => wanted(a) - wanted(b));
    own.reduce((above, index) => (rows[index] = Math.max(wanted(index), above + 1)), -1);
  }
  return parts.map((_, index) => ({ x: 2 + columns[index] * (WIDTH + GAP_X), y: 2 + rows[index] * (HEIGHT + GAP_Y) }));
}

/** @param {Job} job */
export function graph(job) {
  const { parts } = job.topology;
  const places = lay(parts);
  const [width, height] = [Math.max(...places.map((it) => it.x)) + WIDTH + 2, Math.max(...places.map((it) => it.y)) + HEIGHT + 2];
  const edges = parts.flatMap((part, index) => part.inputs.map((input) => {
    const [x1, y1, x2, y2] = [places[input].x + WIDTH, places[input].y + HEIGHT / 2, places[index].x, places[index].y + HEIGHT / 2];
    const isFlowing = rate(job.samples, (it) => it.parts[index].records);
    return h(isFlowing ? "path.edge.flowing" : "path.edge", { d: `M${x1} ${y1}C${x1 + GAP_X / 2} ${y1} ${x2 - GAP_X / 2 - 8} ${y2} ${x2 - 8} ${y2}h8m-6 -4l6 4l-6 4` });
  }));
  const behind = partsBehind(job);
  const nodes = places.map(({ x, y }, index) => h("g", { transform: `translate(${x} ${y})` }, node(job, index, behind[index])));
  return h("div.scroll", {}, h("svg.graph", { viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": "Topology", "data-wide": width > 1500 }, h("g", {}, edges), h("g", {}, nodes)));
}

/** @param {Job} job @param {number} index @param {boolean} isBehind */
function node({ topology, status, samples }, index, isBehind) {
  const { kind, name, op, about, window, topics } = topology.parts[index];
  const step = kind === "step" ? status.steps.find((it) => it.name === name) : undefined;
  const isPaused = kind !== "sink" && status.tasks.some((task) => task.error?.step === name);
  const waiting = kind === "sink" ? null : lag(status.tasks, topics);
  const detail = step ? `${step.logic} · v${step.version}` : `topic ${topics[0]}`;
  const what = window ? `${op}, ${window}` : about;
  const page = isPaused ? "problems" : !step ? "hosts" : topology.parts[index].state.length > 0 ? `state/${name}` : `versions/${name}`;
  return h(`a.node.${kind}${isPaused ? ".paused" : ""}`, { href: `#${page}` },
    h("title", {}, `${name}: ${what}; ${detail}`),
    h("rect", { width: WIDTH, height: HEIGHT, rx: 10 }),
    h("text.name", { x: 14, y: 24 }, clip(name, 20)),
    h("text.detail", { x: 14, y: 42 }, clip(what, 25)),
    h("text.detail", { x: 14, y: 58 }, clip(detail, 25)),
    h("text.rate", { x: 14, y: 83 }, `${compact(rate(samples, (it) => it.parts[index].records))}/s`),
    h("text.lag", { x: WIDTH - 14, y: 83, "text-anchor": "end" }, isPaused ? "paused" : isBehind && step ? "catching up" : waiting === null ? "" : `lag ${compact(waiting)}`));
}
