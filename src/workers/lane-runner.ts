import { renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { Checkpointer } from "../checkpoints/checkpointer.ts";
import { getErrorMessage } from "../core/errors.ts";
import { isLive, type LaneState } from "../core/lane-state.ts";
import { formatList } from "../core/text.ts";
import { SECOND } from "../core/units.ts";
import { loadProvider } from "../providers/index.ts";
import { setRemoteBatchBudget } from "../scheduler/batch.ts";
import { hasLivenessReader } from "../scheduler/liveness-fifo.ts";
import { spawnWatchdog } from "../scheduler/watchdog.ts";
import { readActivity } from "../storage/activity.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { getAttemptPath } from "../storage/paths.ts";
import { POLL_INTERVAL_MS, sleep, waitUntil } from "../system/clock.ts";
import { ensurePrivateDirectory, getCodeCacheDirectory } from "../system/directories.ts";
import { pathExists } from "../system/files.ts";
import { isAlive, sendSignal } from "../system/processes.ts";
import { hasWorktree } from "../worktree/build.ts";
import { getCheckpointSource } from "../worktree/checkpoint-source.ts";
import { terminateLaneProcesses } from "../worktree/lane-processes.ts";
import { removeWorktree } from "../worktree/remove.ts";
import { removeStaleFiles } from "../worktree/stale-files.ts";
import { createOwner, deliverRequest, openLane } from "./claim.ts";
import type { Heartbeat } from "./heartbeat.ts";
import type { ActiveJob, RemoteRequest } from "./job-queue.ts";
import type { Replica } from "./replica.ts";
import { readCheckpointTip, replicateLane } from "./replicate.ts";
import type { WorkerContext } from "./worker-context.ts";

const MIN_REPLICATION_INTERVAL_MS = 2 * SECOND;
const MAX_REPLICATION_INTERVAL_MS = 30 * SECOND;
const BATCH_SYNC_INTERVAL_MS = 3 * SECOND;

/** Runs a lane that this worker owns under the ordinary supervisor, and replicates it until it is released. */
export class LaneRunner {
  readonly #worker: WorkerContext;
  readonly #job: ActiveJob;
  readonly #stateDirectory: string;
  readonly #replica: Replica;
  readonly #heartbeat: Heartbeat;
  readonly #deliveredIds = new Set<string>();
  #isFenced = false;
  #reportedCostUsd = 0;

  constructor(worker: WorkerContext, job: ActiveJob, stateDirectory: string, replica: Replica, heartbeat: Heartbeat) {
    this.#worker = worker;
    this.#job = job;
    this.#stateDirectory = stateDirectory;
    this.#replica = replica;
    this.#heartbeat = heartbeat;
  }

  async startSupervisor(): Promise<void> {
    if (!isLive(this.#openLane().lane)) return;
    // If the database is down, the budget reaches the supervisor later.
    await this.#syncBatch().catch(() => null);
    const { env, workerDirectory } = this.#worker;
    using watchdog = spawnWatchdog(this.#stateDirectory, env, getCodeCacheDirectory(workerDirectory, env));
    watchdog.assign(this.#job.lane.name);
  }

  /** Copies requests to the lane's inbox. One that arrives as the lane ends stays in the database for the next job. */
  deliverRequests(requests: RemoteRequest[]): void {
    for (const request of requests.filter(({ id }) => !this.#deliveredIds.has(id))) {
      deliverRequest(this.#replica.paths, request);
      this.#deliveredIds.add(request.id);
    }
  }

  /** Returns when the lane has ended, the worker is stopping, or the lane is no longer this worker's. */
  async waitForEnd(): Promise<void> {
    const isRunning = (): boolean =>
      hasLivenessReader(this.#stateDirectory, this.#job.lane.name) &&
      !this.#isFenced &&
      !this.#heartbeat.isJobLost &&
      !this.#worker.signal.aborted;
    const tasks = [this.#replicateWhile(isRunning), this.#syncBatchWhile(isRunning)];
    while (isRunning()) await sleep(POLL_INTERVAL_MS / 2);
    // A push may hang, and the agent must not wait for that.
    await this.#terminateProcesses();
    await Promise.all(tasks);
  }

  /** Pushes the lane's final state, with no owner. Returns that state, or null if another machine has taken the lane. */
  async release(): Promise<LaneState | null> {
    const { name, workerDirectory } = this.#worker;
    if (this.#isFenced) return null;
    const writer = this.#openLane();
    const blockers = (await removeWorktree(writer)).map(({ message }) => message);
    const retainedPath = getRetainedPath(workerDirectory, this.#job.lane.id);
    if (blockers.length > 0) {
      const reason = `${formatList(blockers)}, which stays on worker ${name} in ${retainedPath}`;
      writer.journal.append({ type: "worktree-retained", reasons: [reason] });
      writer.log.write("error", `not moved: ${reason}`);
      if (hasWorktree(writer.lane))
        await new Checkpointer(getCheckpointSource(writer)).createCheckpoint().catch(() => null);
    }
    writer.log.write("wait", `queued: worker ${name} handed the lane over`);
    await this.#syncBatch().catch(() => null);

    let lastMessage = "";
    for (let delayMs = SECOND / 2; ; delayMs = Math.min(2 * delayMs, 5 * SECOND)) {
      try {
        if (!(await replicateLane(this.#replica, writer, { owner: null }))) return null;
        break;
      } catch (error) {
        lastMessage = this.#reportFailure(error, lastMessage);
        await sleep(delayMs);
      }
    }
    if (blockers.length > 0) renameSync(this.#stateDirectory, retainedPath);
    return writer.lane;
  }

  async #replicateWhile(isRunning: () => boolean): Promise<void> {
    const worker = this.#worker;
    let [pushedSignature, pushedAt, lastMessage] = ["", performance.now(), ""];
    let dueAt = pushedAt + MIN_REPLICATION_INTERVAL_MS;
    for (; isRunning(); await sleep(POLL_INTERVAL_MS)) {
      const startedAt = performance.now();
      if (startedAt < dueAt) continue;
      try {
        const reader = this.#openLane();
        const signature = computeChangeSignature(reader);
        // A push with no change tells clients that the worker is alive.
        if (signature !== pushedSignature || startedAt - pushedAt >= worker.failoverTimeoutMs) {
          this.#isFenced = !(await replicateLane(this.#replica, reader, { owner: createOwner(worker, this.#job) }));
          if (lastMessage) worker.log(`${reader.lane.name}: replicating again`);
          [pushedSignature, pushedAt, lastMessage] = [signature, startedAt, ""];
        }
      } catch (error) {
        if (isRunning()) lastMessage = this.#reportFailure(error, lastMessage);
      }
      // A large worktree or a slow store lengthens the interval, so that replication takes about a fifth of the time.
      const intervalMs = Math.max(MIN_REPLICATION_INTERVAL_MS, 5 * (performance.now() - startedAt));
      dueAt = startedAt + Math.min(intervalMs, MAX_REPLICATION_INTERVAL_MS);
    }
  }

  async #syncBatchWhile(isRunning: () => boolean): Promise<void> {
    if (this.#job.lane.batchId === null) return;
    while (!(await waitUntil(() => !isRunning(), BATCH_SYNC_INTERVAL_MS))) await this.#syncBatch().catch(() => null);
  }

  /** Reports the lane's cost to the other workers, and passes the cost of their lanes to its supervisor. */
  async #syncBatch(): Promise<void> {
    const { batchId, id } = this.#job.lane;
    if (batchId === null) return;
    const reader = this.#openLane();
    const costUsd = (reader.lane.usage.costUsd ?? 0) + (readActivity(reader.paths, reader.lane)?.usage.costUsd ?? 0);
    if (costUsd !== this.#reportedCostUsd) await this.#worker.queue.setLaneCost(batchId, id, costUsd);
    this.#reportedCostUsd = costUsd;
    const budget = await this.#worker.queue.readBatchBudget(batchId, id);
    if (budget) setRemoteBatchBudget(reader, budget);
  }

  async #terminateProcesses(): Promise<void> {
    this.#heartbeat.revokeLease();
    const hasExited = (): boolean => !hasLivenessReader(this.#stateDirectory, this.#job.lane.name);
    if (!(await waitUntil(hasExited, 5 * SECOND))) sendSignal(this.#openLane().lane.watchdog, "SIGKILL");
    const reader = this.#openLane();
    const { supervisor } = reader.lane;
    sendSignal(supervisor, "SIGKILL");
    await waitUntil(() => !isAlive(supervisor), 5 * SECOND);
    // The agent may be paused, and on SIGTERM some providers rewind their transcript.
    await terminateLaneProcesses(reader, "SIGKILL");
    await removeStaleFiles(reader, await loadProvider(reader.lane.settings.provider));
  }

  #reportFailure(error: unknown, lastMessage: string): string {
    const message = getErrorMessage(error);
    if (message !== lastMessage) this.#worker.log(`${this.#job.lane.name}: not replicated, retrying: ${message}`);
    return message;
  }

  #openLane(): LaneWriter {
    return openLane(this.#worker, this.#stateDirectory, this.#job.lane.name);
  }
}

/** Returns a new path to which a lane's directory can move, so that it outlives its job. */
export function getRetainedPath(workerDirectory: string, laneId: string): string {
  return join(ensurePrivateDirectory(workerDirectory, "retained"), `${laneId}-${Date.now()}`);
}

function computeChangeSignature({ paths, lane }: LaneWriter): string {
  const files = [paths.journal, paths.log, getAttemptPath(paths, lane.attempts, "out")];
  return [readCheckpointTip(paths), ...files.map((path) => pathExists(path) && statSync(path).size)].join();
}
