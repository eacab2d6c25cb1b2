/** The types and imports of the WIT. */

export interface Column {
  data: Uint8Array;
  ends: Uint8Array;
  kinds: Uint8Array;
}

export interface Batch {
  keys: Column;
  values: Column;
  headers: Column;
  times: Uint8Array;
  windows: Uint8Array;
  inputs: Uint8Array;
  /** In a packed call: the declared fields' kinds, places and numbers. */
  fields?: [Uint8Array, Uint8Array, Uint8Array];
}

interface Imports {
  log: { write(level: string, message: string): void };
  state: {
    get(cell: string, key: Uint8Array): Uint8Array | undefined;
    put(cell: string, key: Uint8Array, value: Uint8Array): void;
    delete(cell: string, key: Uint8Array): void;
    scan(cell: string, start: Uint8Array, end: Uint8Array | undefined, limit: number): [Column, Column];
  };
  tables: {
    get(table: string, key: Uint8Array): Column;
    scan: Imports["state"]["scan"];
  };
  grouping: { inputKeys(): Column };
  timers: Record<"set" | "cancel", (domain: string, at: bigint, key: Uint8Array) => void>;
}

/** The entry module fills it in with those that the op may use. */
export const imports: Partial<Imports> = {};

export function host<Name extends keyof Imports>(name: Name): Imports[Name] {
  const found = imports[name];
  if (!found) throw new Error(`\`${name}\` is not available to this op, nor outside \`wasmill\``);
  return found;
}
