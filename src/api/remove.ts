import { isLive } from "../core/lane-state.ts";
import { runGitOrNull } from "../git/git.ts";
import { findBranchCheckout, getBranchTip, getRepositoryGit } from "../git/lane-git.ts";
import { type Lane, toLaneView } from "../storage/lane-view.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { pathExists } from "../system/files.ts";
import { createKeepRefs, deleteKeepRefs } from "../worktree/keep-refs.ts";
import { canForceRemoval, type RemovalBlocker } from "../worktree/removal-blockers.ts";
import { removeWorktree } from "../worktree/remove.ts";
import { moveToTrash } from "../worktree/trash.ts";
import { type CallOptions, createCallContext } from "./context.ts";
import { createLaneLiveError, createLanePurgedError, loadLane, lockEndedLane, resolveLaneName } from "./load.ts";
import { isTipDelivered } from "./unmerged-work.ts";

export interface RemoveOptions extends CallOptions {
  /** Remove the worktree even if it cannot be rebuilt exactly. All that can be saved is still saved. */
  force?: boolean | undefined;
  /** Also delete the log and the checkpoints permanently. Needs full names. An unmerged branch is kept. */
  purge?: boolean | undefined;
}

export interface RemoveResult extends Lane {
  /** Whether the worktree was kept for reasons that `force` overrides. */
  canForce: boolean;
  /** Whether the lane's branch still exists, as an unmerged one does. */
  hasBranch: boolean;
}

/** Removes the lanes' worktrees and hides the lanes. A lane whose worktree was kept has `kept` set, and is not hidden. */
export async function remove(lanes: string[], options: RemoveOptions = {}): Promise<RemoveResult[]> {
  const { force = false, purge = false } = options;
  const context = createCallContext(options);
  // A repeated purge must not match the next lane with that prefix.
  const names = new Set(lanes.map((lane) => resolveLaneName(context, lane, { exact: purge })));
  const states = await Promise.all([...names].map((name) => loadLane(context, name)));
  const liveState = states.find(isLive);
  if (liveState) throw createLaneLiveError(liveState);
  const views: RemoveResult[] = [];
  for (const { name, id } of states) {
    using writer = await lockEndedLane(context, name, { exact: true });
    if (writer.lane.id !== id) throw createLanePurgedError(name);
    const blockers = await removeLockedLane(writer, force);
    if (purge && blockers.length === 0) await purgeLockedLane(writer, force);
    const canForce = blockers.length > 0 && canForceRemoval(blockers);
    const hasBranch = (await getBranchTip(writer)) !== null;
    views.push({ ...toLaneView(context.stateDirectory, writer.lane), canForce, hasBranch });
  }
  return views;
}

/** Removes the worktree and a merged branch, and hides the lane. Returns the reasons if the worktree was kept. */
export async function removeLockedLane(writer: LaneWriter, force = false): Promise<RemovalBlocker[]> {
  const blockers = await removeWorktree(writer, { force });
  if (blockers.length > 0) return blockers;
  const { gitCommonDirectory, wasBuilt, removedAt } = writer.lane;
  if (wasBuilt && pathExists(gitCommonDirectory)) await deleteBranchIfMerged(writer);
  if (removedAt === null) writer.journal.append({ type: "removed" });
  return [];
}

/** Permanently deletes a removed lane's refs, its directory and, unless that fails with `force`, its copy in the store. */
export async function purgeLockedLane(writer: LaneWriter, force = false): Promise<void> {
  if (pathExists(writer.paths.replica))
    await (await import("../workers/mirror.ts")).deleteStoredLane(writer, { force });
  if (pathExists(writer.lane.gitCommonDirectory)) await deleteKeepRefs(writer);
  moveToTrash(writer.stateDirectory, writer.paths.directory);
}

async function deleteBranchIfMerged(writer: LaneWriter): Promise<void> {
  const { base, branch, state } = writer.lane;
  const tip = await getBranchTip(writer);
  if (tip === null || (tip === base && state !== "empty") || (await findBranchCheckout(writer))) return;
  // If git cannot compare the branch with the target, the branch stays.
  if (!(await isTipDelivered(writer, tip).catch(() => false))) return;
  await createKeepRefs(writer, [["commit", tip]]);
  writer.journal.append({ type: "branch-deleting", tip });
  // The old value makes git refuse if the branch has moved since the check.
  await runGitOrNull(getRepositoryGit(writer), ["update-ref", "-d", `refs/heads/${branch}`, tip]);
}
