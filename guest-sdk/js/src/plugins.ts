/** The four kinds of plugin. */

import type { Event } from "./event.ts";
import type { Output } from "./output.ts";
import type { Timer, Timers } from "./timers.ts";

/**
 * How values go between an earlier state version and this one. `up` lets the plugin be deployed over
 * such state, and `down` lets it be rolled back. Values that no migration is `of` stay as they are,
 * and one with neither function says that all can.
 */
export interface Migration {
  version: number;
  /** A `StateMap` or `StateCell`. Without one, it is for accumulators. */
  of?: { name: string };
  up?(stored: never): unknown;
  down?(stored: never): unknown;
}

export interface Reading {
  /** Up to 32 pointers that it reads with `field` or `number`, for the host to find. */
  declaredFields?: string[];
}

export interface Stateful extends Reading {
  /** Names the layout of stored values. Raise it when they change their form. By default 1. */
  stateVersion?: number;
  migrations?: Migration[];
}

/** Turns each record into any number of records. */
export interface Transform<Value = unknown> extends Reading {
  /** Handles one record. To drop it, emit nothing. */
  apply(event: Event<Value>, out: Output): void;
}

/** Folds the records of each key into an accumulator, which the host stores as JSON. */
export interface Aggregate<Acc = unknown, Value = unknown> extends Stateful {
  /** Whether any order of folds and merges gives the same result. It then needs `merge`, and has no state. */
  unordered?: boolean;
  /** A new accumulator. */
  empty(): Acc;
  /** Returns the accumulator with one more record in it. */
  fold(acc: Acc, event: Event<Value>): Acc;
  /** What the step emits, and what a query shows. By default the accumulator. */
  result?(acc: Acc): unknown;
  /** Adds in an accumulator that holds later records. Sessions need it. */
  merge?(acc: Acc, later: Acc): Acc;
  /** Takes away a record that was folded in. An aggregate of a table needs it. */
  subtract?(acc: Acc, event: Event<Value>): Acc;
  /** The accumulator as JSON has it: no `Map`, `Set` or `Date`. */
  store?(acc: Acc): unknown;
  /** Undoes `store`. A short `bigint` or `Decimal` comes back as a number. */
  load?(stored: never): Acc;
}

/** Combines the pairs of records that the host has matched. */
export interface Join<Left = unknown, Right = unknown> extends Stateful {
  /** The result's value, or `undefined` to drop the pair. */
  join(left: Event<Left> | null, right: Event<Right> | null): unknown;
}

/** Logic with free use of state and timers. */
export interface Process<Value = unknown> extends Stateful {
  /** Handles one record. */
  process(event: Event<Value>, timers: Timers, out: Output): void;
  /** Handles a timer. What it emits has the timer's key, and its domain's current time. */
  onTimer?(timer: Timer, timers: Timers, out: Output): void;
}

export interface Plugin {
  op: string;
  create(config: never): object;
}

/** Makes a plugin for `op = "transform"`. */
export function transform<Value, Config = object>(create: (config: Config) => Transform<Value>): Plugin {
  return { op: "transform", create };
}

/** Makes a plugin for `op = "aggregate"`. */
export function aggregate<Acc, Value, Config = object>(create: (config: Config) => Aggregate<Acc, Value>): Plugin {
  return { op: "aggregate", create };
}

/** Makes a plugin for `op = "join"`. */
export function join<Left, Right, Config = object>(create: (config: Config) => Join<Left, Right>): Plugin {
  return { op: "join", create };
}

/** Makes a plugin for `op = "process"`. */
export function process<Value, Config = object>(create: (config: Config) => Process<Value>): Plugin {
  return { op: "process", create };
}
