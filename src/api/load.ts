import { join } from "node:path";
import { ignoreErrorCodes, SquadsError } from "../core/errors.ts";
import { isLive, isRemote, type LaneState } from "../core/lane-state.ts";
import { formatList, truncateToLine } from "../core/text.ts";
import { SECOND } from "../core/units.ts";
import { addMergeStatuses } from "../merge/merge-status.ts";
import { recordLaneEnd } from "../scheduler/lane-end.ts";
import { hasLivenessReader } from "../scheduler/liveness-fifo.ts";
import { readActivity } from "../storage/activity.ts";
import { readLane } from "../storage/journal.ts";
import { createLaneReader, type LaneReader } from "../storage/lane-reader.ts";
import { type Lane, toLaneView } from "../storage/lane-view.ts";
import { createLaneWriter, type LaneWriter } from "../storage/lane-writer.ts";
import { getLanePaths } from "../storage/paths.ts";
import { logSupervisorErrors } from "../storage/supervisor-errors.ts";
import { isUnwritable } from "../system/disk.ts";
import { mapInSlices, runInSlice } from "../system/event-loop.ts";
import { listDirectory, pathExists } from "../system/files.ts";
import { tryAcquireLock } from "../system/lock.ts";
import { isAlive } from "../system/processes.ts";
import { publishManualCommits } from "../worktree/publish.ts";
import type { CallContext } from "./context.ts";
import { isValidLaneName } from "./names.ts";
import { relocateLanes } from "./repository.ts";

export const LOCK_TIMEOUT_MS: number = 10 * SECOND;

/** Returns the name of the lane that has `nameOrPrefix` as its name or, unless `exact`, as a unique prefix. */
export function resolveLaneName({ stateDirectory }: CallContext, nameOrPrefix: string, { exact = false } = {}): string {
  const hasJournal = (name: string): boolean => pathExists(getLanePaths(stateDirectory, name).journal);
  if (isValidLaneName(nameOrPrefix) && hasJournal(nameOrPrefix)) return nameOrPrefix;
  const matches = listDirectory(join(stateDirectory, "lanes")).filter(
    (name) => nameOrPrefix && !exact && name.startsWith(nameOrPrefix) && hasJournal(name),
  );
  // A prefix matches a removed lane only if it matches no other.
  const isRemoved = (name: string): boolean =>
    Boolean(ignoreErrorCodes(UNREADABLE_CODES, () => readLane(stateDirectory, name))?.removedAt);
  const unremoved = matches.length > 1 && matches.length < 100 ? matches.filter((name) => !isRemoved(name)) : [];
  const [name, otherName] = unremoved.length > 0 ? unremoved : matches;
  if (otherName) {
    throw new SquadsError(
      "ambiguous-name",
      `Lane prefix "${nameOrPrefix}" is ambiguous: it matches ${formatList(matches.sort(), 8)}`,
      "Pass more of the name.",
    );
  }
  if (name) return name;
  throw new SquadsError(
    "lane-not-found",
    `No lane named "${truncateToLine(nameOrPrefix, 80)}"`,
    `${exact ? "Pass the full name. " : ""}List the lanes with: squads ls --all --removed`,
  );
}

/** The codes of the errors that reading an invalid journal throws. */
export const UNREADABLE_CODES: string[] = ["journal-damaged", "format-unsupported"];

/** Reads a lane. If its journal says that it is live but nothing supervises it, ends it as `interrupted`. */
export async function loadLane(context: CallContext, name: string): Promise<LaneState> {
  const lane = await readCurrentLane(context, name);
  if (!isLive(lane)) await publishManualCommits(createLaneReader(context.stateDirectory, lane, context.env));
  if (!isLive(lane) || isSupervised(context.stateDirectory, lane)) return lane;
  // Recording the interruption is optional: it is also true in a state directory that cannot be written.
  using writer = await tryLockLane(context, name, 2 * SECOND).catch((error) => {
    if (isUnwritable(error)) return null;
    throw error;
  });
  return writer?.lane ?? readWithInterruption(context.stateDirectory, () => requireLane(context, name));
}

/** Whether the lane's watchdog or supervisor is running, or a cluster is responsible for the lane. */
export function isSupervised(stateDirectory: string, lane: LaneState): boolean {
  if (isRemote(lane)) return true;
  // The FIFO cannot be opened in a write-protected state directory.
  return ignoreErrorCodes(["EACCES"], () => hasLivenessReader(stateDirectory, lane.name)) ?? isAlive(lane.watchdog);
}

/** Returns the state from `read`, as `interrupted` if it is live but nothing supervises it. Records nothing. */
export function readWithInterruption(stateDirectory: string, read: () => LaneState): LaneState {
  const isOrphaned = (lane: LaneState): boolean => isLive(lane) && !isSupervised(stateDirectory, lane);
  let lane = read();
  if (!isOrphaned(lane)) return lane;
  // The supervisor may have ended the lane between the read and the check.
  lane = read();
  return isOrphaned(lane) ? { ...lane, ...describeInterruption(lane) } : lane;
}

/** Opens a lane without its lock, to read its worktree or checkpoints. */
export async function openLaneReadOnly(
  context: CallContext,
  nameOrPrefix: string,
  load = loadLane,
): Promise<LaneReader> {
  const stored = await load(context, resolveLaneName(context, nameOrPrefix));
  const [lane = stored] = await relocateLanes(context, [stored]);
  return createLaneReader(context.stateDirectory, lane, context.env);
}

/** Returns the public views of `lanes`, with `merged` and `conflicts` as git reports them. */
export async function toLaneViews(context: CallContext, lanes: LaneState[]): Promise<Lane[]> {
  const relocated = await relocateLanes(context, lanes);
  return addMergeStatuses(
    context,
    await mapInSlices(relocated, (lane) => ({ lane, view: toLaneView(context.stateDirectory, lane) })),
  );
}

/** A lane that no other command can start, end or change until this is disposed. */
export type LockedLane = LaneWriter & Disposable;

export async function lockLane(context: CallContext, name: string): Promise<LockedLane> {
  const writer = await tryLockLane(context, name, LOCK_TIMEOUT_MS).catch((error) => {
    throw isUnwritable(error) ? createUnwritableError(context, name) : error;
  });
  if (!writer) throw createLaneLockedError(name);
  return writer;
}

export async function lockEndedLane(
  context: CallContext,
  nameOrPrefix: string,
  { exact = false } = {},
): Promise<LockedLane> {
  const { name } = await readCurrentLane(context, resolveLaneName(context, nameOrPrefix, { exact }));
  const writer = await lockLane(context, name);
  if (!isLive(writer.lane)) return writer;
  writer[Symbol.dispose]();
  throw createLaneLiveError(writer.lane);
}

export function createLaneLiveError({ name, state }: LaneState): SquadsError {
  return new SquadsError(
    "lane-live",
    `Lane "${name}" is ${state}`,
    `Wait for it with \`squads wait ${name}\`, or stop it with \`squads stop ${name}\`.`,
  );
}

export function createLaneLockedError(name: string): SquadsError {
  return new SquadsError(
    "lane-locked",
    `Another squads command is using lane "${name}"`,
    "Wait for that command, or exit its `squads open --agent` session.",
  );
}

export function createLanePurgedError(name: string): SquadsError {
  return new SquadsError("lane-not-found", `Lane "${name}" has been purged`, "List the lanes with: squads ls --all");
}

async function tryLockLane(context: CallContext, name: string, timeoutMs: number): Promise<LockedLane | null> {
  const { stateDirectory, env } = context;
  const { id } = requireLane(context, name);
  const paths = getLanePaths(stateDirectory, name);
  using resources = new DisposableStack();
  const lock = await tryAcquireLock(paths.lock, timeoutMs).catch((error) => {
    throw pathExists(paths.journal) ? error : createLanePurgedError(name);
  });
  if (!resources.use(lock)) return null;
  const lane = requireLane(context, name);
  // The previous holder purged the lane, and a new lane with another lock file has taken its name.
  if (lane.id !== id) throw createLanePurgedError(name);

  const writer = createLaneWriter(stateDirectory, lane, env);
  if (isLive(lane) && !isSupervised(stateDirectory, lane)) {
    logSupervisorErrors(writer);
    await recordLaneEnd(
      writer,
      describeInterruption(lane),
      readActivity(paths, lane)?.activeTimeMs ?? lane.activeTimeMs,
    );
  }
  if (!isLive(writer.lane)) {
    await recordRepositoryMove(context, writer);
    await publishManualCommits(writer);
  }
  const ownedResources = resources.move();
  return Object.assign(writer, { [Symbol.dispose]: () => ownedResources.dispose() });
}

async function recordRepositoryMove(context: CallContext, { lane, journal }: LaneWriter): Promise<void> {
  const [{ gitCommonDirectory, checkout } = lane] = await relocateLanes(context, [lane]);
  if (gitCommonDirectory === lane.gitCommonDirectory) return;
  journal.append({ type: "repository-moved", gitCommonDirectory, checkout });
}

function describeInterruption(lane: LaneState): { state: "interrupted"; reason: null; message: string } {
  const message = isAlive(lane.agent)
    ? "its supervisor is gone, and its agent was left running"
    : "all its processes died";
  return { state: "interrupted", reason: null, message };
}

/** Reads a lane, after refreshing it from the store if it is live on a worker. */
async function readCurrentLane(context: CallContext, name: string): Promise<LaneState> {
  const lane = await runInSlice(() => requireLane(context, name));
  if (!isRemote(lane)) return lane;
  const [relocated = lane] = pathExists(lane.gitCommonDirectory) ? [] : await relocateLanes(context, [lane]);
  await (await import("../workers/mirror.ts")).refreshMirror(context, relocated);
  return requireLane(context, name);
}

function requireLane({ stateDirectory }: CallContext, name: string): LaneState {
  const lane = readLane(stateDirectory, name);
  if (!lane) throw createLanePurgedError(name);
  return lane;
}

function createUnwritableError({ stateDirectory }: CallContext, name: string): SquadsError {
  return new SquadsError(
    "state-unwritable",
    `Cannot change lane "${name}": the state directory ${stateDirectory} is full or read-only.`,
    `Make it writable, or export the lane's files to another disk: squads restore ${name} --to DIR`,
  );
}
