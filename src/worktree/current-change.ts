import { join } from "node:path";
import { Baseline } from "../checkpoints/baseline.ts";
import { scanWorktree } from "../checkpoints/scan.ts";
import { SquadsError } from "../core/errors.ts";
import { isFinished, isLive } from "../core/lane-state.ts";
import { SECOND } from "../core/units.ts";
import type { GitContext } from "../git/git.ts";
import { findChangeBase, getChangeSize, listChangedFiles, readTargetCommits } from "../git/lane-change.ts";
import { getBranchTip, getLaneGit, getRepositoryGit } from "../git/lane-git.ts";
import { mergeTrees } from "../git/merge-tree.ts";
import { resolveRevision } from "../git/revisions.ts";
import { removeSpecialFiles } from "../git/special-files.ts";
import { loadProvider } from "../providers/index.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { hasWorktree } from "./build.ts";
import { getCheckpointSource } from "./checkpoint-source.ts";
import { readPublishRecord } from "./publish.ts";
import { stageWork } from "./stage.ts";

export interface CurrentWork {
  /** Can read `tip` and `tree`, which the user's repository may not have yet. */
  gitContext: GitContext;
  tip: string;
  /** A tree or a commit with the lane's files, including uncommitted changes. */
  tree: string;
  heldBack: string[];
}

/** The lane's change is the difference between `baseCommit` and `tree`. */
export async function getCurrentChange(
  reader: LaneReader,
): Promise<CurrentWork & { baseCommit: string; targetCommit: string | undefined }> {
  const [work, targetCommits] = await Promise.all([getCurrentWork(reader), readTargetCommits(reader.lane, reader.env)]);
  const { baseCommit } = await findChangeBase(work.gitContext, reader.lane, work.tip, targetCommits, work.mergeHeads);
  return { ...work, baseCommit, targetCommit: targetCommits[0] };
}

export async function getCurrentWork(reader: LaneReader): Promise<CurrentWork & { mergeHeads: string[] }> {
  const { lane, paths } = reader;
  if (hasWorktree(lane)) {
    removeSpecialFiles(paths.gitDirectory);
    // A running agent can create a FIFO at any time. After an error here, git still has its timeout.
    using _timer = setInterval(() => Promise.try(removeSpecialFiles, paths.gitDirectory).catch(() => {}), SECOND);
    const { placeholders } = await loadProvider(lane.settings.provider);
    using baseline = new Baseline(paths, lane);
    // With no worktree and no index, the agent's .gitattributes cannot hide a file from the diff.
    const gitContext = { ...getLaneGit(reader), workTree: paths.scratch, index: join(paths.scratch, "no-index") };
    const [work, head, mergeHead] = await Promise.all([
      stageWork(reader, await scanWorktree(getCheckpointSource(reader), baseline, placeholders)),
      resolveRevision(gitContext, "HEAD"),
      resolveRevision(gitContext, "MERGE_HEAD"),
    ]);
    const current = { ...work, gitContext, tip: head ?? lane.base, mergeHeads: mergeHead ? [mergeHead] : [] };
    return isFinished(lane) ? { ...current, ...(await includeUserCommits(reader, current)) } : current;
  }
  if (lane.worktreeStatus === "present" && !isLive(lane)) {
    throw new SquadsError(
      "worktree-missing",
      `The worktree of lane "${lane.name}" was deleted.`,
      `Rebuild it first: squads open ${lane.name}`,
    );
  }
  const { savedGitState: saved, result, base } = lane;
  const tip =
    (saved?.isOnBranch === false
      ? saved.head
      : ((await getBranchTip(reader)) ?? lane.deletedBranchTip ?? saved?.head)) ?? base;
  const tree = saved?.uncommittedTree ?? tip;
  return { gitContext: getRepositoryGit(reader), tip, tree, heldBack: result?.heldBack ?? [], mergeHeads: [] };
}

/** A merge delivers the branch, so a worktree that is behind the user's commits on the branch must not hide them. */
async function includeUserCommits(
  reader: LaneReader,
  { gitContext, tip, tree }: CurrentWork,
): Promise<Pick<CurrentWork, "tip" | "tree">> {
  const branchTip = await getBranchTip(reader);
  const publishedTip = readPublishRecord(reader)?.tip;
  if (branchTip === null || branchTip === tip || publishedTip === undefined || branchTip === publishedTip)
    return { tip, tree };
  return { tip: branchTip, tree: (await mergeTrees(gitContext, publishedTip, branchTip, tree)).tree };
}

/** Records the size of the change of a lane that ends without a result, so that a listing agrees with its diff. */
export async function recordChangeSize(writer: LaneWriter): Promise<void> {
  if (writer.lane.result || !writer.lane.lastAttempt?.changedFileCount) return;
  const { gitContext, baseCommit, tree } = await getCurrentChange(writer);
  writer.journal.append({
    type: "change-measured",
    size: getChangeSize(await listChangedFiles(gitContext, baseCommit, tree)),
  });
}
