/** The WIT's exports, on top of the author's plugin. */

import { fromJson, fromStored, toBytes, toJson } from "./bytes.ts";
import { BYTES, JSON_KIND, Lists, NOTHING, NULL, Reader, Writer, longs, words } from "./columns.ts";
import { Decimal } from "./decimal.ts";
import { Event, Rows } from "./event.ts";
import type { Batch, Column } from "./host.ts";
import { Emitted, Output } from "./output.ts";
import type { Aggregate, Join, Migration, Plugin, Process, Transform } from "./plugins.ts";
import { type Domain, Timers } from "./timers.ts";

const [EMPTY, COPY, MERGE, FOLD, SUBTRACT, RESULT, KEEP, MOVE] = [0, 1, 2, 3, 4, 5, 6, 7];
const ABSENT = 0xffffffff;
const PLACES_MAX = 8;

interface Setup {
  config: string;
  inputs: string[];
  outputs: string[];
}

/** For each line of the bundle, its place in the author's source. The build appends it. */
declare const wasmillPlaces: (string | 0)[];

let logic: Transform & Aggregate & Join & Process;
let setup: Setup & { op: string; declared: string[] };
let row: number | undefined;

function describe(error: unknown): string {
  const lines = error instanceof Error ? (error.stack ?? "").matchAll(/:(\d+):\d+\)?$/gm) : [];
  const places = [...lines].map(([, line]) => wasmillPlaces[Number(line) - 1]).filter(Boolean);
  return String(error) + (places.length ? `, at ${places.slice(0, PLACES_MAX).join(", from ")}` : "");
}

/** The bindings take what is thrown for the error of a `result`. */
function failing<Arguments extends unknown[], Reply>(call: (...all: Arguments) => Reply): (...all: Arguments) => Reply {
  return (...all) => {
    row = undefined;
    try {
      return call(...all);
    } catch (error) {
      throw { row, message: describe(error) };
    }
  };
}

/** A record would be lost while a promise or a generator waits. */
function atOnce(returned: unknown): void {
  if (returned instanceof Promise || (returned instanceof Object && "next" in returned)) {
    throw new TypeError("a plugin's functions cannot be async or yield; they emit through `out`");
  }
}

function versions(way: "up" | "down"): number[] {
  const all = logic.migrations ?? [];
  const isBare = (it: Migration): boolean => !it.up && !it.down;
  const named = [...new Set(all.filter((it) => it[way] || isBare(it)).map((it) => it.version))];
  const oneWay = all.find((it) => named.includes(it.version) && !isBare(it) && !converter(it.version, it.of?.name, way));
  if (oneWay) throw new Error(`a migration for state version ${oneWay.version} lacks \`${way}\``);
  return named;
}

function converter(version: number, cell: string | undefined, way: "up" | "down"): Migration["up"] {
  return logic.migrations?.find((it) => it.version === version && it.of?.name === cell && it[way])?.[way];
}

export function lifecycleOf(plugin: Plugin | undefined, op: string): object {
  if (plugin?.op !== op) throw new Error(`the module must end in \`export default ${op}(…)\``);
  return {
    init(given: Setup): object {
      try {
        logic = plugin.create(fromJson(toBytes(given.config)) as never) as typeof logic;
        if (!Array.isArray(logic.declaredFields ?? [])) throw new TypeError("`declaredFields` must be a list of pointers");
        if (op !== "aggregate" && logic.migrations?.some((it) => !it.of && (it.up ?? it.down))) {
          throw new Error("a migration converts accumulators, which only an aggregate has; give it `of`");
        }
        setup = { ...given, op, declared: (logic.declaredFields ?? []).map(String) };
        const has = {
          merge: "merge" in logic,
          subtract: "subtract" in logic,
          unordered: op === "aggregate" && logic.unordered,
          packed: setup.declared.length,
        };
        return {
          stateVersion: logic.stateVersion ?? 1,
          abilities: Object.entries(has).flatMap(([name, isAble]) => (isAble ? [name] : [])),
          migratesFrom: new Uint32Array(versions("up")),
          migratesTo: new Uint32Array(versions("down")),
        };
      } catch (error) {
        throw describe(error);
      }
    },
  };
}

export const transform = {
  run: failing((batch: Batch): object => {
    const rows = new Rows(batch, setup);
    const emitted = new Emitted(rows, setup.outputs);
    const out = new Output(emitted);
    for (row = 0; row < rows.times.length; row++) {
      emitted.origin = row;
      atOnce(logic.apply(new Event(rows, row), out));
    }
    return emitted.finish();
  }),
};

function load(stored: Uint8Array | null): unknown {
  if (!stored) return logic.empty();
  return logic.load ? logic.load(fromStored(stored) as never) : fromStored(stored);
}

function store(acc: unknown): Uint8Array {
  return toJson(logic.store ? logic.store(acc) : acc);
}

/** An unordered accumulator may go into several windows, and `merge` may keep or change it. */
function lent(later: unknown): unknown {
  const isMutable = typeof later === "object" && !(later instanceof Decimal);
  return logic.unordered && isMutable ? load(store(later)) : later;
}

function returned(acc: unknown): unknown {
  if (acc === undefined) throw new TypeError("`fold`, `merge` and `subtract` must return the accumulator");
  return acc;
}

export const aggregate = {
  run: failing((batch: Batch, slots: { accumulators: Column }, list: Uint8Array): { results: Column; kept: Column } => {
    const [rows, stored, plan] = [new Rows(batch, setup), new Reader(slots.accumulators), words(list)];
    const accs = Array.from(stored.kinds, (_, slot) => load(stored.get(slot)));
    const [results, kept] = [new Writer(), new Writer()];
    for (let step = 0; step < plan.length; step += 3) {
      const slot = plan[step + 1];
      const argument = plan[step + 2];
      switch (plan[step]) {
        case FOLD:
          accs[slot] = returned(logic.fold(accs[slot], new Event(rows, (row = argument))));
          break;
        case SUBTRACT:
          accs[slot] = returned(logic.subtract?.(accs[slot], new Event(rows, (row = argument))));
          break;
        case RESULT:
          results.add(JSON_KIND, toJson(logic.result ? logic.result(accs[slot]) : accs[slot]));
          break;
        case KEEP:
          row = undefined;
          kept.add(BYTES, store(accs[slot]));
          break;
        case EMPTY:
          accs[slot] = logic.empty();
          break;
        case COPY:
          accs[slot] = load(store(accs[argument]));
          break;
        case MOVE:
          accs[slot] = accs[argument];
          break;
        case MERGE:
          accs[slot] = returned(logic.merge?.(accs[slot], lent(accs[argument])));
          break;
        default:
          throw new Error(`unknown plan operation ${plan[step]}`);
      }
    }
    return { results: results.finish(), kept: kept.finish() };
  }),
};

export const join = {
  run: failing((left: Batch, right: Batch, list: Uint8Array): Column => {
    const sides = [left, right].map((batch) => new Rows(batch, setup));
    const [pairs, results] = [words(list), new Writer()];
    const event = (word: number): Event | null => (pairs[word] === ABSENT ? null : new Event(sides[word % 2], pairs[word]));
    for (row = 0; row * 2 < pairs.length; row++) {
      const value = logic.join(event(row * 2), event(row * 2 + 1));
      if (value === undefined) results.add(NULL);
      else results.add(JSON_KIND, toJson(value));
    }
    return results.finish();
  }),
};

export const process = {
  run: failing((batch: Batch, list: Uint8Array, wall: bigint): { emitted: object; taken: number } => {
    const [rows, times] = [new Rows(batch, setup), longs(list)];
    const clocks = { event: 0, wall: Number(wall), earliestSet: Infinity };
    const emitted = new Emitted(rows, setup.outputs);
    const [timers, out] = [new Timers(clocks), new Output(emitted)];
    for (row = 0; row < times.length && times[row] < Math.max(clocks.earliestSet, 0); row++) {
      clocks.event = Number(times[row]);
      emitted.origin = row;
      atOnce(logic.process(new Event(rows, row), timers, out));
    }
    return { emitted: emitted.finish(), taken: row };
  }),

  fire: failing((batch: Batch, domain: Domain, at: bigint, list: Uint8Array, wall: bigint): object => {
    const rows = new Rows(batch, setup);
    const timers = new Timers({ event: Number(longs(list)[0]), wall: Number(wall), earliestSet: Infinity });
    const emitted = new Emitted(rows, setup.outputs);
    row = 0;
    atOnce(logic.onTimer?.({ key: rows.keys.get(0) ?? NOTHING, at: Number(at), domain }, timers, new Output(emitted)));
    return emitted.finish();
  }),
};

function answer(lists: Lists): unknown {
  const batch = lists.batch();
  if (setup.op === "transform") return transform.run(batch);
  if (setup.op === "join") return join.run(batch, lists.batch(), lists.take());
  if (setup.op === "process") {
    const { emitted, taken } = process.run(batch, lists.take(), longs(lists.take())[0]);
    return [emitted, taken];
  }
  const slots = { keys: lists.column(), windows: lists.take(), accumulators: lists.column() };
  const { results, kept } = aggregate.run(batch, slots, lists.take());
  return [results, kept];
}

export const packed = {
  fields: (): string[] => setup.declared,
  run: (lists: Uint8Array): object => ({ tag: setup.op, val: answer(new Lists(lists)) }),
};

export const migrate = {
  run: failing((stale: { cell?: string; values: Column }, source: number, target: number): Column => {
    const isUp = target === (logic.stateVersion ?? 1);
    const convert = converter(isUp ? source : target, stale.cell ?? undefined, isUp ? "up" : "down");
    if (!convert) return stale.values;
    const [values, migrated] = [new Reader(stale.values), new Writer()];
    values.kinds.forEach((_, index) => {
      migrated.add(JSON_KIND, toJson(convert(fromStored(values.get(index) ?? NOTHING) as never)));
    });
    return migrated.finish();
  }),
};
