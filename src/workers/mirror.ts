// The submitter's copy of a remote lane. While the lane is live, commands refresh it from the store and then read it as
// they read a local lane. Once it has ended, the copy is complete, and nothing but a purge needs the store again.

import { readClusterSettings, requireUrl } from "../config/cluster-settings.ts";
import { getErrorMessage, ignoreNotFound, SquadsError } from "../core/errors.ts";
import { isRemote, type LaneState } from "../core/lane-state.ts";
import { SECOND } from "../core/units.ts";
import { readUserBranch } from "../git/lane-git.ts";
import { deleteRequest, readRequests } from "../storage/inbox.ts";
import { readLane } from "../storage/journal.ts";
import { createLaneReader, type LaneReader } from "../storage/lane-reader.ts";
import { readSyncStatus, type SyncStatus, writeSyncStatus } from "../storage/sync-status.ts";
import { sleep } from "../system/clock.ts";
import { isUnwritable } from "../system/disk.ts";
import type { Env } from "../system/env.ts";
import { pathExists } from "../system/files.ts";
import { tryAcquireLock } from "../system/lock.ts";
import { RESUBMISSION, Replica, type StoredLane } from "./replica.ts";
import { getLaneRef, Store } from "./store.ts";

interface Machine {
  stateDirectory: string;
  env: Env;
}

const LISTING_MAX_AGE_MS = SECOND / 2;
/** After a failure, commands that read many lanes must not wait for the store once per lane. */
const FAILURE_MAX_AGE_MS = 2 * SECOND;
/** While the store is unreachable, a new attempt delays its callers by at most this long. */
const RETRY_WAIT_MS = 300;
const STATUS_WRITE_INTERVAL_MS = 5 * SECOND;
const MAX_PARALLEL_PULLS = 4;

interface Listing {
  result: Promise<{ store: Store; refs: Map<string, string> }>;
  expiresAt: number;
  error?: unknown;
}

/** The latest listing of the store, by state directory. One listing serves every lane. */
const listings = new Map<string, Listing>();
const pullQueues: Promise<unknown>[] = [];
let pullCount = 0;

async function openStore(machine: Machine): Promise<Store> {
  return new Store(requireUrl(await readClusterSettings(machine.env), "storeUrl", machine.env), machine);
}

/** Updates the mirror of a live remote lane. If that fails, the lane keeps its last known state, and records why. */
export async function refreshMirror(machine: Machine, lane: LaneState): Promise<void> {
  const reader = createLaneReader(machine.stateDirectory, lane, machine.env);
  const previous = readSyncStatus(reader.paths) ?? { updatedAt: lane.createdAt, error: null };
  let status: SyncStatus;
  try {
    const { store, refs } = await listLanes(machine);
    const isCurrent = (): boolean => refs.get(getLaneRef(lane.id)) === new Replica(store, lane, machine).commit;
    if (!isCurrent()) {
      await limitParallelPulls(async () => {
        using lock = await tryAcquireLock(reader.paths.lock, 10 * SECOND);
        // Another command may have updated, ended or purged the lane meanwhile.
        const current = lock && !isCurrent() && readLane(machine.stateDirectory, lane.name);
        if (current && current.id === lane.id && isRemote(current))
          await pullMirror(store, {
            ...reader,
            lane: { ...current, gitCommonDirectory: lane.gitCommonDirectory, checkout: lane.checkout },
          });
      });
    }
    const { owner = null, pushedAt = 0 } = new Replica(store, lane, machine).manifest ?? {};
    const isOverdue = owner !== null && Date.now() > owner.reportDeadline;
    status = isOverdue
      ? { updatedAt: pushedAt, error: `worker ${owner.worker} has stopped reporting` }
      : { updatedAt: Date.now(), error: null };
  } catch (error) {
    status = { updatedAt: previous.updatedAt, error: getErrorMessage(error) };
  }
  if (status.error === previous.error && status.updatedAt - previous.updatedAt < STATUS_WRITE_INTERVAL_MS) return;
  try {
    ignoreNotFound(() => writeSyncStatus(reader.paths, status));
  } catch (error) {
    if (!isUnwritable(error)) throw error;
  }
}

/** Brings the mirror up to date, and returns its replica. The caller holds the lane's lock. */
export async function pullMirror(store: Store, reader: LaneReader): Promise<Replica> {
  const { lane, paths } = reader;
  if (!pathExists(lane.gitCommonDirectory)) {
    const message = `the repository ${lane.checkout} is gone. If you moved it, run squads there`;
    throw new SquadsError("repository-missing", message, "");
  }
  const replica = new Replica(store, lane, reader);
  const stored = await replica.fetch();
  if (!stored) {
    const fix = `Check storeUrl, or end the lane here with: squads stop ${lane.name}`;
    throw new SquadsError("lane-not-found", `The store ${store.url} does not have lane "${lane.name}".`, fix);
  }
  if (stored.commit === replica.commit) return replica;
  await assertBranchCanMove(reader, replica, stored);

  // The inbox of a mirror holds the requests that were sent, until the lane's journal has them.
  const requests = readRequests(paths).filter((request) => request.type === "resume");
  const receivedIds = requests.map(({ id }) => id).filter((id) => stored.journal.includes(JSON.stringify(id)));
  const hasLateFollowUp = requests.some(({ id, followUp }) => followUp !== null && !receivedIds.includes(id));
  await replica.apply(stored, hasLateFollowUp && !stored.manifest.isLive ? [RESUBMISSION] : []);
  for (const id of receivedIds) deleteRequest(paths, id);
  return replica;
}

/** Deletes the lane's ref. Its objects stay in the store until that is pruned. */
export async function deleteStoredLane(reader: LaneReader, { force }: { force: boolean }): Promise<void> {
  try {
    await new Replica(await openStore(reader), reader.lane, reader).deleteFromStore();
  } catch (error) {
    if (!(error instanceof SquadsError)) throw error;
    const alternative = `To purge it here and leave it in the store: squads rm --purge --force ${reader.lane.name}`;
    if (!force) throw new SquadsError(error.code, error.message, `${error.fix}\n${alternative}`);
  }
}

async function assertBranchCanMove(reader: LaneReader, replica: Replica, stored: StoredLane): Promise<void> {
  const [from, to] = [replica.manifest?.branchTip ?? null, stored.manifest.branchTip];
  if (to === null || to === from) return;
  const { branch } = reader.lane;
  const { tip, checkedOutAt } = await readUserBranch(reader);
  if (checkedOutAt) {
    const message = `${branch} has new commits, but is checked out in ${checkedOutAt}. Switch that to another branch`;
    throw new SquadsError("branch-checked-out", message, "");
  }
  // An interrupted pull can leave the branch at a later tip of the lane's than `from`.
  if (tip === null || from === null || tip === from || (await replica.containsCommit(stored, tip))) return;
  const message = `${branch} was changed here while the lane ran. Keep your commits with: git branch -m ${branch} NAME`;
  throw new SquadsError("lane-changed", message, "");
}

function listLanes(machine: Machine): Listing["result"] {
  const previous = listings.get(machine.stateDirectory);
  if (previous && performance.now() < previous.expiresAt) return previous.result;
  const attempt = openStore(machine).then(async (store) => ({ store, refs: await store.listRefs(getLaneRef("*")) }));
  const previousFailure = previous?.error ? [sleep(RETRY_WAIT_MS).then(() => Promise.reject(previous.error))] : [];
  const listing: Listing = { result: Promise.race([attempt, ...previousFailure]), expiresAt: Infinity };
  attempt.then(
    () => Object.assign(listing, { result: attempt, expiresAt: performance.now() + LISTING_MAX_AGE_MS }),
    (error) => Object.assign(listing, { error, expiresAt: performance.now() + FAILURE_MAX_AGE_MS }),
  );
  listings.set(machine.stateDirectory, listing);
  return listing.result;
}

function limitParallelPulls(pull: () => Promise<void>): Promise<void> {
  const index = pullCount++ % MAX_PARALLEL_PULLS;
  const result = Promise.resolve(pullQueues[index]).then(pull, pull);
  pullQueues[index] = result;
  return result;
}
