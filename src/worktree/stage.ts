import { accessSync, constants } from "node:fs";
import { Baseline } from "../checkpoints/baseline.ts";
import { listIgnored, type WorktreeScan } from "../checkpoints/scan.ts";
import { type Snapshot, toGitMode } from "../checkpoints/snapshot.ts";
import { isSecretFileName } from "../core/secret-names.ts";
import { HOUR, MB } from "../core/units.ts";
import { encodeGitFields, FSYNC_CONFIG, type GitContext, readGitFields, runGit, runGitOrNull } from "../git/git.ts";
import { getLaneGit } from "../git/lane-git.ts";
import { readSourceRecord } from "../git/private-paths.ts";
import { createTemporaryIndex } from "../git/temporary-index.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { decodeBytePath, isUnder, listParentPaths } from "../system/byte-path.ts";
import { assertFreeDiskSpace } from "../system/disk.ts";
import { filterInSlices, mapInSlices, yieldIfDue } from "../system/event-loop.ts";
import { getCheckpointSource } from "./checkpoint-source.ts";
import { copyIndex } from "./index-copy.ts";
import { isUnchangedSetupFile, readSetupFiles } from "./setup-files.ts";

const MAX_NEW_FILE_BYTES = 20 * MB;

export interface StagedWork {
  /** It exists only in the lane's private repository. */
  tree: string;
  /** Changed paths that `tree` omits and that the user must be told about. */
  heldBack: string[];
  /** Byte paths of untracked files and nested repositories that were deliberately omitted. */
  omittedPaths: string[];
  /** Byte paths of held-back files whose clean filter can run only in the sandbox. */
  unfilteredPaths: string[];
}

export interface StageOptions {
  /** The snapshot that was taken from the scan. It saves git from rereading files that are staged unchanged. */
  snapshot?: Snapshot;
  /** Byte paths whose entries in the agent's index are known to be current. */
  stagedPaths?: ReadonlySet<string>;
}

/**
 * Writes the tree that `git add -A` should produce, without the files that are held back or that `setup` created.
 * It uses a copy of the agent's index, and takes the changed paths from `scan`, because index flags, settings and
 * timestamps can hide a change from git.
 */
export async function stageWork(
  reader: LaneReader,
  scan: WorktreeScan,
  { snapshot, stagedPaths: currentPaths }: StageOptions = {},
): Promise<StagedWork> {
  const { lane, paths } = reader;
  if (scan.ignoreListError !== null) throw new Error(`git cannot list the ignored files: ${scan.ignoreListError}`);
  using gitContext = createTemporaryIndex(getLaneGit(reader), paths.scratch);
  const { findEntry, stagedPaths } = await copyIndex(gitContext, lane.base);
  using baseline = new Baseline(paths, lane);

  const deleted = new Set(scan.deleted);
  // The scan lists ignored files only if there are new ones, and a file that the agent untracked is not new.
  const isUntracked = (path: string): boolean => baseline.has(path) && !deleted.has(path) && !findEntry(path);
  const ignored =
    (await filterInSlices(stagedPaths, isUntracked)).length > 0
      ? await listIgnored(getCheckpointSource(reader), scan.repositories)
      : scan.ignored;
  const staged = new Set(stagedPaths);
  const copied = new Set(lane.copiedPaths);
  const nestedRepositories = new Set(scan.repositories);
  const skipped = new Set([...scan.submodules, ...scan.unreadable]);
  const setupFiles = readSetupFiles(reader);
  const heldBack = new Set(scan.unreadable);
  const omittedPaths = new Set<string>();
  const indexUpdates = new Map<string, string>();
  const pathsToAdd: string[] = [];

  for (const path of new Set([...scan.touched.keys(), ...deleted, ...staged])) {
    await yieldIfDue();
    const entry = findEntry(path);
    const stat = scan.touched.get(path);
    const exists = stat !== undefined || (baseline.has(path) && !deleted.has(path));
    if (isUnder(path, skipped) || (entry?.isSubmodule && !stat) || (entry && currentPaths?.has(path))) continue;
    if (setupFiles.has(path) && !staged.has(path) && (await isUnchangedSetupFile(lane.worktree, setupFiles, path))) {
      if (!entry) omittedPaths.add(path);
    } else if (!exists || copied.has(path)) {
      if (entry && !entry.isOutsideSparseCone) indexUpdates.set(path, `0 ${"0".repeat(lane.base.length)}`);
    } else if (entry) {
      const file = snapshot?.files.get(path);
      if (file && entry.modeAndId === `${toGitMode(file.mode).toString(8)} ${file.oid}`) continue;
      // Recreating the entry clears its flags and its cached stat, so git reads the file.
      if (entry.modeAndId) indexUpdates.set(path, entry.modeAndId);
      pathsToAdd.push(path);
    } else if ((setupFiles.has(path) || !isUnder(path, ignored)) && !/^\.git(\/|$)/.test(path)) {
      const repository = listParentPaths(path).find(
        (parent) => nestedRepositories.has(parent) || findEntry(parent)?.isSubmodule,
      );
      const isUnsafe = !baseline.has(path) && (isSecretFileName(path) || (stat?.size ?? 0) > MAX_NEW_FILE_BYTES);
      if (!repository && !isUnsafe && !RESERVED_NAME.test(path)) pathsToAdd.push(path);
      else {
        heldBack.add(repository ? `${repository}/` : path);
        if (!findEntry(repository ?? path)) omittedPaths.add(repository ?? path);
      }
    }
  }

  if (indexUpdates.size > 0) {
    const input = encodeGitFields(await mapInSlices(indexUpdates, ([path, modeAndId]) => `${modeAndId}\t${path}`));
    await runGit(gitContext, ["update-index", "-z", "--index-info"], { input });
  }
  const unfiltered = await findPathDependentFiles(reader, gitContext, pathsToAdd);
  const refusedPaths = await addFiles(
    gitContext,
    pathsToAdd.filter((path) => !unfiltered.has(path)),
  );
  return {
    tree: await runGit(gitContext, ["write-tree"], { config: FSYNC_CONFIG }),
    heldBack: [...heldBack, ...unfiltered, ...refusedPaths].map(decodeBytePath).sort(),
    omittedPaths: [...omittedPaths],
    unfilteredPaths: [...unfiltered],
  };
}

/** Names that git refuses to check out. */
const RESERVED_NAME = /(^|\/)(\.git|git~1)[. ]*(\/|$)/i;

/** Returns those of `paths` whose filter is one of the user's `pathDependentFilters`. */
async function findPathDependentFiles(
  reader: LaneReader,
  gitContext: GitContext,
  paths: string[],
): Promise<Set<string>> {
  const filters = readSourceRecord(reader.paths.directory)?.pathDependentFilters ?? [];
  if (filters.length === 0 || paths.length === 0) return new Set();
  const input = encodeGitFields(paths);
  // Git prints the path, the attribute name and its value for each path.
  const fields = await readGitFields(gitContext, ["check-attr", "-z", "--stdin", "filter"], { input });
  return new Set(paths.filter((_, index) => filters.includes(decodeBytePath(fields[3 * index + 2] ?? ""))));
}

/** Adds files, and returns those that git refuses, as when a filter fails. Their unfiltered content could be secret. */
async function addFiles(gitContext: GitContext & { gitDir: string }, paths: string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  const output = await runGitOrNull(gitContext, ["update-index", "--add", "--replace", "-z", "--stdin"], {
    input: encodeGitFields(paths),
    config: [...FSYNC_CONFIG, "core.safecrlf=false", "core.fileMode=true"],
    timeout: HOUR,
  });
  if (output !== null) return [];
  // These failures concern every file, and must not be reported as held-back files.
  assertFreeDiskSpace(gitContext.gitDir);
  accessSync(gitContext.gitDir, constants.W_OK);
  if (paths.length === 1) return paths;
  const middle = paths.length >> 1;
  const firstHalf = await addFiles(gitContext, paths.slice(0, middle));
  return [...firstHalf, ...(await addFiles(gitContext, paths.slice(middle)))];
}
