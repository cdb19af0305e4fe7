import { quote } from "shlex";
import { SquadsError } from "../core/errors.ts";
import type { LaneState } from "../core/lane-state.ts";
import { runGitOrNull } from "../git/git.ts";
import { resolveRevision } from "../git/revisions.ts";
import { findUserBranch, requireUserBranch } from "../git/target-branch.ts";
import { listDependencies } from "../merge/dependencies.ts";
import { createDestination } from "../merge/destination.ts";
import { lockMergeQueue, runMergeQueue } from "../merge/merge-queue.ts";
import type { Destination, QueueEntry, QueueOptions, Rejection } from "../merge/types.ts";
import { assertBatchExists } from "./batch.ts";
import { type CallContext, type CallOptions, createCallContext, findRepository, requireRepository } from "./context.ts";
import { listLanes } from "./list.ts";
import { loadLane, lockEndedLane, openLaneReadOnly, resolveLaneName } from "./load.ts";
import { createMergeResult, type MergeResult } from "./merge-result.ts";
import { assertRepositoryHasLane } from "./repository.ts";
import { type ResultBranch, validateResultBranch } from "./result-branch.ts";
import { resume } from "./resume.ts";
import { wait } from "./wait.ts";

export type { MergeProgress } from "../merge/types.ts";
export type { MergeResult };

export interface MergeOptions extends CallOptions, QueueOptions {
  /** The branch to merge into. By default, each lane's target. */
  into?: string | undefined;
  /** Send a conflict, a failed check or a hook's rejection to the lane's agent, up to its `retries`, and try again. */
  fix?: boolean | undefined;
  /** The tips that were reviewed, by lane name. A lane whose tip differs is refused with the code `lane-changed`. */
  expectedTips?: Record<string, string> | undefined;
}

export interface MergeLanesOptions extends MergeOptions {
  /** Merge every finished, unmerged lane of the repository around `cwd`. */
  all?: boolean | undefined;
  /** Like `all`, for the lanes of this batch. */
  batch?: string | undefined;
}

/** Merges one finished lane into its target. Throws if git, a hook or the checkout refuses it. */
export async function merge(lane: string, options: MergeOptions = {}): Promise<MergeResult> {
  const [result] = (await mergeLanes([lane], { ...options, all: false, batch: undefined })) as [MergeResult];
  if (result.code)
    throw new SquadsError(result.code, `Cannot merge ${result.name}: ${result.message}`, result.fix ?? "");
  return result;
}

/** Merges lanes in dependency order, and returns a result for each. One that conflicts or fails the check is left out. */
export async function mergeLanes(lanes: string[], options: MergeLanesOptions = {}): Promise<MergeResult[]> {
  const context = createCallContext(options);
  const names = await selectLanes(context, lanes, options);
  if (
    options.message !== undefined &&
    (names.length > 1 || !options.message.trim() || options.message.includes("\0"))
  ) {
    throw new SquadsError(
      "invalid-argument",
      "--message needs text, and exactly one lane.",
      "Merge the lanes one at a time, or omit it.",
    );
  }
  const results = new Map<string, MergeResult>();
  const { groups, refusals } = await groupByDestination(context, names, options);
  for (const result of refusals) results.set(result.name, result);
  for (const group of groups) {
    for (const result of await mergeWithFixes(context, group, options)) results.set(result.name, result);
  }
  return names.flatMap((name) => results.get(name) ?? []);
}

async function selectLanes(
  context: CallContext,
  lanes: string[],
  { all, batch }: MergeLanesOptions,
): Promise<string[]> {
  const isFiltered = all || batch !== undefined;
  if (isFiltered === lanes.length > 0) {
    throw new SquadsError(
      "invalid-argument",
      isFiltered ? "Lane names cannot be combined with --all or --batch." : "No lane was given.",
      "Pass lane names, --all, or --batch NAME.",
    );
  }
  if (!isFiltered) return [...new Set(lanes.map((lane) => resolveLaneName(context, lane)))];
  await requireRepository(context);
  const listed = await listLanes({ ...context, batch }, { compareLanes: false });
  if (batch !== undefined && listed.length === 0) await assertBatchExists(context, batch);
  return listed
    .filter(({ finished, merged, changes }) => finished && !merged && changes.files > 0)
    .toSorted((a, b) => a.createdAt.localeCompare(b.createdAt))
    .map(({ name }) => name);
}

interface LaneGroup {
  destination: Destination;
  names: string[];
}

/** A lane that has no destination is refused, which does not affect the others. */
async function groupByDestination(
  context: CallContext,
  names: string[],
  { into }: MergeOptions,
): Promise<{ groups: LaneGroup[]; refusals: MergeResult[] }> {
  const caller = await findRepository(context);
  const groups = new Map<string, LaneGroup>();
  const refusals: MergeResult[] = [];
  for (const name of names) {
    const reader = await openLaneReadOnly(context, name);
    const { gitCommonDirectory, target } = reader.lane;
    const isCallerInside = typeof caller !== "string" && caller.gitCommonDirectory === gitCommonDirectory;
    const destination = createDestination(reader, target, isCallerInside ? caller.checkout : undefined);
    try {
      await assertRepositoryHasLane(reader);
      if (into === undefined) destination.branch = await resolveDefaultBranch(destination, reader.lane);
    } catch (error) {
      if (!(error instanceof SquadsError)) throw error;
      const fields = { name, into: into ?? target ?? "HEAD", commit: null, heldBack: [], notices: [] };
      refusals.push(createMergeResult(fields, { reason: "refused", error }, `squads merge ${name}`));
      continue;
    }
    if (into !== undefined) destination.branch = await requireUserBranch(destination.gitContext, into, "--into");
    const key = `${gitCommonDirectory}\0${destination.branch}`;
    groups.getOrInsert(key, { destination, names: [] }).names.push(name);
  }
  return { groups: [...groups.values()], refusals };
}

/** Returns the lane's target. For a lane that has none, returns the current branch, or null if HEAD is detached. */
async function resolveDefaultBranch({ gitContext }: Destination, { name, target }: LaneState): Promise<string | null> {
  const fix = `Name the branch to merge into: squads merge ${name} --into BRANCH`;
  if (target !== null) {
    if (await resolveRevision(gitContext, `refs/heads/${target}`)) return target;
    throw new SquadsError("revision-not-found", `The target of ${name}, branch "${target}", no longer exists.`, fix);
  }
  const branch = await findUserBranch(gitContext, "HEAD");
  if (branch !== null || (await runGitOrNull(gitContext, ["symbolic-ref", "--quiet", "HEAD"])) === null) return branch;
  throw new SquadsError(
    "wrong-checkout",
    `Lane ${name} has no target, and the current branch is not one to merge into.`,
    fix,
  );
}

async function mergeWithFixes(
  context: CallContext,
  { destination, names }: LaneGroup,
  options: MergeOptions,
): Promise<MergeResult[]> {
  const results = new Map<string, MergeResult>();
  const fixCounts = new Map<string, number>();
  let { expectedTips } = options;
  for (let pending = names; pending.length > 0;) {
    // Nobody has reviewed what a fix added.
    const unattended = options.unattended || fixCounts.size > 0;
    const round = await mergeOnce(context, { destination, names: pending }, { ...options, expectedTips, unattended });
    for (const result of round) results.set(result.name, result);
    if (!options.fix) break;

    const fixed: string[] = [];
    const fixLane = async (result: MergeResult): Promise<void> => {
      const { name, resolve } = result;
      const fixCount = fixCounts.get(name) ?? 0;
      if (!resolve || fixCount >= (await loadLane(context, name)).settings.retries) return;
      fixCounts.set(name, fixCount + 1);
      options.onProgress?.({
        type: "fix-started",
        lanes: [name],
        message: `sent back to ${name}: ${result.message?.split("\n", 1)[0]}. Follow it with: squads logs -f ${name}`,
      });
      const failure = await runFix(context, name, resolve.task, options.signal);
      if (failure) results.set(name, { ...result, fix: failure });
      else fixed.push(name);
    };
    await Promise.all(round.map(fixLane));
    if (fixed.length === 0) break;
    expectedTips = Object.fromEntries(Object.entries(expectedTips ?? {}).filter(([name]) => !fixed.includes(name)));
    pending = names.filter((name) => fixed.includes(name) || results.get(name)?.reason === "dependency");
  }
  return [...results.values()];
}

/** Sends `task` to the lane's session, and waits for the lane to end. Returns what to do if it does not finish. */
async function runFix(
  context: CallContext,
  name: string,
  task: string,
  signal: AbortSignal | undefined,
): Promise<string | null> {
  try {
    await resume(name, { ...context, task });
    const [lane] = await wait([name], { ...context, signal });
    if (lane?.state === "done" || lane?.state === "empty") return null;
    return `Its agent was asked to fix that, and the lane is now ${lane?.state}. See: squads show ${name}`;
  } catch (error) {
    if (signal?.aborted) return `Its agent is still working on that. See: squads show ${name}`;
    if (error instanceof SquadsError) return `Its agent could not be resumed: ${error.message} ${error.fix}`;
    throw error;
  }
}

async function mergeOnce(
  context: CallContext,
  { destination, names }: LaneGroup,
  options: MergeOptions,
): Promise<MergeResult[]> {
  // The queue's lock comes first, so that two merges of the same lanes wait for each other instead of failing.
  using locks = new DisposableStack();
  const isLocked =
    locks.use(await lockMergeQueue(context.stateDirectory, destination.gitCommonDirectory, options)) !== null;
  const rejections = new Map<string, Rejection>();
  const branches = new Map<string, ResultBranch>();
  const entries: QueueEntry[] = [];
  for (const name of names) {
    try {
      if (!isLocked) options.signal?.throwIfAborted();
      const writer = locks.use(await lockEndedLane(context, name, { exact: true }));
      const branch = await validateResultBranch(writer);
      assertExpectedTip(name, branch.tip, options.expectedTips);
      // Throws if a parent's journal is damaged, which in the queue would refuse every lane.
      listDependencies(context.stateDirectory, writer.lane);
      branches.set(name, branch);
      entries.push({ writer, tip: branch.tip });
    } catch (error) {
      if (options.signal?.aborted) rejections.set(name, { reason: "interrupted" });
      else if (error instanceof SquadsError) rejections.set(name, { reason: "refused", error });
      else throw error;
    }
  }

  const queue = entries.length > 0 ? await runMergeQueue(destination, entries, options) : null;
  const commit = queue?.commit ?? null;
  const into = destination.branch ?? commit ?? "HEAD";
  const flags = [
    options.into === undefined ? [] : `--into ${quote(options.into)}`,
    options.squash ? "--squash" : [],
  ].flat();
  return names.map((name) => {
    const { heldBack = [], notices = [] } = branches.get(name) ?? {};
    const notice = queue?.notices.get(name);
    const fields = { name, into, commit, heldBack, notices: notice ? [...notices, `${name}: ${notice}`] : notices };
    const rejection = rejections.get(name) ?? queue?.rejections.get(name);
    const command = ["squads merge", name, ...flags].join(" ");
    const result = createMergeResult(fields, rejection, command);
    // The usual advice, to merge both, is what has just failed.
    return rejection?.reason === "dependency" && names.includes(rejection.dependency)
      ? { ...result, fix: `Once ${rejection.dependency} is merged, run: ${command}` }
      : result;
  });
}

function assertExpectedTip(name: string, tip: string, expectedTips: Record<string, string> = {}): void {
  if (!Object.hasOwn(expectedTips, name) || expectedTips[name] === tip) return;
  throw new SquadsError(
    "lane-changed",
    `it changed after it was reviewed, and is now at ${tip.slice(0, 12)}`,
    `Review it again: squads diff ${name}`,
  );
}
