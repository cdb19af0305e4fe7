import { type ConstructorOptions, PgBoss } from "pg-boss";
import * as v from "valibot";
import { getErrorMessage, hasErrorCode, SquadsError } from "../core/errors.ts";
import { type ProviderName, providerNames } from "../core/settings.ts";
import { DAY, SECOND } from "../core/units.ts";

const SCHEMA = "squads";
/** One job per lane that needs a worker. A job says only which lane to fetch, so a duplicate is harmless. */
const LANES = "lanes";
/** Requests to live lanes. They are listed and deleted, and never fetched, because only the lane's owner may take one. */
const REQUESTS = "requests";
/** The cost of each lane in a batch, and the budget of each batch. They are only listed. */
const BATCHES = "batches";

const DAY_SECONDS = DAY / SECOND;
/** Longer than the latest start that `--at` accepts. */
const RETENTION_SECONDS = 400 * DAY_SECONDS;

const QUEUE_OPTIONS = {
  // `short` allows one queued job per key, also while another is active.
  [LANES]: {
    policy: "short",
    heartbeatSeconds: 60,
    expireInSeconds: 14 * DAY_SECONDS,
    retryLimit: 20,
    deleteAfterSeconds: DAY_SECONDS,
    retentionSeconds: RETENTION_SECONDS,
  },
  [REQUESTS]: { policy: "short", retentionSeconds: RETENTION_SECONDS },
  [BATCHES]: { policy: "short", retentionSeconds: 30 * DAY_SECONDS },
} as const;

const pathSegment = v.pipe(v.string(), v.regex(/^\w[\w.-]*$/));

const laneJobSchema = v.object({
  id: pathSegment,
  name: pathSegment,
  provider: v.picklist(providerNames),
  /** Identifies the submitter's repository, whose history the lanes share. */
  project: pathSegment,
  base: v.string(),
  /** The ids of the lanes to wait for. */
  after: v.array(v.string()),
  batchId: v.nullable(v.string()),
});
export type LaneJob = v.InferOutput<typeof laneJobSchema>;

/** A job that this worker has fetched. `retryCount` tells its claim from a later one on the same job. */
export interface ActiveJob {
  id: string;
  retryCount: number;
  lane: LaneJob;
}

export interface RemoteRequest {
  /** The id of the request in the lane's inbox. */
  id: string;
  laneId: string;
  type: "stop" | "resume";
  followUp: string | null;
  isUrgent: boolean;
}

export interface WorkerInfo {
  name: string;
  providers: ProviderName[];
  access: "workspace" | "full";
  maxParallel: number;
}

/** The pg-boss queues of a cluster. Every method throws `database-unavailable` if PostgreSQL fails. */
export class JobQueue implements AsyncDisposable {
  /** The URL without credentials, which is safe to print. */
  readonly url: string;
  readonly #boss: PgBoss;

  private constructor(url: string, options: ConstructorOptions) {
    const { host, pathname } = new URL(url.replace("@/", "@localhost/"));
    this.url = `postgres://${host}${pathname}`;
    const timeouts = { connectionTimeoutMillis: 5 * SECOND, query_timeout: 15 * SECOND };
    this.#boss = new PgBoss({ connectionString: url, schema: SCHEMA, schedule: false, ...timeouts, ...options });
    // The next call reports the failure, where its caller can act on it.
    this.#boss.on("error", () => undefined);
  }

  /** A worker creates or migrates the schema, and takes part in retrying the jobs of workers that have died. */
  static connectWorker(url: string, info: WorkerInfo): Promise<JobQueue> {
    const intervals = { superviseIntervalSeconds: 1, monitorIntervalSeconds: 1, instanceHeartbeatSeconds: 10 };
    return new JobQueue(url, { max: 4, instanceName: JSON.stringify(info), ...intervals }).#start();
  }

  /** A client creates the schema only if no worker has, so that a role without that privilege can submit lanes. */
  static async connectClient(url: string): Promise<JobQueue> {
    const options = { max: 2, supervise: false, registerInstance: false };
    const queue = new JobQueue(url, { ...options, migrate: false });
    const isReady = await queue.#boss
      .start()
      .then(async (boss) => (await boss.getQueue(BATCHES)) !== null)
      .catch((error) =>
        queue.#boss
          .isInstalled()
          .catch(() => queue.#closeAndThrow(error))
          .then(() => false),
      );
    if (isReady) return queue;
    await queue[Symbol.asyncDispose]();
    return new JobQueue(url, options).#start();
  }

  /** Queues a job for the lane, or changes the start of its queued job. */
  async sendLane(lane: LaneJob, { delayMs = 0, isStarted = false } = {}): Promise<void> {
    // A lane that has started goes before those that have not.
    const options = { singletonKey: lane.id, group: { id: lane.provider }, priority: Number(isStarted) };
    await this.#call((boss) =>
      boss.upsert(LANES, lane, { ...options, startAfter: Math.max(0, Math.ceil(delayMs / SECOND)) }),
    );
  }

  /** Takes the next job of one of `providers`. Another worker gets it after `timeoutMs` without a heartbeat. */
  async fetchJob(providers: ProviderName[], timeoutMs: number): Promise<ActiveJob | null> {
    const [job] = await this.#call((boss) => boss.fetch(LANES, { includeGroups: providers }));
    if (!job) return null;
    const { id, retryCount, data } = job;
    // pg-boss fixes the heartbeat when a job is sent, but the timeout is a setting of the worker.
    const sql = `UPDATE ${SCHEMA}.job SET heartbeat_seconds = $1 WHERE name = $2 AND id = $3 AND retry_count = $4`;
    await this.#call((boss) => boss.getDb().executeSql(sql, [Math.ceil(timeoutMs / SECOND), LANES, id, retryCount]));
    return { id, retryCount, lane: v.parse(laneJobSchema, data) };
  }

  /** Returns false if the job is no longer this worker's. */
  async sendHeartbeat({ id, retryCount }: ActiveJob): Promise<boolean> {
    return (await this.#call((boss) => boss.touch(LANES, { id, retryCount }))).affected > 0;
  }

  async completeJob({ id, retryCount }: ActiveJob): Promise<void> {
    await this.#call((boss) => boss.complete(LANES, { id, retryCount }));
  }

  /** Has the job retried, up to the queue's limit. */
  async failJob({ id, retryCount }: ActiveJob, message: string): Promise<void> {
    await this.#call((boss) => boss.fail(LANES, { id, retryCount }, { message }));
  }

  /** Whether a worker holds the job. One whose heartbeat is overdue is cancelled, so that its worker cannot renew it. */
  async isJobHeld(id: string): Promise<boolean> {
    return this.#call(async (boss) => {
      const { rows } = await boss.getDb().executeSql("SELECT now()");
      const [job] = await boss.findJobs(LANES, { id });
      if (job?.state !== "active") return false;
      const silentMs = rows[0].now - Number(job.heartbeatOn ?? job.startedOn);
      if (silentMs <= (job.heartbeatSeconds ?? 0) * SECOND) return true;
      await boss.cancel(LANES, { id, retryCount: job.retryCount });
      return false;
    });
  }

  /** Whether any of the lanes has a job that is queued or active. */
  async hasPendingJob(laneIds: string[]): Promise<boolean> {
    const sql = `SELECT 1 FROM ${SCHEMA}.job WHERE name = $1 AND singleton_key = ANY($2) AND state <= 'active' LIMIT 1`;
    return (
      laneIds.length > 0 && (await this.#call((boss) => boss.getDb().executeSql(sql, [LANES, laneIds]))).rows.length > 0
    );
  }

  async cancelQueuedJobs(laneId: string): Promise<void> {
    await this.#call(async (boss) => {
      for (const { id } of await boss.findJobs(LANES, { key: laneId, queued: true })) await boss.cancel(LANES, id);
    });
  }

  /** Makes the queued jobs of the lanes that wait for `laneId` due. */
  async wakeDependents(laneId: string): Promise<void> {
    await this.#call(async (boss) => {
      const jobs = await boss.findJobs(LANES, { data: { after: [laneId] }, queued: true });
      for (const { id } of jobs) await boss.update(LANES, undefined, { id, startAfter: 0 });
    });
  }

  async sendRequest(request: RemoteRequest): Promise<void> {
    await this.#call((boss) => boss.send(REQUESTS, request, { singletonKey: `${request.laneId}/${request.id}` }));
  }

  /** Returns the requests to one lane or to all, oldest first. */
  async listRequests(laneId?: string): Promise<(RemoteRequest & { jobId: string })[]> {
    const options = { queued: true, limit: 100_000, ...(laneId && { data: { laneId } }) };
    const jobs = await this.#call((boss) => boss.findJobs<RemoteRequest>(REQUESTS, options));
    return jobs.map(({ id, data }) => ({ ...data, jobId: id }));
  }

  async deleteRequests(requests: { jobId: string }[]): Promise<void> {
    if (requests.length > 0)
      await this.#call((boss) =>
        boss.deleteJob(
          REQUESTS,
          requests.map(({ jobId }) => jobId),
        ),
      );
  }

  async setBatchBudget(batchId: string, budgetUsd: number): Promise<void> {
    await this.#call((boss) => boss.upsert(BATCHES, { batchId, budgetUsd }, { singletonKey: batchId, startAfter: 0 }));
  }

  async setLaneCost(batchId: string, laneId: string, costUsd: number): Promise<void> {
    await this.#call((boss) =>
      boss.upsert(BATCHES, { batchId, laneId, costUsd }, { singletonKey: `${batchId}/${laneId}` }),
    );
  }

  /** Returns the batch's budget and the cost of its lanes other than `laneId`, or null if it has no budget. */
  async readBatchBudget(batchId: string, laneId: string): Promise<{ budgetUsd: number; remoteCostUsd: number } | null> {
    const [budget] = await this.#call((boss) => boss.findJobs<{ budgetUsd: number }>(BATCHES, { key: batchId }));
    if (!budget) return null;
    const options = { data: { batchId }, limit: 100_000 };
    const rows = await this.#call((boss) => boss.findJobs<{ laneId?: string; costUsd?: number }>(BATCHES, options));
    const remoteCostUsd = rows.reduce((sum, { data }) => sum + (data.laneId === laneId ? 0 : (data.costUsd ?? 0)), 0);
    return { budgetUsd: budget.data.budgetUsd, remoteCostUsd };
  }

  async listWorkers(): Promise<WorkerInfo[]> {
    const instances = await this.#call((boss) => boss.getInstances());
    return instances.flatMap(({ live, name }) => (live && name ? JSON.parse(name) : []));
  }

  /** Returns the lanes whose job used up its retries and has no successor, each with its last error. */
  async listAbandonedLanes(): Promise<{ name: string; message: string }[]> {
    const jobs = await this.#call((boss) => boss.findJobs<LaneJob>(LANES, { where: { state: "failed" }, limit: 20 }));
    const abandoned = [];
    for (const { data, output, createdOn } of jobs) {
      const siblings = await this.#call((boss) => boss.findJobs(LANES, { key: data.id }));
      const { message = "its workers died" } = output as { message?: string };
      if (siblings.every((sibling) => sibling.createdOn <= createdOn)) abandoned.push({ name: data.name, message });
    }
    return abandoned;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#boss.stop({ graceful: false }).catch(() => undefined);
  }

  async #start(): Promise<JobQueue> {
    try {
      await this.#boss.start();
      for (const [name, options] of Object.entries(QUEUE_OPTIONS)) await this.#boss.createQueue(name, options);
      return this;
    } catch (error) {
      return this.#closeAndThrow(error);
    }
  }

  async #closeAndThrow(error: unknown): Promise<never> {
    await this[Symbol.asyncDispose]();
    throw this.#createError(error);
  }

  #call<T>(action: (boss: PgBoss) => Promise<T>): Promise<T> {
    return action(this.#boss).catch((error) => Promise.reject(this.#createError(error)));
  }

  #createError(error: unknown): SquadsError {
    // A refused connection to a name with several addresses has no message of its own.
    const cause = error instanceof AggregateError ? error.errors[0] : error;
    const fix = hasErrorCode(error, "3D000")
      ? "Create it with: createdb"
      : "Check databaseUrl, the server and the network.";
    return new SquadsError(
      "database-unavailable",
      `Cannot use the database ${this.url}: ${getErrorMessage(cause)}`,
      fix,
    );
  }
}
