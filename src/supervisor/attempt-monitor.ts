import type { AttemptResult } from "../core/attempt-result.ts";
import { getErrorMessage } from "../core/errors.ts";
import type { ProcessIdentity } from "../core/events.ts";
import { LoopDetector } from "../core/loop-detector.ts";
import { formatDuration, formatList, truncateToLine } from "../core/text.ts";
import { SECOND } from "../core/units.ts";
import { loadParser } from "../providers/index.ts";
import type { OutputParser } from "../providers/output-parser.ts";
import type { Provider } from "../providers/provider.ts";
import { setProviderPause } from "../scheduler/queue.ts";
import { type Activity, readActivity, writeActivity } from "../storage/activity.ts";
import { getTranscriptDirectory } from "../storage/paths.ts";
import { POLL_INTERVAL_MS, sleep, waitUntil } from "../system/clock.ts";
import type { DetachedProcess } from "../system/detached-process.ts";
import { findProcessTree, isAlive, terminateProcessTree } from "../system/processes.ts";
import { hasWorktree } from "../worktree/build.ts";
import { getProviderContext } from "../worktree/environment.ts";
import { getProcessTag } from "../worktree/lane-processes.ts";
import { findUnpublishedTip, publishBranch } from "../worktree/publish.ts";
import { removeStaleFiles } from "../worktree/stale-files.ts";
import { AgentOutputReader } from "./agent-output-reader.ts";
import { CheckpointScheduler } from "./checkpoint-scheduler.ts";
import { watchForDeniedEndpoint } from "./provider-sandbox.ts";
import type { Supervisor } from "./supervisor.ts";

/** After this long without activity, the output is polled less often. */
const IDLE_THRESHOLD_MS = 3 * SECOND;

const WORKTREE_DELETED: AttemptResult = { kind: "crashed", message: "the worktree was deleted while the agent ran" };

/**
 * Monitors the open attempt until it ends, terminates its processes, and records its result.
 * `start` is null if an earlier supervisor spawned the agent, and a result if spawning failed.
 */
export async function monitorAttempt(
  supervisor: Supervisor,
  start: DetachedProcess | AttemptResult | null,
): Promise<void> {
  const { settings, session } = supervisor.lane;
  const [provider, { Parser }] = await Promise.all([supervisor.loadProvider(), loadParser(settings.provider)]);
  const parser = new Parser({
    isResumed: session.attempts > 1,
    previousUsage: session.usage,
    env: supervisor.writer.env,
  });
  const monitor = new AttemptMonitor(supervisor, provider, parser, start && "waitForExit" in start ? start : null);
  await monitor.endAttempt(start && "kind" in start ? start : await monitor.waitForEnd());
}

class AttemptMonitor {
  readonly #supervisor: Supervisor;
  readonly #provider: Provider;
  readonly #parser: OutputParser;
  readonly #child: DetachedProcess | null;
  /** What an earlier supervisor recorded of this attempt. */
  readonly #previousActivity: Activity | null;
  readonly #loopDetector: LoopDetector;
  readonly #output: AgentOutputReader;
  readonly #checkpoints: CheckpointScheduler;
  readonly #processTag: string;
  readonly #findDeniedEndpoint: (minDenialCount: number) => AttemptResult | null;
  #descendantProcesses: ProcessIdentity[];
  #lastActivityKey = "";

  constructor(supervisor: Supervisor, provider: Provider, parser: OutputParser, child: DetachedProcess | null) {
    const { writer, lane } = supervisor;
    const fingerprint = lane.lastAttempt?.workFingerprint ?? { callHashes: [], worktreeHash: null };
    this.#supervisor = supervisor;
    this.#provider = provider;
    this.#parser = parser;
    this.#child = child;
    this.#previousActivity = readActivity(writer.paths, lane);
    this.#loopDetector = new LoopDetector(fingerprint, lane.settings.stall);
    this.#output = new AgentOutputReader(
      writer,
      supervisor.sandbox,
      parser,
      this.#loopDetector,
      this.#previousActivity?.loggedBytes,
    );
    this.#checkpoints = new CheckpointScheduler(supervisor, provider.placeholders);
    this.#findDeniedEndpoint = watchForDeniedEndpoint(writer, provider, supervisor.sandbox);
    this.#processTag = getProcessTag(lane, "agent");
    this.#descendantProcesses = this.#previousActivity?.descendantProcesses ?? [];
  }

  /** Returns the reason to terminate the agent, or null if it has exited or its result is already known. */
  async waitForEnd(): Promise<AttemptResult | null> {
    const { writer, clock } = this.#supervisor;
    const output = this.#output;
    let [lastActiveAt, lastBusyAt, lastPollAt] = [clock.read(), clock.read(), clock.read()];
    let lastProcessScanAt = 0;
    while (this.#isAgentRunning()) {
      const { stall } = writer.lane.settings;
      const { activityCount, hasResponse } = output;
      const hasMoreOutput = output.readOutput(false);
      const now = clock.read();
      if (now - lastPollAt >= SECOND && !hasMoreOutput) {
        output.pollActivity();
        lastPollAt = now;
      }
      if (output.activityCount > activityCount) lastActiveAt = now;
      if (!output.isFinal || hasMoreOutput) lastBusyAt = now;
      if (now - lastProcessScanAt >= (lastActiveAt > lastProcessScanAt ? SECOND : 30 * SECOND)) {
        this.#descendantProcesses = this.#findProcesses();
        lastProcessScanAt = now;
      }
      // Before any await, so that a crash cannot leave logged lines unrecorded.
      this.#publishActivity();
      if (output.hasResponse && !hasResponse) await setProviderPause(writer, null);

      // Neither a stall nor a loop is declared before a checkpoint has shown that no file changed.
      let isCheckpointCurrent = false;
      if (now - lastActiveAt >= stall || (await this.#checkpoints.isDue(output.toolResultCount))) {
        if ((await this.#checkpoints.saveCheckpoint(output.toolResultCount))?.hasChanged) lastActiveAt = now;
        if (!hasMoreOutput) this.#recordWorktree();
        isCheckpointCurrent = !hasMoreOutput && !output.isFinal;
        this.#publishActivity();
      }

      const interruption =
        this.#findInterruption(hasMoreOutput) ?? (isCheckpointCurrent ? this.#getLoopResult() : null);
      if (interruption) return interruption;
      if (now - lastBusyAt >= (output.exitTimeoutMs ?? Infinity)) return null;
      if (now - lastActiveAt >= stall && !hasMoreOutput) {
        return output.isFinal ? null : { kind: "stalled", message: `no progress for ${formatDuration(stall)}` };
      }
      const pauseMs = hasMoreOutput ? 0 : POLL_INTERVAL_MS * (now - lastActiveAt < IDLE_THRESHOLD_MS ? 1 : 3);
      await (this.#child ? this.#child.waitForExit(pauseMs) : sleep(pauseMs));
    }
    return null;
  }

  /** `interruption` overrides the result that the provider reported. */
  async endAttempt(interruption: AttemptResult | null): Promise<void> {
    const supervisor = this.#supervisor;
    const { writer } = supervisor;
    const output = this.#output;
    const exit = this.#child?.exit ?? null;
    const detachedCommands = interruption ? [] : await this.#findRunningDetachedCommands();
    const leader = { process: writer.lane.agent, signal: this.#provider.stopSignal ?? ("SIGTERM" as const) };
    await terminateProcessTree(this.#processTag, this.#descendantProcesses, leader);
    while (output.readOutput(true)) this.#publishActivity();
    output.pollActivity();
    this.#publishActivity();
    await removeStaleFiles(writer, this.#provider);
    [, supervisor.currentCheckpoint] = await Promise.all([
      // Fetching a last commit takes longest. If it fails, the next publication repeats it and reports the error.
      !interruption && findUnpublishedTip(writer) !== null && publishBranch(writer).catch(() => null),
      this.#checkpoints.saveCheckpoint(output.toolResultCount),
      // The copy can be synchronous, so git starts first.
      sleep(0).then(() => this.#startTranscriptCopy()),
    ]);
    this.#recordWorktree();
    if (output.hasResponse) await setProviderPause(writer, null);

    const { diskErrorMessage } = this.#checkpoints;
    const result: AttemptResult = diskErrorMessage
      ? { kind: "disk", message: diskErrorMessage }
      : (interruption ?? (hasWorktree(writer.lane) ? this.#getProviderResult(exit) : WORKTREE_DELETED));
    const runningTasks = [...(this.#parser.getBackgroundTasks?.() ?? []), ...detachedCommands];
    const terminatedTasks =
      result.kind === "finished" ? runningTasks.slice(0, 20).map((task) => truncateToLine(task)) : [];
    const { hasNewCalls, hasChangedFiles, fingerprint } = this.#loopDetector;
    const summary = {
      result,
      hasProgress: hasNewCalls || hasChangedFiles,
      hasChangedFiles,
      workFingerprint: fingerprint,
      hasResponse: output.hasResponse,
      changedFileCount: this.#getChangedFileCount(),
      denied: output.denied,
      terminatedTasks,
    };
    writer.journal.append({
      type: "attempt-ended",
      summary,
      usage: this.#parser.getUsage(),
      activeTimeMs: supervisor.clock.read(),
    });
    output.log.addResult(result);
    if (terminatedTasks.length > 0)
      writer.log.write("error", `background work may have been terminated unfinished: ${formatList(terminatedTasks)}`);
  }

  #getProviderResult(exit: DetachedProcess["exit"]): AttemptResult {
    const result = this.#parser.getResult(exit, Date.now());
    return (!this.#output.hasResponse && result.kind !== "finished" && this.#findDeniedEndpoint(1)) || result;
  }

  #findInterruption(hasMoreOutput: boolean): AttemptResult | null {
    const supervisor = this.#supervisor;
    const { diskErrorMessage } = this.#checkpoints;
    supervisor.readInbox();
    if (supervisor.isStopRequested) return { kind: "stopped", message: "stopped" };
    if (diskErrorMessage) return { kind: "disk", message: diskErrorMessage };
    if (!hasWorktree(supervisor.lane)) return WORKTREE_DELETED;
    // An agent that has printed its result is about to exit, unless it waits for a background task.
    if (this.#output.isFinal && !this.#parser.getBackgroundTasks?.().length) return null;

    if (supervisor.lane.isInterruptRequested) return { kind: "stopped", message: "interrupted" };
    // A provider retries a refused connection for minutes.
    const deniedEndpoint = !this.#output.hasResponse && !hasMoreOutput && this.#findDeniedEndpoint(3);
    if (deniedEndpoint) return deniedEndpoint;
    const exceededLimit = supervisor.findExceededLimit(this.#parser.getUsage());
    if (exceededLimit) return { kind: exceededLimit.reason, message: exceededLimit.message };
    return null;
  }

  #getLoopResult(): AttemptResult | null {
    const { loop } = this.#loopDetector;
    if (!loop) return null;
    const call = this.#output.log.describeToolCall(loop.call);
    return {
      kind: "loop",
      message: `repeated \`${call}\` ${loop.count} times with the same result and no changed file`,
    };
  }

  /** Returns the commands that detached a process, if the agent has exited and a process of the attempt has not. */
  async #findRunningDetachedCommands(): Promise<string[]> {
    if (this.#isAgentRunning()) return [];
    while (this.#output.readOutput(false)) this.#publishActivity();
    const { detachedCommands } = this.#output;
    if (detachedCommands.length === 0) return [];
    // The provider's own helper processes exit shortly after it.
    return (await waitUntil(() => this.#findProcesses().length === 0, SECOND)) ? [] : detachedCommands;
  }

  /** Some providers take over a second to export a transcript, so the next attempt does not wait for it. */
  async #startTranscriptCopy(): Promise<void> {
    const supervisor = this.#supervisor;
    const { writer } = supervisor;
    const { id } = writer.lane.session;
    // After a move, the lane has a newer transcript than the provider.
    if (id === null || writer.lane.hasMoved) return;
    // OpenCode's export is a second start of OpenCode, which would slow the attempt that `resume --now` starts.
    if (writer.lane.isInterruptRequested && !supervisor.isStopRequested) return;
    await supervisor.transcriptCopy;
    supervisor.transcriptCopy = this.#provider
      .saveTranscript(getProviderContext(writer), id, getTranscriptDirectory(writer.paths, id))
      .catch((error) => writer.log.write("error", `could not copy the transcript: ${getErrorMessage(error)}`));
  }

  #isAgentRunning(): boolean {
    return this.#child ? !this.#child.exit : isAlive(this.#supervisor.lane.agent);
  }

  #findProcesses(): ProcessIdentity[] {
    const { agent } = this.#supervisor.lane;
    return findProcessTree(this.#processTag, agent ? [agent, ...this.#descendantProcesses] : this.#descendantProcesses);
  }

  #recordWorktree(): void {
    if (this.#checkpoints.latest) this.#loopDetector.recordWorktree(this.#checkpoints.getWorktreeHash());
  }

  #getChangedFileCount(): number {
    const previousCount =
      this.#previousActivity?.changedFileCount ?? this.#supervisor.lane.lastAttempt?.changedFileCount;
    return this.#checkpoints.latest?.changedPaths.length ?? previousCount ?? 0;
  }

  #publishActivity(): void {
    const { writer, clock } = this.#supervisor;
    const activeTimeMs = clock.read();
    const activity = {
      attempt: writer.lane.attempts,
      loggedBytes: this.#output.loggedBytes,
      currentAction: this.#output.currentAction,
      changedFileCount: this.#getChangedFileCount(),
      descendantProcesses: this.#descendantProcesses,
      usage: this.#parser.getUsage(),
    };
    // If only the time has changed, write at most every 5 s.
    const key = JSON.stringify([activity, Math.floor(activeTimeMs / (5 * SECOND))]);
    if (key !== this.#lastActivityKey) writeActivity(writer.paths, { ...activity, activeTimeMs });
    this.#lastActivityKey = key;
  }
}
