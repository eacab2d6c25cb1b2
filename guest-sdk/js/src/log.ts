/** Writes to the host's log, under the step's name. */

import { host } from "./host.ts";

function writer(level: string): (message: unknown) => void {
  return (message) => host("log").write(level, String(message));
}

/** Detail, shown only with `--verbose`. */
export const debug = writer("debug");
/** Something worth knowing. */
export const info = writer("info");
/** Something that may be wrong. */
export const warn = writer("warn");
/** Something that is wrong, though the record goes on. */
export const error = writer("error");
