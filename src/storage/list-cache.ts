import { join } from "node:path";
import * as v from "valibot";
import type { ChangeSource } from "../git/lane-change.ts";
import { filterInSlices } from "../system/event-loop.ts";
import { readCacheFile, writeCacheFile } from "./cache-file.ts";
import type { Lane } from "./lane-view.ts";

/** An ended lane as `list` last read it. It is valid while the lane's journal has the same `journalVersion`. */
export interface ListRow {
  journalVersion: string;
  lane: ChangeSource;
  view: Lane;
}

// Only this build reads the rows, so the schema checks the fields that `list` itself uses, and not all of them.
const rowSchema = v.object({
  journalVersion: v.string(),
  lane: v.object({ name: v.string(), gitCommonDirectory: v.string(), checkout: v.string(), base: v.string() }),
  view: v.object({ state: v.string(), createdAt: v.string(), removedAt: v.nullable(v.string()) }),
});

/** Returns the valid rows that this build has cached, by lane name. */
export async function readListCache(stateDirectory: string): Promise<Map<string, ListRow>> {
  const rows = await readCacheFile(getCachePath(stateDirectory), getCacheKey(stateDirectory));
  const validRows = (await filterInSlices(rows, (row) => v.is(rowSchema, row))) as ListRow[];
  return new Map(validRows.map((row) => [row.lane.name, row]));
}

export function writeListCache(stateDirectory: string, rows: ListRow[]): Promise<void> {
  return writeCacheFile(getCachePath(stateDirectory), getCacheKey(stateDirectory), rows);
}

function getCachePath(stateDirectory: string): string {
  return join(stateDirectory, "list-cache.jsonl");
}

/** The bundler puts a content hash in this file's name, so a new field of `Lane` invalidates the cache. */
function getCacheKey(stateDirectory: string): string {
  return `${import.meta.filename} ${stateDirectory}`;
}
