import type { Reason } from "../core/attempt-result.ts";
import { ignoreErrorCodes } from "../core/errors.ts";
import type { Denial, State, StrayCommit } from "../core/events.ts";
import { isFinished, isLive, type LaneState } from "../core/lane-state.ts";
import type { ProviderName } from "../core/settings.ts";
import { parseStatusLine } from "../core/status-line.ts";
import type { TimelineSpan } from "../core/timeline.ts";
import { addUsage, type Usage } from "../core/usage.ts";
import { isAlive } from "../system/processes.ts";
import { readActivity } from "./activity.ts";
import { readRequests } from "./inbox.ts";
import { readLane } from "./journal.ts";
import { getLanePaths, type LanePaths } from "./paths.ts";
import { readSyncStatus } from "./sync-status.ts";

/** A lane as `--json`, the library and `--notify` report it. A field is null if it is unknown or does not apply. */
export interface Lane {
  name: string;
  /** The first line of the task. */
  title: string;
  state: State;
  reason: Reason | null;
  /** The provider's error message, or the agent's answer. */
  message: string | null;
  /** The whole last message of an agent that said `STATUS: BLOCKED`. Answer it with `resume`. */
  question: string | null;
  /** Follow-ups that have not been sent to the agent yet, oldest first. */
  pendingFollowUps: string[];
  waitUntil: string | null;
  /** The names of the lanes that this one starts after. */
  after: string[];
  /** The time of `--at`, while the lane is queued. */
  startAt: string | null;
  batch: string | null;
  provider: ProviderName;
  model: string | null;
  sessionId: string | null;
  attempts: number;
  repo: string;
  worktree: string | null;
  branch: string;
  base: string;
  /** The branch that the lane is meant for. Null if HEAD was detached when it started. */
  target: string | null;
  log: string;
  port: number | null;
  /** Files that were left out of the result's commit. */
  heldBack: string[];
  /** Why the worktree could not be removed. */
  kept: string[];
  /** The agent's branches, stashes and dropped commits that the lane's branch lacks. They are kept until the purge. */
  strayCommits: StrayCommit[];
  /** The commit message that the agent proposed for the whole change. */
  commitMessage: string | null;
  /** The output of the git hook that rejected the result commit, if it was committed anyway. */
  hookError: string | null;
  denied: Denial[];
  pids: { supervisor: number | null; agent: number | null };
  usage: Usage;
  /** What the agent is doing now. */
  activity: string | null;
  /** The size of the change. Lines are counted once the lane has ended. */
  changes: { files: number; added: number | null; removed: number | null };
  createdAt: string;
  endedAt: string | null;
  removedAt: string | null;
  /** Elapsed time, excluding time in the queue and system sleep. */
  spentMs: number;
  /** Whether the lane is `done` or `empty`, or failed only to merge itself. Its work is committed, and can be merged. */
  finished: boolean;
  /** Whether the target, or a branch that `merge --into` named, has the lane's work. */
  merged: boolean;
  /** For a finished, unmerged lane: the paths that conflict with its target, and the lanes that conflict with it. */
  conflicts: { paths: string[]; lanes: string[] };
  /** The commit on which `verify` passed. */
  verifiedCommit: string | null;
  pullRequestUrl: string | null;
  /** The worker that runs the lane, or that ran it until it ended. */
  worker: string | null;
  /** For a remote lane: when its state was last known to be current, and why it may be out of date. */
  remote: { updatedAt: string; error: string | null } | null;
  timeline: { kind: TimelineSpan["kind"]; from: string; to: string | null; reason: Reason | null }[];
}

export function toLaneView(stateDirectory: string, lane: LaneState): Lane {
  const paths = getLanePaths(stateDirectory, lane.name);
  const isLaneLive = isLive(lane);
  const activity = readActivity(paths, lane);
  const { result } = lane;
  const size = result ?? lane.unfinishedChange;
  const isWorktreePending = lane.state === "running" && lane.role === "local" && lane.worktreeStatus !== "removed";
  return {
    name: lane.name,
    title: lane.title,
    state: lane.state,
    reason: lane.reason,
    message: lane.message,
    question: getQuestion(lane),
    pendingFollowUps: listPendingFollowUps(stateDirectory, paths, lane),
    waitUntil: lane.state === "waiting" && lane.step.type === "wait" ? toIsoString(lane.step.until) : null,
    after: lane.dependencies.map(({ name }) => name),
    startAt: lane.state === "queued" && lane.startAt !== null ? toIsoString(lane.startAt) : null,
    batch: lane.batch,
    provider: lane.settings.provider,
    model: lane.settings.model,
    sessionId: lane.session.id,
    attempts: lane.attempts,
    repo: lane.checkout,
    worktree:
      isWorktreePending || lane.worktreeStatus === "present" || lane.worktreeStatus === "removing"
        ? lane.worktree
        : null,
    branch: lane.branch,
    base: lane.base,
    target: lane.target,
    log: paths.log,
    port: lane.port,
    heldBack: [...(result?.heldBack ?? [])],
    kept: [...lane.kept],
    strayCommits: [...lane.strayCommits],
    commitMessage: lane.commitMessage,
    hookError: result?.hookError ?? null,
    denied: [...lane.denied],
    pids: {
      supervisor: isLaneLive && isAlive(lane.supervisor) ? lane.supervisor.pid : null,
      agent: isAlive(lane.agent) ? lane.agent.pid : null,
    },
    usage: activity ? addUsage(lane.usage, activity.usage) : { ...lane.usage },
    activity: isLaneLive ? (activity?.currentAction ?? null) : null,
    changes: {
      files: size?.files ?? activity?.changedFileCount ?? lane.lastAttempt?.changedFileCount ?? 0,
      added: size?.added ?? null,
      removed: size?.removed ?? null,
    },
    createdAt: toIsoString(lane.createdAt),
    endedAt: lane.endedAt === null ? null : toIsoString(lane.endedAt),
    removedAt: lane.removedAt === null ? null : toIsoString(lane.removedAt),
    spentMs: Math.max(lane.activeTimeMs, activity?.activeTimeMs ?? 0),
    finished: isFinished(lane),
    merged: result !== null && lane.merged?.result === result.commit,
    conflicts: { paths: [], lanes: [] },
    verifiedCommit: result && lane.settings.verify !== null ? result.commit : null,
    pullRequestUrl: lane.pullRequestUrl,
    worker: lane.worker,
    remote: lane.role === "local" ? null : getRemoteStatus(paths, lane),
    timeline: lane.timeline.map((span) => ({
      ...span,
      from: toIsoString(span.from),
      to: span.to === null ? null : toIsoString(span.to),
    })),
  };
}

function getRemoteStatus(paths: LanePaths, lane: LaneState): Lane["remote"] {
  const status = isLive(lane) ? readSyncStatus(paths) : null;
  return { updatedAt: toIsoString(status?.updatedAt ?? lane.endedAt ?? lane.createdAt), error: status?.error ?? null };
}

function getQuestion({ state, reason, lastAttempt }: LaneState): string | null {
  if (state !== "failed" || reason !== "blocked" || lastAttempt?.result.kind !== "finished") return null;
  const { message } = lastAttempt.result;
  return parseStatusLine(message)?.isDone === false ? message : null;
}

function listPendingFollowUps(stateDirectory: string, paths: LanePaths, knownLane: LaneState): string[] {
  // A supervisor empties the inbox before it ends its lane.
  const requests = isLive(knownLane) || knownLane.state === "interrupted" ? readRequests(paths) : [];
  // It moves a request from the inbox to the journal, so one that `knownLane` lacks may be in neither.
  const readCurrentLane = (): LaneState | null => readLane(stateDirectory, knownLane.name);
  const lane = (isLive(knownLane) && ignoreErrorCodes(["journal-damaged"], readCurrentLane)) || knownLane;
  const unsentMessages = lane.pendingMessages.slice(lane.step.type === "monitor" ? lane.inFlightMessageCount : 0);
  const unreadFollowUps = requests.flatMap((request) =>
    request.type === "resume" && !lane.requestIds.includes(request.id) ? (request.followUp ?? []) : [],
  );
  return [...unsentMessages.filter((message) => lane.followUps.includes(message)), ...unreadFollowUps];
}

function toIsoString(timestamp: number): string {
  return new Date(timestamp).toISOString();
}
