import { type BigIntStats, lstatSync } from "node:fs";
import { readFile, readlink } from "node:fs/promises";
import { join } from "node:path";
import { Baseline } from "../checkpoints/baseline.ts";
import { SYMLINK_MODE } from "../checkpoints/file-stat.ts";
import { scanWorktree, type WorktreeScan } from "../checkpoints/scan.ts";
import { type Snapshot, toGitMode } from "../checkpoints/snapshot.ts";
import { computeBlobId } from "../checkpoints/store.ts";
import { ignoreNotFound } from "../core/errors.ts";
import { MB } from "../core/units.ts";
import { getLaneGit } from "../git/lane-git.ts";
import { updateManagedBlock } from "../git/private-directory.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { decodeBytePath, isUnder, resolveBytePath } from "../system/byte-path.ts";
import { readScratchJson, replaceFile } from "../system/files.ts";
import { getCheckpointSource } from "./checkpoint-source.ts";

/** Maps each path that `setup` changed, and that git does not ignore, to its fingerprint at the end of `setup`. */
export type SetupFiles = ReadonlyMap<string, string>;

const DELETED = "deleted";
const MAX_HASHED_BYTES = 100 * MB;

/** Git tests each path against every pattern, so a longer list would slow down the agent's `git status`. */
const MAX_EXCLUDE_PATTERNS = 1000;

/** Runs `setup`, and records the files that it changed, so that the result omits those that stay as it left them. */
export async function trackSetupFiles<T>(reader: LaneReader, runSetup: () => Promise<T>): Promise<T> {
  const { lane, paths } = reader;
  const scanFiles = async (): Promise<WorktreeScan> => {
    using baseline = new Baseline(paths, lane);
    return await scanWorktree(getCheckpointSource(reader), baseline);
  };
  const excludePath = join(getLaneGit(reader).gitDir, "info/exclude");
  updateManagedBlock(excludePath, "setup", "");
  const before = await scanFiles();
  // Changes that precede this run are the agent's or the user's, unless an earlier run of `setup` made them.
  const earlierChanges = new Set([...before.touched.keys(), ...before.deleted]);
  const earlierFiles = readSetupFiles(reader);
  for (const path of earlierFiles.keys())
    if (await isUnchangedSetupFile(lane.worktree, earlierFiles, path)) earlierChanges.delete(path);

  const result = await runSetup();
  const after = await scanFiles();
  const setupFiles = new Map<string, string>();
  for (const path of [...after.touched.keys(), ...after.deleted]) {
    if (earlierChanges.has(path) || isUnder(path, after.ignored)) continue;
    const fingerprint = await readFingerprint(lane.worktree, path);
    if (fingerprint !== null) setupFiles.set(path, fingerprint);
  }
  replaceFile(getRecordPath(reader), JSON.stringify([...setupFiles]));
  // The patterns keep the files out of the agent's own `git add -A`.
  const patterns = [...setupFiles.keys()].filter((path) => !/[\r\n]/.test(path)).slice(0, MAX_EXCLUDE_PATTERNS);
  const lines = patterns.map((path) => `/${decodeBytePath(path).replace(/[\\*?[ ]/g, "\\$&")}\n`);
  updateManagedBlock(excludePath, "setup", lines.join(""));
  return result;
}

export function readSetupFiles(reader: LaneReader): SetupFiles {
  return new Map(readScratchJson<[string, string][]>(getRecordPath(reader)));
}

export async function isUnchangedSetupFile(worktree: string, setupFiles: SetupFiles, path: string): Promise<boolean> {
  return setupFiles.has(path) && setupFiles.get(path) === (await readFingerprint(worktree, path));
}

/** Lists the files of `snapshot` that are as `setup` left them. */
export function listUnchangedSetupFiles(reader: LaneReader, snapshot: Snapshot): string[] {
  return [...readSetupFiles(reader)].flatMap(([path, fingerprint]) => {
    const file = snapshot.files.get(path);
    return file && fingerprint === `${toGitMode(file.mode)} ${file.oid}` ? path : [];
  });
}

/** Returns the mode and the blob id of a file's raw content, or null if it cannot be read. */
async function readFingerprint(worktree: string, path: string): Promise<string | null> {
  const absolutePath = resolveBytePath(worktree, path);
  try {
    const stat: BigIntStats | null = ignoreNotFound(() => lstatSync(absolutePath, { bigint: true }));
    if (stat === null) return DELETED;
    if (stat.isSymbolicLink()) return `${SYMLINK_MODE} ${await computeBlobId(await readlink(absolutePath, "buffer"))}`;
    if (!stat.isFile() || stat.size > MAX_HASHED_BYTES) return null;
    return `${toGitMode(Number(stat.mode))} ${await computeBlobId(await readFile(absolutePath))}`;
  } catch {
    return null;
  }
}

function getRecordPath({ paths }: LaneReader): string {
  return join(paths.directory, "setup-files.json");
}
