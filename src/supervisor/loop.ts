import { CheckpointStore } from "../checkpoints/store.ts";
import type { AttemptResult } from "../core/attempt-result.ts";
import { getErrorMessage, hasErrorCode } from "../core/errors.ts";
import { isLive } from "../core/lane-state.ts";
import { MB } from "../core/units.ts";
import { acquireVerifySlot } from "../merge/locks.ts";
import type { Confinement } from "../sandbox/sandbox.ts";
import { recordLaneEnd, type TerminalStatus } from "../scheduler/lane-end.ts";
import { notifyBatchEnd, runNotifyHook } from "../scheduler/notify.ts";
import { leaveQueue } from "../scheduler/queue.ts";
import { isDiskFull } from "../system/disk.ts";
import { runInSlice } from "../system/event-loop.ts";
import { acquireLock } from "../system/lock.ts";
import { isAlive } from "../system/processes.ts";
import { ensureWorktree } from "../worktree/build.ts";
import { recordChangeSize } from "../worktree/current-change.ts";
import { saveRetainedWorktree } from "../worktree/git-state.ts";
import { runHook, runSetup } from "../worktree/hooks.ts";
import { createKeepRefs } from "../worktree/keep-refs.ts";
import { terminateLaneProcesses } from "../worktree/lane-processes.ts";
import { type RemoveWorktreeOptions, removeWorktree } from "../worktree/remove.ts";
import { removeStaleFiles } from "../worktree/stale-files.ts";
import { startAttempt } from "./attempt.ts";
import { monitorAttempt } from "./attempt-monitor.ts";
import { startBackgroundTasks } from "./background-tasks.ts";
import { recordNextStep } from "./decision.ts";
import { confineProvider } from "./provider-sandbox.ts";
import { waitForProvider } from "./provider-update.ts";
import { startPublisher } from "./publisher.ts";
import { commitFinishedWork, recordDecision, rejectUnfinishedWork } from "./result-commit.ts";
import type { Supervisor } from "./supervisor.ts";
import { waitForRetry } from "./waiting.ts";

/** The lane's final status, or null if the journal now names another step. */
type StepResult = TerminalStatus | null;

const STOPPED: TerminalStatus = { state: "stopped", reason: null, message: null };

/**
 * Runs a lane from its admission by the queue to its end. Each step records the next one in the journal, so a
 * supervisor that restarts continues at the same step.
 *
 *     step     does                                      next step
 *     attempt  builds the worktree, runs setup,          monitor
 *              starts the agent
 *     monitor  follows the agent until it exits          decide; attempt after `resume --now`
 *     decide   asks the recovery policy                  attempt, wait, verify, finish or end
 *     wait     waits for an outage or a limit to pass    attempt; decide if the outage outlasts the wait
 *     verify   runs the check                            finish; decide if it fails
 *     finish   commits, merges if `--merge`, and         none: the lane is `done` or `empty`
 *              removes the worktree
 *     end                                                none: the lane is `failed`
 *
 * `verify` and `finish` return to `attempt` for a follow-up, a conflict, or a rejected commit or merge.
 * A stop request ends the lane at any step.
 */
export async function runLaneLoop(supervisor: Supervisor): Promise<void> {
  using _publisher = startPublisher(supervisor.writer);
  while (isLive(supervisor.lane)) {
    const status = await runStep(supervisor).catch((error) => toFailedStatus(supervisor, error, "unknown"));
    if (status) await endLane(supervisor, status);
  }
}

async function runStep(supervisor: Supervisor): Promise<StepResult> {
  await supervisor.waitForLease?.();
  supervisor.readInbox();
  const { step } = supervisor.lane;
  // A running agent is terminated by its monitor, which also saves its work.
  if (supervisor.isStopRequested && step.type !== "monitor") return STOPPED;

  switch (step.type) {
    case "attempt":
      return runAttempt(supervisor);
    case "monitor":
      await adoptAttempt(supervisor);
      return null;
    case "decide":
      await recordNextStep(supervisor);
      return null;
    case "wait":
      await waitForRetry(supervisor, step);
      return null;
    case "verify":
      return runVerify(supervisor, step.unconfirmed === true);
    case "finish":
      return finishLane(supervisor);
    case "end": {
      // The provider's own message would not say that it was the batch's budget.
      const exceededLimit = step.reason === "budget" ? supervisor.findExceededLimit() : null;
      return { state: "failed", reason: step.reason, message: step.message, ...exceededLimit };
    }
  }
}

async function runAttempt(supervisor: Supervisor): Promise<StepResult> {
  const exceededLimit = supervisor.findExceededLimit();
  if (exceededLimit) return { state: "failed", ...exceededLimit };
  const { worktreeStatus, settings } = supervisor.lane;
  let confinement: Confinement | null = null;
  const status = await prepareWorktree(supervisor, async () => {
    // A failure recurs when the agent starts.
    if (worktreeStatus === "none") confinement = await confineProvider(supervisor).catch(() => null);
  });
  if (status) return status;
  await waitForProvider(supervisor);
  await supervisor.waitForLease?.();
  if (supervisor.isStopRequested) return STOPPED;
  // Setup has another policy and can create caches, and a follow-up can change the settings.
  const isConfinementCurrent = settings.setup === null && settings === supervisor.lane.settings;
  const agent = await startAttempt(supervisor, isConfinementCurrent ? confinement : null);
  startBackgroundTasks(supervisor);
  await monitorAttempt(supervisor, agent);
  return null;
}

/** Monitors the attempt that an earlier supervisor started. */
async function adoptAttempt(supervisor: Supervisor): Promise<void> {
  const { writer, lane } = supervisor;
  if (lane.hasMoved) return monitorAttempt(supervisor, { kind: "stopped", message: "moved to another machine" });
  if (isAlive(lane.agent)) writer.log.write("note", `took over the running agent, process ${lane.agent.pid}`);
  // The sandbox's proxy exited with the earlier supervisor.
  await confineProvider(supervisor);
  startBackgroundTasks(supervisor);
  await monitorAttempt(supervisor, null);
}

/** `isUnconfirmed` means that the agent never reported a status, so a failure is not sent back to it. */
async function runVerify(supervisor: Supervisor, isUnconfirmed: boolean): Promise<StepResult> {
  const { writer, lane, clock, sandbox } = supervisor;
  const status = await prepareWorktree(supervisor);
  if (status) return status;
  if (await rejectUnfinishedWork(supervisor)) return null;

  supervisor.currentCheckpoint = null;
  // A follow-up changes the step, which makes this check obsolete.
  const isObsolete = (): boolean => writer.lane.step.type !== "verify";
  const findVerifyCancellation = (): AttemptResult | null =>
    findCancellation(supervisor) ?? (isObsolete() ? { kind: "stopped", message: "follow-up" } : null);
  using _slot = await acquireVerifySlot(writer.stateDirectory, lane, {
    isCancelled: () => findVerifyCancellation() !== null,
    onWait: () => writer.log.write("wait", "verify: waiting for another check to end (maxParallelVerify)"),
  });
  let failure =
    findVerifyCancellation() ??
    (await runHook(writer, sandbox, "verify", lane.settings.verify ?? "", findVerifyCancellation));
  if (failure?.kind === "verify" && isUnconfirmed) failure = { ...failure, kind: "unconfirmed" };
  if (!isObsolete()) writer.journal.append({ type: "verify-ended", failure, activeTimeMs: clock.read() });
  return null;
}

async function finishLane(supervisor: Supervisor): Promise<StepResult> {
  const { writer } = supervisor;
  await supervisor.transcriptCopy;
  const removeOptions: RemoveWorktreeOptions = {};
  let { result } = writer.lane;
  if (!result) {
    const commit = await commitFinishedWork(supervisor);
    if (!commit) return null;
    if (commit.hasChangedFiles && writer.lane.settings.verify !== null) {
      writer.log.write("note", "the result differs from the files that were verified, so verify runs again");
      recordDecision(supervisor, { step: { type: "verify" }, counters: writer.lane.counters });
      const status = await runStep(supervisor);
      if (status || writer.lane.step.type !== "finish") return status;
    }
    removeOptions.finished = { checkpointer: supervisor.checkpointer, checkpoint: commit.checkpoint };
    result = commit.result;
    writer.journal.append({ type: "result-committed", result });
  }

  if (writer.lane.settings.merge && result.files > 0) {
    const outcome = await (await import("./merge-step.ts")).mergeResult(supervisor);
    if (outcome !== "merged") return outcome;
    // Someone may have edited the worktree while the merge ran.
    delete removeOptions.finished;
  }

  const { settings, lastAttempt } = writer.lane;
  const hasHeldBackFiles = result.heldBack.length > 0;
  if (!settings.keep && !hasHeldBackFiles) await removeWorktree(writer, removeOptions);
  const state = result.files > 0 || hasHeldBackFiles ? "done" : "empty";
  return { state, reason: null, message: lastAttempt?.result.message ?? null };
}

const MIN_FINAL_COMPACTION_BYTES = 4 * MB;

/** Terminates the lane's processes, records `status`, frees its slot and notifies. A late follow-up cancels the end. */
export async function endLane(supervisor: Supervisor, status: TerminalStatus): Promise<void> {
  const { writer, lane, clock } = supervisor;
  await supervisor.transcriptCopy;
  if (lane.worktreeStatus === "present") {
    const provider = await supervisor.loadProvider();
    try {
      await terminateLaneProcesses(writer, provider.stopSignal);
      await removeStaleFiles(writer, provider);
      await saveRetainedWorktree(writer);
      await recordChangeSize(writer);
    } catch (error) {
      writer.log.write("error", `could not clean up: ${getErrorMessage(error)}`);
    }
  }
  // The ref keeps the base for a resume, and identifies the repository if it moves. The lane's failure may also prevent it.
  if (!lane.wasBuilt) await createKeepRefs(writer, [["base", lane.base]]).catch(() => {});
  await new CheckpointStore(writer.paths.checkpoints, writer.env)
    .compact(MIN_FINAL_COMPACTION_BYTES)
    .catch((error) => writer.log.write("note", `could not compact the checkpoints: ${getErrorMessage(error)}`));
  await supervisor.sandbox[Symbol.asyncDispose]();
  {
    // `resume` writes to the inbox under this lock, so no follow-up can arrive between this read and the end.
    using _lock = await acquireLock(writer.paths.lock);
    const previousStep = writer.lane.step.type;
    supervisor.readInbox();
    if (writer.lane.step.type !== previousStep && !supervisor.isStopRequested) return;
    await recordLaneEnd(writer, status, clock.read());
  }
  const notifications = runNotifyHook(writer).then(() => notifyBatchEnd(writer));
  supervisor.backgroundTasks.push(leaveQueue(writer), notifications);
}

/**
 * Builds the worktree and runs setup, unless both are done. Returns the lane's final status if either fails.
 * `runConcurrently` runs while git builds the worktree, and is awaited before setup.
 */
async function prepareWorktree(
  supervisor: Supervisor,
  runConcurrently = async (): Promise<void> => {},
): Promise<TerminalStatus | null> {
  const { writer, sandbox } = supervisor;
  const [build] = await Promise.allSettled([ensureWorktree(writer), runInSlice(runConcurrently)]);
  if (build.status === "rejected") return toFailedStatus(supervisor, build.reason, "setup");
  if (build.value) supervisor.resetCheckpointer();
  const failure = (await runSetup(writer, sandbox, () => findCancellation(supervisor))) ?? findCancellation(supervisor);
  if (!failure) return null;
  const { kind, message } = failure;
  return kind === "stopped" || kind === "finished" ? STOPPED : { state: "failed", reason: kind, message };
}

/** Returns why a running hook must be terminated: a stop request, or the lane's timeout. */
function findCancellation(supervisor: Supervisor): AttemptResult | null {
  supervisor.readInbox();
  if (supervisor.isStopRequested) return { kind: "stopped", message: "stopped" };
  const exceededLimit = supervisor.findExceededLimit();
  return exceededLimit?.reason === "timeout" ? { kind: "timeout", message: exceededLimit.message } : null;
}

function toFailedStatus({ writer }: Supervisor, error: unknown, reason: "setup" | "unknown"): TerminalStatus {
  // An update has replaced this version's files, so exit, and let the watchdog start the new version.
  if (hasErrorCode(error, "MODULE_NOT_FOUND")) throw error;
  const isFull = isDiskFull(error, writer.paths.directory);
  return { state: "failed", reason: isFull ? "disk" : reason, message: getErrorMessage(error) };
}
