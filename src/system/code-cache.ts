// Caches the bytecode of the functions that a process has called. `module.enableCompileCache` stores only the top-level
// code of each file, so every process would compile those functions again.
import { mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { cachedDataVersionTag } from "node:v8";
import { Script } from "node:vm";
import { DAY, SECOND } from "../core/units.ts";
import { listDirectory, replaceFile } from "./files.ts";

const CACHE_EXTENSION = ".bytecode";
const MAX_AGE_MS = 30 * DAY;
/** V8 discards the bytecode of functions that have not run for a while, so a long process saves it early. */
const SAVE_DELAY_MS = 5 * SECOND;

/**
 * Loads the rest of the bundle with the bytecode that `directory` has for `profile`, a kind of process. Returns a
 * function that saves the bytecode of the files that had none. Call it only after a run that is typical of `profile`.
 */
export function enableCodeCache(directory: string, profile: string): () => void {
  const uncachedScripts = new Map<string, Script>();
  const suffix = `-${profile}-${process.version}-${cachedDataVersionTag()}${CACHE_EXTENSION}`;
  const { extensions } = createRequire(import.meta.filename);
  const loadUncached = extensions[".js"];
  extensions[".js"] = (module, filename) => {
    // V8 compares only the length of the source, so this relies on the content hash in the names of the bundle's files.
    if (dirname(filename) !== import.meta.dirname) return loadUncached(module, filename);
    const cachePath = join(directory, basename(filename) + suffix);
    const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(filename, "utf8")}\n})`;
    const script = new Script(source, { filename, cachedData: ignoreErrors(() => readFileSync(cachePath)) });
    if (script.cachedDataRejected !== false) uncachedScripts.set(cachePath, script);
    script.runInThisContext()(module.exports, module.require.bind(module), module, filename, import.meta.dirname);
  };

  const saveCache = (): void => {
    if (uncachedScripts.size > 0) ignoreErrors(() => writeCacheFiles(directory, uncachedScripts));
    uncachedScripts.clear();
  };
  setTimeout(saveCache, SAVE_DELAY_MS).unref();
  return saveCache;
}

function writeCacheFiles(directory: string, scriptsByCachePath: Map<string, Script>): void {
  // Without `recursive`, a state directory that was deleted meanwhile is not created again.
  ignoreErrors(() => mkdirSync(directory, 0o700));
  // V8 verifies no checksum, so a file must never be partly written.
  for (const [path, script] of scriptsByCachePath) replaceFile(path, script.createCachedData(), { flush: true });
  // Files are missing after an update of squads or Node.js, which also makes the earlier ones obsolete.
  for (const name of listDirectory(directory).filter((entry) => entry.includes(CACHE_EXTENSION)))
    if (statSync(join(directory, name)).mtimeMs < Date.now() - MAX_AGE_MS) rmSync(join(directory, name));
}

/** No command may fail because of the cache. */
function ignoreErrors<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch {
    return undefined;
  }
}
