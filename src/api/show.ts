import type { Snapshot } from "../checkpoints/snapshot.ts";
import { CheckpointStore } from "../checkpoints/store.ts";
import { isLive } from "../core/lane-state.ts";
import { readGitFields } from "../git/git.ts";
import { type ChangedFile, getChangeSize, getLaneChange, listChangedFiles } from "../git/lane-change.ts";
import { getBranchTip, getRepositoryGit } from "../git/lane-git.ts";
import { addMergeStatuses } from "../merge/merge-status.ts";
import { loadProvider } from "../providers/index.ts";
import { getFailureAdvice } from "../scheduler/failure-advice.ts";
import { listNextActions } from "../scheduler/summary.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { type Lane, toLaneView } from "../storage/lane-view.ts";
import { decodeBytePath } from "../system/byte-path.ts";
import { mapInSlices } from "../system/event-loop.ts";
import { getCurrentChange } from "../worktree/current-change.ts";
import { type CallOptions, createCallContext } from "./context.ts";
import { list } from "./list.ts";
import { openLaneReadOnly } from "./load.ts";

export interface LaneFile extends Pick<ChangedFile, "path" | "oldPath" | "added" | "removed"> {
  /** `saved` marks a file that is only in a checkpoint, such as an ignored one. It is not part of the change. */
  status: ChangedFile["status"] | "saved";
  deleted: boolean;
}

export interface LaneDetail extends Lane {
  /** The lane's change. Until the lane has a result, the other files of its newest checkpoint follow. */
  files: LaneFile[];
  /** Files that exist only in the worktree, because they are too large for a periodic checkpoint. */
  tooLarge: string[];
  /** What to do about a failure. */
  fix: string | null;
  /** Where the work is and which commands to run next, by label. */
  next: Record<string, string>;
}

export async function show(name: string, options: CallOptions = {}): Promise<LaneDetail> {
  const reader = await openLaneReadOnly(createCallContext(options), name);
  const { paths, env, lane } = reader;
  const needsCheckpoint = !lane.result || lane.worktreeStatus !== "removed";
  const snapshot = needsCheckpoint ? await new CheckpointStore(paths.checkpoints, env).read() : null;
  const [provider, view, change] = await Promise.all([
    loadProvider(lane.settings.provider),
    getViewWithMergeStatus(reader),
    // If the repository or the worktree is missing, only the checkpoint is listed.
    readChange(reader, listSnapshotPaths(snapshot)).catch(() => null),
  ]);
  const deletedPaths = new Set(snapshot?.deleted);
  const savedFiles = (change?.savedPaths ?? [...listSnapshotPaths(snapshot), ...deletedPaths].sort()).map(
    (path): LaneFile => {
      const deleted = deletedPaths.has(path);
      return {
        path: decodeBytePath(path),
        oldPath: null,
        status: deleted ? "deleted" : "saved",
        added: null,
        removed: null,
        deleted,
      };
    },
  );
  const changedFiles = await mapInSlices(change?.files ?? [], ({ path, oldPath, status, added, removed }) => ({
    path,
    oldPath,
    status,
    added,
    removed,
    deleted: status === "deleted",
  }));
  return {
    ...view,
    changes: change ? getChangeSize(change.files) : view.changes,
    files: [...changedFiles, ...savedFiles],
    tooLarge: [...(snapshot?.large ?? [])].flatMap(([path, storedName]) =>
      storedName === null ? decodeBytePath(path) : [],
    ),
    fix:
      !isLive(lane) && lane.reason && !(view.finished && view.merged)
        ? getFailureAdvice(lane, lane.reason, provider)
        : null,
    next: Object.fromEntries(listNextActions(lane, provider)),
  };
}

async function getViewWithMergeStatus(reader: LaneReader): Promise<Lane> {
  const { stateDirectory, env, lane } = reader;
  const stored = toLaneView(stateDirectory, lane);
  const [view = stored] = await addMergeStatuses(reader, [{ lane, view: stored }]);
  if (!lane.result?.files || view.merged) return view;
  // Only a listing compares the lanes with each other.
  const listed = await list({ env: { ...env, SQUADS_HOME: stateDirectory }, cwd: lane.checkout }).catch(() => []);
  return { ...view, conflicts: listed.find(({ name }) => name === lane.name)?.conflicts ?? view.conflicts };
}

function listSnapshotPaths(snapshot: Snapshot | null): string[] {
  return snapshot ? [...snapshot.files.keys(), ...snapshot.large.keys()] : [];
}

/** Returns the changed files, and those of `snapshotPaths` that a commit would omit and that squads did not copy in. */
async function readChange(
  reader: LaneReader,
  snapshotPaths: string[],
): Promise<{ files: ChangedFile[]; savedPaths: string[] }> {
  const { lane } = reader;
  if (lane.result) {
    const tip = (await getBranchTip(reader)) ?? lane.result.commit;
    return { files: (await getLaneChange(getRepositoryGit(reader), lane, tip)).files, savedPaths: [] };
  }
  const { gitContext, baseCommit, tree } = await getCurrentChange(reader);
  const [files, trackedPaths] = await Promise.all([
    listChangedFiles(gitContext, baseCommit, tree),
    snapshotPaths.length > 0 ? readGitFields(gitContext, ["ls-tree", "-r", "-z", "--name-only", tree]) : [],
  ]);
  const otherPaths = new Set([...trackedPaths, ...(lane.copiedPaths ?? [])]);
  return { files, savedPaths: [...new Set(snapshotPaths).difference(otherPaths)].sort() };
}
