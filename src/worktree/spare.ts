import { mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { Baseline, getBaselineIndexPath } from "../checkpoints/baseline.ts";
import { ignoreNotFound } from "../core/errors.ts";
import { MB, SECOND } from "../core/units.ts";
import { runGit } from "../git/git.ts";
import type { PrivateRepository } from "../git/private-paths.ts";
import { getRepositoryKey } from "../git/repository-key.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import type { LanePaths } from "../storage/paths.ts";
import { sleep } from "../system/clock.ts";
import { ensurePrivateDirectory } from "../system/directories.ts";
import { assertFreeDiskSpace } from "../system/disk.ts";
import { listDirectory, pathExists, readRegularFile, readScratchJson, replaceFile } from "../system/files.ts";
import { tryAcquireLock } from "../system/lock.ts";
import { checkOutCommit, getSourceGit } from "./checkout.ts";
import { unregisterLinkedWorktree } from "./linked-worktree.ts";
import { moveToTrash } from "./trash.ts";

/**
 * Files that were checked out in advance, for a repository where that is slow. They are written at their final path and
 * never moved. A lane claims them by renaming their record: a directory with `spare.json` and the baseline index.
 */
export interface Spare {
  /** The user's common git directory. */
  repo: string;
  worktree: string;
  commit: string;
  /** False during the checkout, and absent from a format 1 spare, which is therefore replaced. */
  isComplete?: boolean;
}

const MIN_FILE_COUNT = 20_000;
const MIN_SLOW_FILE_COUNT = 1000;
const MIN_SLOW_BYTES = 20 * MB;

/** Assigns the repository's spare, if it has one, to a new lane. Of concurrent callers, one succeeds. */
export function claimSpare(stateDirectory: string, gitCommonDirectory: string, paths: LanePaths): Spare | null {
  const record = join(stateDirectory, "spares", getRepositoryKey(gitCommonDirectory));
  if (!isSpareReady(readSpare(record), gitCommonDirectory)) return null;
  ignoreNotFound(() => renameSync(record, paths.baseline));
  return readSpare(paths.baseline);
}

/** Returns the spare that the lane has claimed and not yet used. */
export function getClaimedSpare({ lane, paths }: LaneReader): Spare | null {
  const spare = lane.worktreeStatus === "none" ? readSpare(paths.baseline) : null;
  return spare && pathExists(spare.worktree) ? spare : null;
}

/** Whether the lane's checkout was large or slow enough for a spare to speed up the next lane. */
export function needsSpare({ paths, lane }: LaneReader): boolean {
  if (readSpare(paths.baseline)) return true;
  using baseline = new Baseline(paths, lane);
  const { fileCount, bytes } = baseline.getTotalSize();
  if (lane.checkoutMs <= SECOND) return fileCount >= MIN_FILE_COUNT;
  // On a busy machine any checkout can be slow, so the repository must also explain the duration.
  const hasFilter = /\bfilter=/.test(readRegularFile(join(lane.worktree, ".gitattributes")) ?? "");
  return hasFilter || fileCount >= MIN_SLOW_FILE_COUNT || bytes >= MIN_SLOW_BYTES;
}

export async function createSpare(
  stateDirectory: string,
  source: Pick<PrivateRepository, "gitCommonDirectory" | "checkout" | "env">,
  commit: string,
): Promise<void> {
  const key = getRepositoryKey(source.gitCommonDirectory);
  const record = join(ensurePrivateDirectory(stateDirectory, "spares"), key);
  using lock = await lockSpare(stateDirectory, key);
  if (!lock || isSpareReady(readSpare(record), source.gitCommonDirectory)) return;
  removeSpare(stateDirectory, record);

  const worktree = join(ensurePrivateDirectory(stateDirectory, "worktrees"), `tree-${Date.now().toString(36)}-${key}`);
  const writeRecord = (isComplete: boolean): void => {
    const spare: Spare = { repo: source.gitCommonDirectory, worktree, commit, isComplete };
    replaceFile(join(ensurePrivateDirectory(record), "spare.json"), JSON.stringify(spare));
  };
  try {
    writeRecord(false);
    mkdirSync(worktree);
    const gitContext = { ...(await getSourceGit(source, "", worktree)), index: getBaselineIndexPath(record) };
    await checkOutCommit(gitContext, commit);
    assertFreeDiskSpace(worktree);
    // Git rereads files that are as new as their index in every command, so the index is rewritten a second later.
    await sleep(SECOND);
    await runGit(gitContext, ["update-index", "--force-write-index"], { config: ["index.sparse=false"] });
    writeRecord(true);
  } catch (error) {
    removeSpare(stateDirectory, record);
    throw error;
  }
}

/** Lists the spares of one repository, or of all if `gitCommonDirectory` is null. */
export function listSpares(
  stateDirectory: string,
  gitCommonDirectory: string | null,
): (Spare & { remove(): Promise<boolean> })[] {
  return listDirectory(join(stateDirectory, "spares")).flatMap((key) => {
    const record = join(stateDirectory, "spares", key);
    const spare = readSpare(record);
    if (!spare || (gitCommonDirectory !== null && spare.repo !== gitCommonDirectory)) return [];
    const remove = async (): Promise<boolean> => {
      using lock = await lockSpare(stateDirectory, key, 30 * SECOND);
      if (lock) removeSpare(stateDirectory, record);
      return lock !== null;
    };
    return { ...spare, remove };
  });
}

function removeSpare(stateDirectory: string, record: string): void {
  // The record is claimed first, as a lane would claim it, so that a lane never loses a spare that it is using.
  const claimedRecord = join(dirname(record), `removing-${process.pid}`);
  ignoreNotFound(() => renameSync(record, claimedRecord));
  const spare = readSpare(claimedRecord);
  if (spare) {
    moveToTrash(stateDirectory, spare.worktree);
    unregisterLinkedWorktree({ gitCommonDirectory: spare.repo, worktree: spare.worktree });
  }
  rmSync(claimedRecord, { recursive: true, force: true });
}

function isSpareReady(spare: Spare | null, gitCommonDirectory: string): boolean {
  return spare?.repo === gitCommonDirectory && spare.isComplete === true && pathExists(spare.worktree);
}

function readSpare(record: string): Spare | null {
  return readScratchJson(join(record, "spare.json"));
}

function lockSpare(stateDirectory: string, key: string, timeoutMs = 0): Promise<Disposable | null> {
  return tryAcquireLock(join(ensurePrivateDirectory(stateDirectory, "locks"), `spare-${key}`), timeoutMs);
}
