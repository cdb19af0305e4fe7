import { join } from "node:path";
import { fetchObjects } from "../git/fetch-objects.ts";
import { FSYNC_CONFIG, runGit } from "../git/git.ts";
import { getLaneRepository, getRepositoryGit, readUserBranch } from "../git/lane-git.ts";
import { readPrivateRef } from "../git/private-refs.ts";
import { containsCommit } from "../git/revisions.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { readScratchJson, updateFile } from "../system/files.ts";
import { acquireLock } from "../system/lock.ts";
import { getKeepRefPrefix, retryWithoutLocks } from "./keep-refs.ts";
import { removeBranchLock } from "./stale-locks.ts";

export interface PublishRecord {
  /** The commit that squads last wrote to the branch in the user's repository. */
  tip: string;
  /** The newest commit that the user put on that branch. Every later tip must contain it. */
  userCommit: string | null;
}

/** `tip` is the commit that was copied. Someone in the worktree may have moved the lane's branch since. */
export type PublishResult =
  | { type: "published"; tip: string | null }
  /** Moving the branch from `userTip` would change the user's worktree at `path`. */
  | { type: "checked-out"; tip: string; path: string; userTip: string }
  /** The user put `userCommit` on the branch, and the lane's `tip` lacks it or has not changed since. */
  | { type: "diverged"; tip: string; userCommit: string };

/** Copies the lane's branch to the user's repository. It never drops a commit of the user's from the branch. */
export async function publishBranch(reader: LaneReader): Promise<PublishResult> {
  using _lock = await acquireLock(join(reader.paths.directory, "publish-lock"));
  const privateTip = readLaneTip(reader);
  const tip = privateTip ?? getDeferredResult(reader);
  if (tip === null) return { type: "published", tip };
  const record = readPublishRecord(reader) ?? { tip: reader.lane.base, userCommit: null };
  const fetchTip = () => fetchObjects(getLaneRepository(reader), [{ oid: tip, ref: `${getKeepRefPrefix(reader)}tip` }]);
  const [{ tip: userTip, checkedOutAt }] = await Promise.all([
    readUserBranch(reader),
    tip === record.tip || privateTip === null ? null : retryWithoutLocks(reader, fetchTip),
  ]);

  const gitContext = getRepositoryGit(reader);
  const isMovedByUser = userTip !== null && userTip !== record.tip && userTip !== tip;
  const userCommit = isMovedByUser ? userTip : record.userCommit;
  if (userTip !== tip) {
    if (userCommit !== null) {
      const isContained = await containsCommit(gitContext, tip, userCommit);
      if (!isContained || (isMovedByUser && tip === record.tip)) return { type: "diverged", tip, userCommit };
    }
    if (checkedOutAt && userTip) return { type: "checked-out", tip, path: checkedOutAt, userTip };
    const args = ["update-ref", "-m", "squads: publish", `refs/heads/${reader.lane.branch}`, tip, userTip ?? ""];
    const updateBranch = () => runGit(gitContext, args, { config: [...FSYNC_CONFIG, "core.filesRefLockTimeout=2000"] });
    await updateBranch().catch(() => {
      // A lock that outlasts the timeout is stale. Git still compares the old value in the second attempt.
      removeBranchLock(reader);
      return updateBranch();
    });
  }
  writePublishRecord(reader, { tip, userCommit });
  return { type: "published", tip };
}

/** Returns the tip of the lane's branch if it has moved since it was last published. Spawns no process. */
export function findUnpublishedTip(reader: LaneReader): string | null {
  const { worktreeStatus, linkedGitDirectory } = reader.lane;
  if (linkedGitDirectory) return null;
  const tip = worktreeStatus === "present" ? readLaneTip(reader) : getDeferredResult(reader);
  return tip === null || tip === readPublishRecord(reader)?.tip ? null : tip;
}

/** Returns the commit that the worktree was removed at, if the lane finished while its branch was checked out. */
function getDeferredResult({ lane: { result, savedGitState } }: LaneReader): string | null {
  if (!result?.staleBranchTip) return null;
  return savedGitState?.isOnBranch ? savedGitState.head : result.commit;
}

/** Publishes commits that the user made in the worktree of an ended lane, and a result that could not be published. */
export async function publishManualCommits(reader: LaneReader): Promise<void> {
  try {
    if (findUnpublishedTip(reader) !== null) await publishBranch(reader);
  } catch {
    // The state directory may be read-only, or the repository gone, and neither may fail a command that only reads.
  }
}

export function readPublishRecord(reader: LaneReader): PublishRecord | null {
  return readScratchJson(getPublishRecordPath(reader));
}

export function writePublishRecord(reader: LaneReader, record: PublishRecord): void {
  updateFile(getPublishRecordPath(reader), JSON.stringify(record));
}

/** Returns the tip of the lane's branch in its private repository, or null if the agent deleted the branch. */
export function readLaneTip({ lane, paths }: LaneReader): string | null {
  const value = readPrivateRef(paths.gitDirectory, `refs/heads/${lane.branch}`);
  return value !== null && /^[0-9a-f]{40,64}$/.test(value) ? value : null;
}

function getPublishRecordPath({ paths }: LaneReader): string {
  return join(paths.trustedGitDirectory, "published.json");
}
