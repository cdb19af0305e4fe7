import { lstatSync } from "node:fs";
import { CheckpointStore } from "../checkpoints/store.ts";
import { getErrorMessage, hasErrorCode, ignoreNotFound } from "../core/errors.ts";
import { isFinished } from "../core/lane-state.ts";
import { formatList } from "../core/text.ts";
import { DAY } from "../core/units.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import type { Lane } from "../storage/lane-view.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { resolveBytePath } from "../system/byte-path.ts";
import { type Env, getSystemPath } from "../system/env.ts";
import { pathExists } from "../system/files.ts";
import { runProcess } from "../system/run-process.ts";
import { listSpares } from "../worktree/spare.ts";
import { emptyTrash } from "../worktree/trash.ts";
import { type CallOptions, createCallContext, requireRepository } from "./context.ts";
import { listLanes } from "./list.ts";
import { lockEndedLane } from "./load.ts";
import { purgeLockedLane, removeLockedLane } from "./remove.ts";
import { findPurgeObjections, findRemovalObjections, getLastTip, isTipDelivered } from "./unmerged-work.ts";

export interface CleanOptions extends CallOptions {
  /** The lanes of every repository, not only of the one that contains `cwd`. */
  all?: boolean | undefined;
  dryRun?: boolean | undefined;
  /** Do not wait 30 days to purge a removed lane whose target has all its work. */
  purge?: boolean | undefined;
}

export interface CleanResult {
  name: string;
  why: "merged" | "empty" | "removed" | "spare";
  action: "removed" | "purged" | "kept";
  /** The disk space that the action frees. */
  bytes: number;
  /** Why the lane was not removed, or not purged. */
  kept: string[];
}

const RETENTION_MS = 30 * DAY;

/** Removes every merged or empty lane, purges those removed over 30 days ago, and deletes the spare worktree. */
export async function clean(options: CleanOptions = {}): Promise<CleanResult[]> {
  const { all, dryRun, purge } = options;
  const context = createCallContext(options);
  const gitCommonDirectory = all ? null : (await requireRepository(context)).gitCommonDirectory;
  const isCandidate = ({ state, finished, merged, removedAt }: Lane): boolean =>
    removedAt === null ? state === "empty" || (finished && merged) : purge || isExpired(Date.parse(removedAt));

  if (!dryRun) emptyTrash(context.stateDirectory);
  const results: CleanResult[] = [];
  const lanes = await listLanes({ ...context, all, removed: true }, { compareLanes: false });
  for (const { name, state, removedAt } of lanes.filter(isCandidate)) {
    try {
      using writer = await lockEndedLane(context, name, { exact: true });
      const isInScope = all || writer.lane.gitCommonDirectory === gitCommonDirectory;
      const result = isInScope ? await cleanLockedLane(writer, options, listUnstartedChildren(lanes, name)) : null;
      if (result) results.push(result);
    } catch (error) {
      // Another command has resumed or purged the lane since it was listed.
      if (hasErrorCode(error, "lane-live", "lane-not-found")) continue;
      const why = removedAt !== null ? "removed" : state === "empty" ? "empty" : "merged";
      results.push({ name, why, action: "kept", bytes: 0, kept: [getErrorMessage(error)] });
    }
  }
  for (const spare of listSpares(context.stateDirectory, gitCommonDirectory)) {
    const bytes = await measureDiskUsage(spare.worktree, context.env);
    if (!dryRun && !(await spare.remove())) continue;
    results.push({ name: spare.worktree, why: "spare", action: "removed", bytes, kept: [] });
  }
  return results;
}

/** A lane reads its parents when it starts, so it fails if one was purged before that. */
function listUnstartedChildren(lanes: Lane[], parent: string): string[] {
  return lanes.flatMap(({ name, after, attempts, removedAt }) =>
    attempts === 0 && removedAt === null && after.includes(parent) ? name : [],
  );
}

/** Checks every precondition on the locked state, because the listing may be out of date. */
async function cleanLockedLane(
  writer: LaneWriter,
  { dryRun, purge }: CleanOptions,
  unstartedChildren: string[],
): Promise<CleanResult | null> {
  const { name, state, removedAt } = writer.lane;
  const hasExpired = removedAt !== null && isExpired(removedAt);
  const result: CleanResult = { name, why: "removed", action: "kept", bytes: 0, kept: [] };
  const formatObjections = (objections: string[], command: string): string[] => [
    `it has ${objections.join("; ")}. To delete it anyway, run: squads ${command} ${name}`,
  ];

  if (removedAt === null) {
    const tip = await getLastTip(writer);
    if (!isFinished(writer.lane)) return null;
    result.why = state === "empty" && tip === writer.lane.result?.commit ? "empty" : "merged";
    // A lane that was merged with `--into` is listed as merged, though its target lacks it.
    const objections = (await isTipDelivered(writer, tip))
      ? await findRemovalObjections(writer, tip)
      : ["commits that its target lacks"];
    if (objections.length > 0) return { ...result, kept: formatObjections(objections, "rm") };
    const bytes = await measureWorktree(writer);
    const blockers = dryRun ? [] : await removeLockedLane(writer);
    if (blockers.length > 0) return { ...result, kept: blockers.map(({ message }) => message) };
    Object.assign(result, { action: "removed", bytes });
  }
  if (!purge && !hasExpired) return removedAt === null ? result : null;

  // The worktree is gone by now, so nothing can be added to the lane after this check.
  const objections = await findPurgeObjections(writer, hasExpired);
  if (unstartedChildren.length > 0)
    objections.push(`a dependent lane that has not started: ${formatList(unstartedChildren)}`);
  if (objections.length > 0) return { ...result, kept: formatObjections(objections, "rm --purge") };
  const bytes = result.bytes + (await measureDiskUsage(writer.paths.directory, writer.env));
  if (!dryRun) await purgeLockedLane(writer);
  return { ...result, action: "purged", bytes };
}

function isExpired(removedAt: number): boolean {
  return Date.now() - removedAt > RETENTION_MS;
}

/** Excludes large files, which removal moves into the lane's directory. */
async function measureWorktree({ lane, paths, env }: LaneReader): Promise<number> {
  if (lane.worktreeStatus === "removed") return 0;
  const snapshot = await new CheckpointStore(paths.checkpoints, env).read();
  const largeFileBytes = [...(snapshot?.large.keys() ?? [])]
    .map((path) => ignoreNotFound(() => lstatSync(resolveBytePath(lane.worktree, path)).blocks * 512) ?? 0)
    .reduce((sum, bytes) => sum + bytes, 0);
  return Math.max(0, (await measureDiskUsage(lane.worktree, env)) - largeFileBytes);
}

async function measureDiskUsage(path: string, env: Env): Promise<number> {
  if (!pathExists(path)) return 0;
  const { stdout } = await runProcess("du", ["-sk", path], { env: { PATH: getSystemPath(env) } });
  return (Number.parseInt(stdout.toString(), 10) || 0) * 1024;
}
