import { hash } from "node:crypto";
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { GitContext } from "../git/git.ts";
import {
  type ChangeSize,
  type ChangeSource,
  getBranchCommits,
  readBranchTips,
  readTargetCommits,
} from "../git/lane-change.ts";
import { skipStaleTip } from "../git/lane-git.ts";
import { mergeCommitPairs } from "../git/merge-tree.ts";
import { readCacheFile, writeCacheFile } from "../storage/cache-file.ts";
import type { Lane } from "../storage/lane-view.ts";
import { getLanePaths } from "../storage/paths.ts";
import { decodeBytePath } from "../system/byte-path.ts";
import type { Env } from "../system/env.ts";
import { filterInSlices, mapInSlices, yieldIfDue } from "../system/event-loop.ts";
import { pathExists } from "../system/files.ts";
import { getMergeGit } from "./merged.ts";
import { type BranchCommits, computeTargetStatuses, type LaneTip, type TargetStatus } from "./target-status.ts";

/** How a lane's result relates to its target. */
interface MergeStatus {
  merged: boolean;
  conflicts: Lane["conflicts"];
  /** Null if the counts of the result commit apply. */
  changes: ChangeSize | null;
}

interface StatusInput extends LaneTip, BranchCommits {
  /** Identifies all that the status depends on. */
  key: string;
}

interface CacheEntry extends TargetStatus {
  key: string;
}

export interface StatusOptions {
  /** With false, `conflicts.lanes` stays empty. That saves a trial merge for each pair of lanes that overlap. */
  compareLanes?: boolean;
}

/** The rows of a repository's cache: whether two tips conflict, by their ids, and then an entry per lane. */
type CacheRows = [pairs?: Record<string, boolean>, ...entries: [name: string, entry: CacheEntry][]];

/** The number of pairs grows quadratically, so only this many unmerged lanes are compared with each other. */
const MAX_COMPARED_LANES = 100;

/** Selects the fields that `getMergeStatuses` reads, for callers that store them. */
export function toChangeSource(lane: ChangeSource): ChangeSource {
  const { name, gitCommonDirectory, checkout, branch, base, target, result, mergeRecords, dependencyCommits } = lane;
  return { name, gitCommonDirectory, checkout, branch, base, target, result, mergeRecords, dependencyCommits };
}

/** Returns the views with `merged`, `conflicts` and `changes` as git reports them now. */
export async function addMergeStatuses<View extends Lane>(
  { stateDirectory, env }: { stateDirectory: string; env: Env },
  rows: { lane: ChangeSource; view: View }[],
  options: StatusOptions = {},
): Promise<View[]> {
  const statuses = await getMergeStatuses(
    stateDirectory,
    env,
    rows.map(({ lane }) => lane),
    options,
  );
  return mapInSlices(rows, ({ view }) => {
    const status = statuses.get(view.name);
    if (!status) return view;
    return { ...view, merged: status.merged, conflicts: status.conflicts, changes: status.changes ?? view.changes };
  });
}

/**
 * Returns the status of each lane that has a result, by name. A lane is omitted if git cannot read its commits.
 * While no branch has moved, this costs one git process per repository.
 */
async function getMergeStatuses(
  stateDirectory: string,
  env: Env,
  lanes: ChangeSource[],
  options: StatusOptions,
): Promise<Map<string, MergeStatus>> {
  const finished = lanes.filter(({ result }) => result !== null);
  const statuses = new Map<string, MergeStatus>();
  for (const [repository, group] of Map.groupBy(finished, (lane) => lane.gitCommonDirectory)) {
    const entries = await getRepositoryStatuses(stateDirectory, env, repository, group, options).catch(() => []);
    for (const [name, status] of entries) statuses.set(name, status);
  }
  return statuses;
}

async function getRepositoryStatuses(
  stateDirectory: string,
  env: Env,
  repository: string,
  lanes: ChangeSource[],
  { compareLanes = true }: StatusOptions,
): Promise<[string, MergeStatus][]> {
  const cachePath = join(stateDirectory, "merge-status", `${hash("sha1", repository)}.jsonl`);
  const [inputs, [cachedPairs = {}, ...cachedEntries]] = await Promise.all([
    readStatusInputs({ env, gitDir: repository }, lanes),
    readCacheFile(cachePath, repository) as Promise<CacheRows>,
  ]);
  const entries = new Map(cachedEntries);

  await using resources = new AsyncDisposableStack();
  let trialContext: GitContext | undefined;
  const getTrialGit = async ({ lane }: LaneTip): Promise<GitContext> => {
    // Trial merges must not fill the user's object store, nor download the blobs of a partial clone.
    trialContext ??= {
      ...getMergeGit(lane, { ...env, GIT_NO_LAZY_FETCH: "1" }),
      variables: {
        GIT_OBJECT_DIRECTORY: resources.use(await mkdtempDisposable(join(tmpdir(), "squads-objects-"))).path,
        GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(repository, "objects")),
      },
    };
    return trialContext;
  };

  const stale = inputs.filter(({ lane, key }) => entries.get(lane.name)?.key !== key);
  for (const { lane } of stale) entries.delete(lane.name);
  for (const group of Map.groupBy(stale, (input) => `${input.targetCommits} ${input.otherCommits}`).values()) {
    const [first] = group as [StatusInput];
    const statuses = await computeTargetStatuses(await getTrialGit(first), group, first);
    for (const { lane, key } of group) {
      const status = statuses.get(lane.name);
      if (status) entries.set(lane.name, { key, ...status });
    }
  }

  const pairs = compareLanes ? await listOverlappingPairs(inputs, entries) : [];
  const unknownPairs = pairs.filter(({ key }) => cachedPairs[key] === undefined);
  const computedPairs = unknownPairs[0]
    ? await computePairConflicts(await getTrialGit(unknownPairs[0].first), unknownPairs)
    : {};
  const pairResults = { ...cachedPairs, ...computedPairs };

  if (trialContext) {
    const retained = await filterInSlices([...entries], ([name]) =>
      pathExists(getLanePaths(stateDirectory, name).directory),
    );
    const recentPairs = Object.fromEntries(Object.entries(pairResults).slice(-(MAX_COMPARED_LANES ** 2)));
    await writeCacheFile(cachePath, repository, [recentPairs, ...retained] satisfies CacheRows);
  }

  const statuses = new Map<string, MergeStatus>();
  for (const { lane } of inputs) {
    const entry = entries.get(lane.name);
    if (!entry) continue;
    const { merged, changes, conflictPaths } = entry;
    statuses.set(lane.name, { merged, changes, conflicts: { paths: conflictPaths, lanes: [] } });
  }
  for (const { first, second } of pairs.filter(({ key }) => pairResults[key])) {
    statuses.get(first.lane.name)?.conflicts.lanes.push(second.lane.name);
    statuses.get(second.lane.name)?.conflicts.lanes.push(first.lane.name);
  }
  return [...statuses];
}

async function readStatusInputs(gitContext: GitContext, lanes: ChangeSource[]): Promise<StatusInput[]> {
  const listOtherBranches = ({ mergeRecords, target }: ChangeSource): string[] =>
    mergeRecords.flatMap(({ branch }) => (branch && branch !== target ? branch : []));
  const branches = lanes.flatMap((lane) => [lane.target ?? [], listOtherBranches(lane)].flat());
  const [tips, laneHashes] = await Promise.all([
    readBranchTips(gitContext, ["squads", ...branches]),
    mapInSlices(lanes, (lane) => hash("sha1", JSON.stringify(toChangeSource(lane)), "base64")),
  ]);
  const commitsByTarget = new Map<string, string[]>();
  const commitsByBranch = new Map<string, string[]>();
  const getCommits = (branch: string): string[] =>
    commitsByBranch.getOrInsertComputed(branch, () => getBranchCommits(tips, branch));
  const inputs: StatusInput[] = [];
  for (const lane of lanes) {
    await yieldIfDue();
    const targetKey = `${lane.target} ${lane.checkout}`;
    let targetCommits = commitsByTarget.get(targetKey) ?? getCommits(lane.target ?? "");
    if (targetCommits.length === 0 && !commitsByTarget.has(targetKey))
      targetCommits = await readTargetCommits(lane, gitContext.env);
    commitsByTarget.set(targetKey, targetCommits);
    const otherCommits = listOtherBranches(lane).flatMap(getCommits);
    const tip = skipStaleTip(lane, tips.get(`refs/heads/${lane.branch}`) ?? null) ?? lane.result?.commit ?? lane.base;
    const key = `${laneHashes[inputs.length]} ${tip} ${targetCommits} ${otherCommits}`;
    inputs.push({ lane, tip, targetCommits, otherCommits, key });
  }
  return inputs;
}

interface Candidate extends LaneTip {
  paths: Set<string>;
}

interface LanePair {
  key: string;
  first: Candidate;
  second: Candidate;
}

/** Lists the pairs of unmerged lanes that have the same target and change the same path, unless one started after the other. */
async function listOverlappingPairs(inputs: StatusInput[], entries: Map<string, CacheEntry>): Promise<LanePair[]> {
  const getPaths = ({ lane }: LaneTip): string[] => entries.get(lane.name)?.changedPaths ?? [];
  const candidates = await mapInSlices(
    inputs.filter((input) => getPaths(input).length > 0).slice(0, MAX_COMPARED_LANES),
    (input): Candidate => ({ ...input, paths: new Set(getPaths(input)) }),
  );
  const dependsOn = (child: LaneTip, parent: LaneTip): boolean =>
    child.lane.dependencyCommits.some(({ name }) => name === parent.lane.name);
  const pairs = await mapInSlices(candidates, (first, index) =>
    candidates.slice(index + 1).flatMap((second) => {
      if (first.lane.target !== second.lane.target || dependsOn(first, second) || dependsOn(second, first)) return [];
      return first.paths.isDisjointFrom(second.paths) ? [] : { key: `${first.tip} ${second.tip}`, first, second };
    }),
  );
  return pairs.flat();
}

async function computePairConflicts(gitContext: GitContext, pairs: LanePair[]): Promise<Record<string, boolean>> {
  const tips = pairs.map(({ first, second }) => [first.tip, second.tip]);
  const merges = await mergeCommitPairs(gitContext, tips).catch(() => []);
  return Object.fromEntries(
    await mapInSlices(pairs, ({ key, first, second }, index) => {
      const conflicts = merges[index]?.conflicts?.map(decodeBytePath) ?? [];
      return [key, conflicts.some((path) => first.paths.has(path) && second.paths.has(path))];
    }),
  );
}
