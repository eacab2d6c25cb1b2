// @ts-check
// Bundles a plugin with the SDK, and appends where each line of the bundle came from.
// Arguments: the path of jco, the entry module, and the file to write. It runs in the plugin's folder.

import { realpathSync, writeFileSync } from "node:fs";
import { SourceMap, createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath, pathToFileURL } from "node:url";

const [jco, entry, file] = process.argv.slice(2);
const sdk = dirname(fileURLToPath(import.meta.url));

// jco's own bundling keeps no source map, so this borrows its bundler.
/** @type {typeof import("rolldown")} */
const { rolldown } = await import(pathToFileURL(createRequire(realpathSync(jco)).resolve("rolldown")).href);

/**
 * @param {SourceMap} map
 * @param {string} code
 * @param {number} line
 * @returns {string | 0}
 */
function placeOf(map, code, line) {
  const found = map.findEntry(line, code.length);
  if (!("originalSource" in found) || found.generatedLine !== line) return 0;
  const source = relative(".", resolve(dirname(file), found.originalSource));
  return source.startsWith(".wasmill") ? 0 : `${source}:${found.originalLine + 1}`;
}

try {
  const build = await rolldown({
    input: resolve(entry),
    external: /^wasmill:/,
    platform: "neutral",
    tsconfig: false,
    resolve: { alias: { wasmill: join(sdk, "src/index.ts") }, mainFields: ["module", "main"] },
    onLog: (level, log, otherwise) => otherwise(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log),
  });
  const [{ code, map }] = (await build.generate({ file, format: "esm", sourcemap: "hidden", codeSplitting: false })).output;
  const parsed = new SourceMap(JSON.parse(String(map)));
  const places = code.split("\n").map((text, line) => placeOf(parsed, text, line));
  writeFileSync(file, `${code}\nglobalThis.wasmillPlaces = ${JSON.stringify(places)};\n`);
} catch (error) {
  process.stderr.write(`${error instanceof Error ? error.message : error}\n`);
  process.exitCode = 1;
}
