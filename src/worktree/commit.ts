import { join } from "node:path";
import type { Checkpointer, CheckpointResult } from "../checkpoints/checkpointer.ts";
import type { ResultCommit } from "../core/events.ts";
import { isSecretFileName } from "../core/secret-names.ts";
import { formatList } from "../core/text.ts";
import { HOUR } from "../core/units.ts";
import { createCommit } from "../git/create-commit.ts";
import { encodeGitFields, FSYNC_CONFIG, runGit, runGitOrNull } from "../git/git.ts";
import { getChangeSize, getLaneChange } from "../git/lane-change.ts";
import { getLaneGit, getRepositoryGit } from "../git/lane-git.ts";
import { readCopiedRefs, readHeadRef } from "../git/private-refs.ts";
import { resolveRevision, resolveRevisions } from "../git/revisions.ts";
import { removeSpecialFiles } from "../git/special-files.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { pathExists, readRegularFile } from "../system/files.ts";
import { hasCommitHooks, type RunSandboxed, runCommitHooks } from "./commit-hooks.ts";
import { writeIndexTree } from "./index-copy.ts";
import { fetchKeepRefs } from "./keep-refs.ts";
import { readLaneTip, readPublishRecord } from "./publish.ts";
import { type StagedWork, stageWork } from "./stage.ts";
import { removeStaleLocks } from "./stale-locks.ts";
import { listChangedSubmodules } from "./submodules.ts";
import { syncBranch } from "./sync-branch.ts";

export interface CommitOptions {
  checkpointer: Checkpointer;
  /** A checkpoint of the worktree's current files. */
  checkpoint: CheckpointResult;
  runSandboxed: RunSandboxed;
  /** Whether to commit even if a hook rejects the commit. */
  overridesHooks: boolean;
}

export type CommitOutcome =
  | {
      type: "committed";
      result: ResultCommit;
      /** The newest checkpoint. Hooks may have changed files. */
      checkpoint: CheckpointResult;
      /** Whether the result's files differ from those that the agent left, and that `verify` has checked. */
      hasChangedFiles: boolean;
    }
  | { type: "hook-rejected"; output: string }
  /** The user's commit on the lane's branch conflicts with the result. */
  | { type: "diverged"; userCommit: string };

interface Draft extends StagedWork {
  checkpoint: CheckpointResult;
  message: string;
  /** The output of a hook that rejected it. */
  hookError: string | null;
}

/** Sets the lane's branch to the agent's HEAD plus one commit of its uncommitted changes, and publishes it. */
export async function commitResult(writer: LaneWriter, options: CommitOptions): Promise<CommitOutcome> {
  const { lane } = writer;
  const gitContext = getLaneGit(writer);
  removeStaleLocks(writer);
  const [index, [currentHead, currentTree], agentDraft] = await Promise.all([
    // A corrupt index is left in place, and blocks the removal of the worktree.
    writeIndexTree(writer).catch(() => "corrupt" as const),
    resolveRevisions(gitContext, ["HEAD", "HEAD^{tree}"]),
    createDraft(writer, options, options.checkpoint),
  ]);
  let draft = agentDraft;
  const agentTree = agentDraft.tree;
  const head = currentHead ?? readLaneTip(writer) ?? readPublishRecord(writer)?.tip ?? lane.base;
  const headTree = currentTree ?? (await resolveRevision(gitContext, `${head}^{tree}`));
  const mergeHeads = readRegularFile(join(gitContext.gitDir, "MERGE_HEAD"))?.trim().split("\n") ?? [];
  const needsCommit = (): boolean => draft.tree !== headTree || mergeHeads.length > 0;

  if (index && index !== "corrupt" && index.tree !== headTree && index.tree !== agentTree)
    await fetchKeepRefs(writer, [["index", index.tree]]);
  const hasReturned = !needsCommit() && (await returnToBranch(writer, head));
  if (!hasReturned) await attachHead(writer, head);
  if (needsCommit() && index !== "corrupt" && (await hasCommitHooks(writer))) {
    draft = await runHooksOnDraft(writer, options, draft);
    if (draft.hookError !== null && !options.overridesHooks) return { type: "hook-rejected", output: draft.hookError };
  }
  let ownCommit = head;
  if (needsCommit()) {
    ownCommit = await createCommit(gitContext, draft.tree, [head, ...mergeHeads], draft.message);
    await runGit(gitContext, ["update-ref", "-m", "squads: result", "HEAD", ownCommit], { config: FSYNC_CONFIG });
  }
  const hasOperation = COMMITTED_OPERATION_FILES.some((name) => pathExists(join(gitContext.gitDir, name)));
  if (index !== "corrupt" && (index?.tree !== draft.tree || draft.tree !== agentTree || hasOperation))
    await runGit(gitContext, ["reset", "--quiet", "--no-refresh", "--no-recurse-submodules"]);

  const publication = await syncBranch(writer);
  if (publication.type === "diverged") return { type: "diverged", userCommit: publication.userCommit };
  const commit = publication.tip ?? head;
  const hasChangedFiles = hasReturned || draft.tree !== agentTree || commit !== ownCommit;
  const result = await describeResult(writer, commit, draft);
  if (publication.type === "checked-out") {
    result.staleBranchTip = publication.userTip;
    const note = `${lane.branch} is checked out in ${publication.path}, so it stays behind the result until you switch away`;
    writer.log.write("note", `${note}. To update it there, run: git merge --ff-only ${commit.slice(0, 12)}`);
  }
  return { type: "committed", result, checkpoint: draft.checkpoint, hasChangedFiles };
}

/** `git reset` deletes these, which ends an operation whose result has been committed. */
const COMMITTED_OPERATION_FILES = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

async function createDraft(writer: LaneWriter, options: CommitOptions, checkpoint: CheckpointResult): Promise<Draft> {
  const { scan, snapshot } = checkpoint;
  let work = await stageWork(writer, scan, { snapshot });
  if (work.unfilteredPaths.length > 0) {
    const input = encodeGitFields(work.unfilteredPaths);
    const { code } = await options.runSandboxed("git -c core.fsmonitor=false update-index --add --replace -z --stdin", {
      input,
    });
    removeSpecialFiles(writer.paths.gitDirectory);
    if (code === 0) work = await stageWork(writer, scan, { snapshot, stagedPaths: new Set(work.unfilteredPaths) });
  }
  return { ...work, checkpoint, message: writer.lane.commitMessage ?? writer.lane.title, hookError: null };
}

/** Runs the hooks, and runs them once more if they rejected the commit after changing files, as formatters do. */
async function runHooksOnDraft(writer: LaneWriter, options: CommitOptions, firstDraft: Draft): Promise<Draft> {
  const gitContext = getLaneGit(writer);
  let draft = firstDraft;
  for (let runCount = 1; ; runCount++) {
    await runGit(gitContext, ["read-tree", "--reset", draft.tree]);
    const hookResult = await runCommitHooks(writer, options.runSandboxed, draft.message);
    removeStaleLocks(writer);
    // A hook that runs `git add -A` must not bring in a held-back file.
    const input = encodeGitFields(draft.omittedPaths);
    if (input.length > 0) await runGit(gitContext, ["update-index", "--force-remove", "-z", "--stdin"], { input });
    const previousTree = draft.tree;
    draft = await createDraft(writer, options, await options.checkpointer.createCheckpoint());
    if (hookResult.type === "accepted") return { ...draft, message: hookResult.message };
    if (draft.tree === previousTree || runCount === 2) return { ...draft, hookError: hookResult.output };
  }
}

/** Checks out the lane's branch if the agent left it for a commit that is not its own, such as the base. */
async function returnToBranch(writer: LaneWriter, head: string): Promise<boolean> {
  const { lane, paths } = writer;
  const gitContext = getLaneGit(writer);
  const tip = readLaneTip(writer);
  if (tip === null || tip === head) return false;
  const knownCommits = [tip, lane.base, ...readCopiedRefs(paths.directory).values()];
  const input = `${[head, ...knownCommits.map((oid) => `^${oid}`)].join("\n")}\n`;
  if (await runGit(gitContext, ["rev-list", "--max-count=1", "--ignore-missing", "--stdin"], { input })) return false;
  const args = ["switch", "--quiet", "--no-overwrite-ignore", lane.branch];
  return (await runGitOrNull(gitContext, args, { timeout: HOUR })) !== null;
}

/** Moves the lane's branch to `head` and points HEAD to it. The branch's reflog keeps the previous tip. */
async function attachHead(writer: LaneWriter, head: string): Promise<void> {
  const gitContext = getLaneGit(writer);
  const ref = `refs/heads/${writer.lane.branch}`;
  if (readLaneTip(writer) !== head)
    await runGit(gitContext, ["update-ref", "--no-deref", "--create-reflog", ref, head]);
  if (readHeadRef(gitContext.gitDir) !== ref) await runGit(gitContext, ["symbolic-ref", "HEAD", ref]);
}

async function describeResult(writer: LaneWriter, commit: string, draft: Draft): Promise<ResultCommit> {
  const { lane } = writer;
  const [{ files, mergeBases }, submodules] = await Promise.all([
    getLaneChange(getRepositoryGit(writer), lane, commit),
    listChangedSubmodules(writer, draft.checkpoint.scan, draft.tree),
  ]);
  const secrets = files.map(({ path }) => path).filter(isSecretFileName);
  if (secrets.length > 0)
    writer.log.write("error", `the branch changes ${formatList(secrets)}. Check for secrets before you push`);
  return {
    commit,
    ...getChangeSize(files),
    mergeBases,
    heldBack: [...draft.heldBack, ...submodules.map((path) => `${path}/`)],
    message: lane.commitMessage,
    hookError: draft.hookError,
  };
}
