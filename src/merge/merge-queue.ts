import { join } from "node:path";
import { SquadsError } from "../core/errors.ts";
import { runGitOrNull } from "../git/git.ts";
import { getRepositoryKey } from "../git/repository-key.ts";
import { ensurePrivateDirectory } from "../system/directories.ts";
import { buildCandidate, type Candidate, type CandidateOptions, getCandidateCommit } from "./candidate.ts";
import { sortByDependencies } from "./dependencies.ts";
import { fastForward, findCheckoutBlocker, readDestinationTip, waitForOrphanedFastForward } from "./fast-forward.ts";
import { acquireRepositoryLock } from "./locks.ts";
import { createMergeCommit, type MergeConfig, readMergeConfig } from "./merge-commit.ts";
import { runMergeHooks } from "./merge-hooks.ts";
import type { CommitRequest, Destination, QueueEntry, QueueOptions, QueueResult, Rejection } from "./types.ts";
import { Verifier } from "./verifier.ts";
import { Workspace } from "./workspace.ts";

/** How often a merge starts over because the user moved the branch or changed the checkout. */
const MAX_RESTARTS = 10;

/** Waits until no other merge runs in the repository. Returns null if `signal` is aborted first. */
export function lockMergeQueue(
  stateDirectory: string,
  gitCommonDirectory: string,
  { signal, onProgress }: QueueOptions,
): Promise<Disposable | null> {
  return acquireRepositoryLock(stateDirectory, gitCommonDirectory, "merge", 1, {
    isCancelled: () => signal?.aborted ?? false,
    onWait: () => onProgress?.({ type: "waiting", lanes: [], message: "waiting for another merge in this repository" }),
  });
}

/**
 * Merges as many of the lanes as pass together, and moves the destination once, to a commit whose checks passed.
 * The caller holds `lockMergeQueue`.
 */
export async function runMergeQueue(
  destination: Destination,
  entries: QueueEntry[],
  options: QueueOptions,
): Promise<QueueResult> {
  const head = await readDestinationTip(destination);
  const result: QueueResult = { commit: head, rejections: new Map(), notices: new Map() };
  try {
    await mergeEntries(destination, sortByDependencies(entries), options, result);
  } catch (error) {
    const isInterrupted = options.signal?.aborted;
    if (!isInterrupted && !(error instanceof SquadsError)) throw error;
    const rejection: Rejection =
      !isInterrupted && error instanceof SquadsError ? { reason: "refused", error } : { reason: "interrupted" };
    for (const { writer } of entries) result.rejections.getOrInsert(writer.lane.name, rejection);
  }
  return result;
}

async function mergeEntries(
  destination: Destination,
  entries: QueueEntry[],
  options: QueueOptions,
  result: QueueResult,
): Promise<void> {
  const { stateDirectory, gitCommonDirectory, gitContext } = destination;
  const { signal, unattended } = options;
  const directory = ensurePrivateDirectory(stateDirectory, "merges", getRepositoryKey(gitCommonDirectory));
  await waitForOrphanedFastForward(directory);
  const config = await readMergeConfig(destination);
  await using workspace = await Workspace.create(destination, join(directory, "workspace"), options);
  const verifier = new Verifier(destination, workspace, options);

  const plainOptions: CandidateOptions = {
    squash: options.squash ?? false,
    message: options.message,
    fastForward: options.message === undefined ? config.fastForward : "never",
    createCommit: (request) =>
      checkFastForwardOnly(config, request) ?? createMergeCommit(gitContext, request, { sign: false }),
  };
  const finalOptions: CandidateOptions = {
    ...plainOptions,
    async createCommit(request) {
      const refusal = checkFastForwardOnly(config, request);
      if (refusal) return refusal;
      const approved = config.hooksPath ? await runMergeHooks(workspace, request, config.hooksPath, options) : request;
      return "reason" in approved ? approved : createMergeCommit(gitContext, approved, { sign: config.signCommits });
    },
  };
  /** Returns the candidate if it can be merged as it is. Otherwise records the lanes to leave out, and returns null. */
  const buildAndCheck = async (head: string, candidateOptions: CandidateOptions): Promise<Candidate | null> => {
    const pending = entries.filter(({ writer }) => !result.rejections.has(writer.lane.name));
    const candidate = await buildCandidate(destination, head, pending, candidateOptions);
    let rejections = await findBlockedLane(destination, candidate);
    if (rejections.size === 0 && options.verify !== false) rejections = await verifier.findRejections(candidate);
    for (const [name, rejection] of rejections) result.rejections.set(name, rejection);
    if (rejections.size === 0) return candidate;
    // Git hooks reuse the last checkout, which may have what a rejected lane installed.
    await workspace.discardCheckout();
    return null;
  };

  if (config.verifySignatures) await rejectUnsignedLanes(destination, entries, result);
  for (let restartCount = 0; restartCount < MAX_RESTARTS;) {
    signal?.throwIfAborted();
    const head = await readDestinationTip(destination);
    result.commit = head;
    // Hooks and signing may be slow or interactive, so they wait until the set of lanes is known to pass.
    let candidate = await buildAndCheck(head, plainOptions);
    if (candidate && (config.hooksPath || config.signCommits)) candidate = await buildAndCheck(head, finalOptions);
    if (!candidate) continue;

    const commit = getCandidateCommit(candidate);
    recordMerges(destination, candidate, "merge-started");
    if (commit !== head && !(await fastForward(destination, head, commit, { directory, hooks: !unattended, signal }))) {
      restartCount++;
      continue;
    }
    result.commit = commit;
    // A conflict is final only now: it might have been with a lane that was then left out.
    for (const [name, rejection] of candidate.rejections) result.rejections.set(name, rejection);
    for (const { entry, notice } of candidate.steps) if (notice) result.notices.set(entry.writer.lane.name, notice);
    return recordMerges(destination, candidate, "merged");
  }
  throw new SquadsError(
    "checkout-busy",
    `${destination.branch ?? "HEAD"} changed during each of ${MAX_RESTARTS} attempts to merge`,
    "Merge again when it is idle.",
  );
}

/** Returns the first lane that would overwrite the user's uncommitted work, if any. */
async function findBlockedLane(destination: Destination, candidate: Candidate): Promise<Map<string, Rejection>> {
  const { head, steps } = candidate;
  if (getCandidateCommit(candidate) === head) return new Map();
  if (!(await findCheckoutBlocker(destination, head, getCandidateCommit(candidate)))) return new Map();
  for (const { entry, commit } of steps) {
    const error = await findCheckoutBlocker(destination, head, commit);
    if (error) return new Map([[entry.writer.lane.name, { reason: "refused", error }]]);
  }
  return new Map();
}

function checkFastForwardOnly(config: MergeConfig, { parents }: CommitRequest): Promise<Rejection> | null {
  if (config.fastForward !== "only" || parents.length === 1) return null;
  const error = new SquadsError(
    "merge-refused",
    "it needs a merge commit, and your git configuration allows only fast-forwards",
    "Pass --squash.",
  );
  return Promise.resolve({ reason: "refused", error });
}

async function rejectUnsignedLanes(
  { gitContext }: Destination,
  entries: QueueEntry[],
  result: QueueResult,
): Promise<void> {
  for (const { writer, tip } of entries) {
    if ((await runGitOrNull(gitContext, ["verify-commit", tip])) !== null) continue;
    const message = `commit ${tip.slice(0, 12)} has no valid signature, which merge.verifySignatures requires`;
    const error = new SquadsError("merge-refused", message, `Sign it in: squads open ${writer.lane.name}`);
    result.rejections.set(writer.lane.name, { reason: "refused", error });
  }
}

/** `merge-started` lets a squash be recognized even if this process is killed just after the branch moves. */
function recordMerges({ branch }: Destination, { steps }: Candidate, type: "merge-started" | "merged"): void {
  for (const { entry, commit } of steps) {
    const { writer, tip } = entry;
    const merge = { result: writer.lane.result?.commit ?? tip, tip, into: commit, ...(branch && { branch }) };
    writer.journal.append({ type, merge });
  }
}
