import { chmodSync, lstatSync, renameSync } from "node:fs";
import { join } from "node:path";
import { hasChangedEntry } from "../checkpoints/change-detection.ts";
import { Checkpointer, type CheckpointResult } from "../checkpoints/checkpointer.ts";
import { getErrorMessage, ignoreErrorCodes } from "../core/errors.ts";
import type { SavedGitState } from "../core/events.ts";
import { formatList } from "../core/text.ts";
import { getRepositoryGit } from "../git/lane-git.ts";
import { resolveRevision } from "../git/revisions.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { decodeBytePath, listParentPaths, resolveBytePath } from "../system/byte-path.ts";
import { waitForNextFileSystemTick } from "../system/file-clock.ts";
import { listDirectory, pathExists } from "../system/files.ts";
import { processTable } from "../system/process-table.ts";
import { getCheckpointSource } from "./checkpoint-source.ts";
import {
  backUpGitDirectory,
  getCheckpointHead,
  getGitStateFingerprint,
  readGitState,
  storeGitState,
} from "./git-state.ts";
import { terminateLaneProcesses } from "./lane-processes.ts";
import { getSandboxDataDirectory } from "./lane-sandbox.ts";
import { unregisterLinkedWorktree } from "./linked-worktree.ts";
import { publishManualCommits } from "./publish.ts";
import { findRemovalBlockers, type RemovalBlocker } from "./removal-blockers.ts";
import { ensureGitDirectory } from "./repair.ts";
import { getClaimedSpare } from "./spare.ts";
import { removeBranchLock } from "./stale-locks.ts";
import { moveToTrash } from "./trash.ts";

export interface RemoveWorktreeOptions {
  /** Removes the worktree despite the blockers that `canForceRemoval` allows. It still saves all that it can. */
  force?: boolean;
  /** The checkpoint from which the result was just committed. It implies that nothing is uncommitted. */
  finished?: { checkpointer: Checkpointer; checkpoint: CheckpointResult };
}

/** Removes a lane's worktree after verifying that it is saved. Returns the reasons for keeping it, if any. */
export async function removeWorktree(
  writer: LaneWriter,
  options: RemoveWorktreeOptions = {},
): Promise<RemovalBlocker[]> {
  const blockers = await tryRemoveWorktree(writer, options).catch((error) => [toSaveFailure(getErrorMessage(error))]);
  if (blockers.length > 0)
    writer.journal.append({ type: "worktree-retained", reasons: blockers.map(({ message }) => message) });
  return blockers;
}

async function tryRemoveWorktree(writer: LaneWriter, options: RemoveWorktreeOptions): Promise<RemovalBlocker[]> {
  const { worktreeStatus, worktree, gitCommonDirectory } = writer.lane;
  if (worktreeStatus === "removed" || (worktreeStatus === "none" && !getClaimedSpare(writer))) return [];
  await terminateLaneProcesses(writer);

  if (worktreeStatus === "none" || worktreeStatus === "building") {
    // No agent has used it, so all of its content came from the base or from a checkpoint.
    removeBranchLock(writer);
    discardWorktree(writer);
    writer.journal.append({ type: "worktree-discarded" });
    return [];
  }

  const [reattachBlocker] = cancelInterruptedRemoval(writer);
  if (reattachBlocker) return [reattachBlocker];
  if (pathExists(worktree) || worktreeStatus === "present") {
    await ensureGitDirectory(writer);
    await publishManualCommits(writer);
  }
  if (pathExists(worktree)) {
    const blockers = await saveWorktree(writer, options);
    if (blockers.length > 0) return blockers;
  } else if (worktreeStatus === "present") {
    backUpGitDirectory(writer);
    const state = await readGitState(writer, null);
    await storeGitState(writer, state, options.force || !pathExists(gitCommonDirectory));
    recordRemovalStart(writer, { ...state.saved, ...(await getCheckpointHead(writer)) });
  }
  discardWorktree(writer);
  writer.journal.append({ type: "worktree-removed" });
  return [];
}

async function saveWorktree(
  writer: LaneWriter,
  { force = false, finished }: RemoveWorktreeOptions,
): Promise<RemovalBlocker[]> {
  const { worktree, base } = writer.lane;
  if (!lstatSync(worktree).isDirectory())
    return [{ type: "not-a-directory", message: "its path is no longer a directory" }];
  const users = findProcessBlockers(worktree);
  if (users.length > 0) return users;

  // Without the base commit, the worktree has the only copy of the unchanged files too.
  const isBaseMissing = !finished && (await resolveRevision(getRepositoryGit(writer), `${base}^{commit}`)) === null;
  if (isBaseMissing && !force)
    return [{ type: "repository-missing", message: "its repository is gone, or has lost the lane's base" }];
  const checkpointer =
    finished?.checkpointer ?? new Checkpointer(getCheckpointSource(writer), { includeUnchangedFiles: isBaseMissing });
  let checkpoint = finished?.checkpoint ?? (await checkpointer.createCheckpoint());
  while (force && grantReadAccess(worktree, checkpoint.scan.unreadable))
    checkpoint = await checkpointer.createCheckpoint();

  const gitFingerprint = getGitStateFingerprint(writer.paths.gitDirectory);
  // Large files need one more checkpoint, which is then the one to verify.
  const hasLargeFiles = checkpoint.snapshot.large.size > 0;
  const [contentBlockers, state] = await Promise.all([
    findRemovalBlockers(writer, checkpoint.scan).catch((error): RemovalBlocker[] => [
      { type: "unreadable", message: getErrorMessage(error) },
    ]),
    readGitState(writer, checkpoint.scan, finished !== undefined),
    hasLargeFiles ? null : checkpointer.verifyCheckpoint(checkpoint.snapshot),
  ]);
  const blockers = contentBlockers.length > 0 ? contentBlockers : state.blockers;
  if (blockers.length > 0 && !force) return blockers;
  if (!(await storeGitState(writer, state, force)) || blockers.length > 0) backUpGitDirectory(writer);

  if (hasLargeFiles) checkpoint = await checkpointer.createCheckpoint({ large: "move" });
  const { unreadable } = checkpoint.scan;
  if (unreadable.length > 0 && !force)
    return [{ type: "unreadable", message: `cannot read ${formatList(unreadable.map(decodeBytePath))}` }];
  if (hasLargeFiles) await checkpointer.verifyCheckpoint(checkpoint.snapshot);
  const scanCutoff = { ...checkpoint.scan, ctimeCutoff: await waitForNextFileSystemTick(writer.paths.scratch) };
  if (await checkpointer.isCurrent(checkpoint)) {
    recordRemovalStart(writer, state.saved);
    // An editor or git can still write by path until the rename, so check once more after it.
    const detachedPath = getDetachedPath(writer);
    renameSync(worktree, detachedPath);
    const lateUsers = findProcessBlockers(detachedPath);
    const hasChanged =
      lateUsers.length > 0 ||
      (await hasChangedEntry(getCheckpointSource(writer), detachedPath, scanCutoff).catch(() => true)) ||
      getGitStateFingerprint(writer.paths.gitDirectory) !== gitFingerprint;
    if (!hasChanged) return [];
    const lateBlockers = [...lateUsers, ...reattachWorktree(writer)];
    if (lateBlockers.length > 0) return lateBlockers;
  }
  return finished ? saveWorktree(writer, { force }) : [toSaveFailure("its files are still changing")];
}

/** Moves back a worktree that a crash left renamed, because its last check may not have passed. */
export function cancelInterruptedRemoval(writer: LaneWriter): RemovalBlocker[] {
  const isDetached = writer.lane.worktreeStatus === "removing" && pathExists(getDetachedPath(writer));
  return isDetached ? reattachWorktree(writer) : [];
}

/** Cancels a removal after the rename. Returns a blocker if a process has recreated the worktree's path since. */
function reattachWorktree(writer: LaneWriter): RemovalBlocker[] {
  const blockers: RemovalBlocker[] = [];
  const { worktree, submodules, checkoutMs } = writer.lane;
  const reattach = (): void => renameSync(getDetachedPath(writer), worktree);
  while (ignoreErrorCodes(["ENOTEMPTY", "EEXIST", "ENOTDIR"], reattach) === null) {
    const otherPath = `${worktree}.recreated-${process.hrtime.bigint()}`;
    renameSync(worktree, otherPath);
    blockers.push({ type: "in-use", message: `a process recreated its path, and those files are now in ${otherPath}` });
  }
  writer.journal.append({ type: "worktree-built", submodules: [...submodules], checkoutMs });
  return blockers;
}

/** Where a saved worktree is between its last check and its deletion. */
function getDetachedPath({ paths }: Pick<LaneReader, "paths">): string {
  return join(paths.directory, "removing");
}

/** The agent's config, ignore rules and hooks are small, and a rebuild cannot derive them. */
const RETAINED_GIT_FILES = new Set(["config", "config.worktree", "info", "hooks"]);

function discardWorktree({ lane, paths, stateDirectory }: LaneReader): void {
  const { gitDirectory, borrowedObjects } = paths;
  const gitFiles = listDirectory(gitDirectory)
    .filter((name) => !RETAINED_GIT_FILES.has(name))
    .map((name) => join(gitDirectory, name));
  // After the rename, whatever is at the worktree's path was not saved.
  const worktrees = lane.worktreeStatus === "removing" ? [getDetachedPath({ paths })] : [lane.worktree];
  moveToTrash(stateDirectory, ...worktrees, borrowedObjects, getSandboxDataDirectory(paths), ...gitFiles);
  unregisterLinkedWorktree(lane);
}

function recordRemovalStart(writer: LaneWriter, savedGitState: SavedGitState): void {
  writer.journal.append({ type: "worktree-removing", savedGitState });
  writer.journal.sync();
}

function toSaveFailure(cause: string): RemovalBlocker {
  return { type: "save-failed", message: `it could not be saved: ${cause}` };
}

/** Adds the owner's read permission to `paths`. Returns whether that changed any mode. */
function grantReadAccess(worktree: string, paths: string[]): boolean {
  // A directory without the execute bit makes its entries unreadable.
  const changes = paths
    .flatMap((path) => [...listParentPaths(path), path])
    .map((path) =>
      ignoreErrorCodes(["EPERM", "EACCES", "EROFS", "ENOENT"], () => {
        const stat = lstatSync(resolveBytePath(worktree, path));
        const requiredBits = stat.isDirectory() ? 0o500 : 0o400;
        if (stat.isSymbolicLink() || (stat.mode & requiredBits) === requiredBits) return false;
        chmodSync(resolveBytePath(worktree, path), stat.mode | requiredBits);
        return true;
      }),
    );
  return changes.includes(true);
}

function findProcessBlockers(worktree: string): RemovalBlocker[] {
  const pids = processTable.findProcessesUsing(worktree);
  return pids.length > 0
    ? [{ type: "in-use", message: `process ${pids.join(", ")} has its working directory there` }]
    : [];
}
