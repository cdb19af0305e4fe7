// A cache file has its key and then each row as a line of JSON, so that reading thousands of rows is not one blocking call.

import { dirname } from "node:path";
import { ensurePrivateDirectory } from "../system/directories.ts";
import { isUnwritable } from "../system/disk.ts";
import { mapInSlices, runInSlice, yieldIfDue } from "../system/event-loop.ts";
import { replaceFile } from "../system/files.ts";
import { LineReader } from "../system/lines.ts";

/** Returns no rows if the file is missing, is not valid JSON, or was written with another `key`. */
export async function readCacheFile(path: string, key: string): Promise<unknown[]> {
  try {
    const [storedKey, ...rows] = await mapInSlices(new LineReader(path).read(), (line): unknown => JSON.parse(line));
    return storedKey === key ? rows : [];
  } catch (error) {
    if (error instanceof SyntaxError) return [];
    throw error;
  }
}

/** Does nothing if the disk is full or read-only. */
export async function writeCacheFile(path: string, key: string, rows: unknown[]): Promise<void> {
  const lines = await mapInSlices([key, ...rows], (value) => `${JSON.stringify(value)}\n`);
  const bytes = await runInSlice(() => Buffer.from(lines.join("")));
  try {
    ensurePrivateDirectory(dirname(path));
    await runInSlice(() => replaceFile(path, bytes));
    await yieldIfDue();
  } catch (error) {
    if (!isUnwritable(error)) throw error;
  }
}
