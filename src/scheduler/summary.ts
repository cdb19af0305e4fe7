import { quote, join as shellJoin } from "shlex";
import { isLive, type LaneState } from "../core/lane-state.ts";
import {
  formatCause,
  formatCount,
  formatDollars,
  formatDuration,
  formatList,
  stripControlCharacters,
  truncateToLine,
} from "../core/text.ts";
import type { Provider } from "../providers/provider.ts";
import { hasWorktree } from "../worktree/build.ts";
import { getFailureAdvice } from "./failure-advice.ts";

/** Returns the last lines of an ended lane's log: its outcome, the location of its work, and the next commands. */
export function formatSummary(lane: LaneState, provider: Provider): string[] {
  const fix = lane.reason && getFailureAdvice(lane, lane.reason, provider);
  return [
    "",
    ...lane.denied.map(({ what, flag }) => `squads: denied ${what}; allow it with ${flag}`),
    ...(fix ? [`squads: ${fix}`] : []),
    `squads: ${formatHeadline(lane)}`,
    ...listNextActions(lane, provider).map(([label, value]) => `  ${label.padEnd(9)} ${stripControlCharacters(value)}`),
  ];
}

/** Returns the location of the lane's work and the next commands, as labelled values that are safe to paste. */
export function listNextActions(lane: LaneState, provider: Provider): [label: string, value: string][] {
  const { name, result, session } = lane;
  // A worker removes the worktree before the user reads this.
  const isWorktreePresent = lane.role !== "worker" && hasWorktree(lane);
  const isFinished = lane.state === "done" || lane.state === "empty";
  const isLaneLive = isLive(lane);
  const isResumable = !isFinished && !isLaneLive;
  const directory = isWorktreePresent ? quote(lane.worktree) : `"$(squads open ${name})"`;
  const interactiveCommand =
    session.id && session.attempts > 0 ? [lane.settings.provider, ...provider.getInteractiveArgs(session.id)] : null;
  const rows: [string, string | false | null][] = [
    ["worktree", isWorktreePresent && quote(lane.worktree)],
    ["kept", lane.kept.length > 0 && truncateToLine(formatList(lane.kept), 600)],
    ["held back", !!result?.heldBack.length && truncateToLine(formatList(result.heldBack, 20), 2000)],
    ["git hooks", !!result?.hookError && `rejected the result, which was committed anyway. See: squads logs ${name}`],
    ...listStrayCommits(lane),
    ["worker", lane.worker],
    ["branch", lane.wasBuilt && lane.state !== "empty" && lane.branch],
    ["session", !isFinished && lane.attempts > 0 && session.id],
    [
      "by hand",
      isResumable &&
        interactiveCommand &&
        (lane.role === "local" ? `cd ${directory} && ${shellJoin(interactiveCommand)}` : `squads open --agent ${name}`),
    ],
    ["resume", isResumable && `squads resume ${name}`],
    ["follow", isLaneLive && `squads logs -f ${name}`],
    ["wake", lane.state === "waiting" && `squads resume ${name}`],
    ["stop", isLaneLive && `squads stop ${name}`],
    ["review", lane.state === "done" && `squads diff ${name}`],
    ["merge", lane.state === "done" && lane.merged?.result !== result?.commit && `squads merge ${name}`],
    ["follow up", lane.state === "empty" && `squads resume ${name} --task TEXT`],
  ];
  return rows.filter((row): row is [string, string] => !!row[1]);
}

const MAX_STRAY_ROWS = 10;

/** Lists the agent's commits that are not on the lane's branch, each with the command that gets it. */
function listStrayCommits({ name, strayCommits }: LaneState): [label: string, value: string][] {
  const rows = strayCommits.slice(0, MAX_STRAY_ROWS).map(({ type, commit, description }, index): [string, string] => {
    const id = commit.slice(0, 12);
    const command = type === "stash" ? `git stash apply ${id}` : `git branch ${name}-${id.slice(0, 7)} ${id}`;
    const label = strayCommits.length > 1 ? `stray ${index + 1}` : "stray";
    return [label, `${type} "${description}" is not on the lane's branch. Get it with: ${command}`];
  });
  const remainingCount = strayCommits.length - rows.length;
  return remainingCount > 0 ? [...rows, ["stray", `and ${remainingCount} more: squads show --json ${name}`]] : rows;
}

function formatHeadline(lane: LaneState): string {
  const { name, state, result, usage } = lane;
  const attempts = formatCount(lane.attempts, "attempt");
  if (result && (state === "done" || state === "empty")) {
    const change =
      result.files > 0 ? `${formatCount(result.files, "file")} +${result.added} -${result.removed}` : "no changes";
    const cost = usage.costUsd === null ? "" : `, ${formatDollars(usage.costUsd)}`;
    return `${name} ${state} after ${attempts}: ${change}, ${formatDuration(lane.activeTimeMs)}${cost}`;
  }
  const message = truncateToLine(lane.message?.split("\n", 1)[0] ?? "", 400);
  const cause = formatCause(lane.reason, message);
  return `${name} ${state} ${lane.attempts > 0 ? `after ${attempts}` : "before its agent started"}${cause && `: ${cause}`}`;
}
