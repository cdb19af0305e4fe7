import type { Lane } from "../api/types.ts";
import { isLive } from "../core/lane-state.ts";
import {
  formatCause,
  formatCount,
  formatDollars,
  formatDuration,
  formatList,
  formatStaleness,
  formatTimestamp,
  truncateToLine,
} from "../core/text.ts";
import { colorize, formatColumns, getColumnWidths, STATE_COLORS, type Style } from "./output.ts";

/** A column that is empty for every lane is omitted. */
const COLUMNS: Record<string, (lane: Lane) => string> = {
  LANE: ({ name }) => name,
  STATE: formatState,
  PROVIDER: (lane) => truncateToLine(formatProvider(lane), 30),
  WORKER: ({ worker, remote }) => truncateToLine(worker ?? (remote ? "remote" : ""), 30),
  BATCH: ({ batch }) => batch ?? "",
  AFTER: ({ after }) => formatList(after, 2),
  TIME: formatActiveTime,
  COST: formatCost,
  CHANGES: formatChanges,
};

/** With less room than this beside the columns, a note goes on a line of its own. */
const MIN_NOTE_WIDTH = 30;

/** Returns the lines of the table that `ls` prints. */
export function formatLaneTable(lanes: Lane[]): string[] {
  const columns = Object.entries(COLUMNS).filter(([, formatCell]) => lanes.some(formatCell));
  const header = columns.map(([title]) => title);
  const rows = lanes.map((lane) => columns.map(([, formatCell]) => formatCell(lane) || "-"));
  const usedWidth = getColumnWidths([header, ...rows]).reduce((sum, width) => sum + width + 2, 1);
  const totalWidth = (process.stdout.isTTY && process.stdout.columns) || usedWidth + 160;
  const isStacked = totalWidth - usedWidth < MIN_NOTE_WIDTH;
  const notes = lanes.map((lane) => truncateToLine(formatNote(lane), totalWidth - (isStacked ? 2 : usedWidth)));

  const table = [header, ...rows].map((row, index) => (isStacked ? row : [...row, notes[index - 1] ?? "NOTE"]));
  const lines = formatColumns(table, (cell, row, column) => {
    const lane = lanes[row - 1];
    if (!lane) return colorize("dim", cell);
    return column === 1 ? colorize(getStateColor(lane), cell) : cell;
  });
  return isStacked ? lines.flatMap((line, index) => (index === 0 ? line : [line, `  ${notes[index - 1]}`])) : lines;
}

/** Returns the number of lanes in each state, and their total cost. */
export function formatTotals(lanes: Lane[]): string {
  const counts = [...Map.groupBy(lanes, formatState)].map(([label, group]) => {
    const text = label === "question" ? formatCount(group.length, label) : `${group.length} ${label}`;
    return colorize(group[0] ? getStateColor(group[0]) : "reset", text);
  });
  const costs = lanes.flatMap(({ usage }) => usage.costUsd ?? []);
  const unreportedCount = lanes.filter(({ usage, attempts }) => usage.costUsd === null && attempts > 0).length;
  const costParts = [
    costs.length > 0 && formatDollars(costs.reduce((sum, cost) => sum + cost)),
    unreportedCount > 0 && `${costs.length > 0 ? "no" : "No"} cost reported by ${formatCount(unreportedCount, "lane")}`,
  ].filter(Boolean);
  return [`${colorize("bold", formatCount(lanes.length, "lane"))}: ${counts.join(", ")}`, costParts.join(", ")]
    .filter(Boolean)
    .join(". ");
}

export function formatState({ state, finished, merged, question }: Lane): string {
  if (question !== null) return "question";
  return merged && finished ? "merged" : state;
}

export function getStateColor({ state, question }: Lane): Style {
  return question === null ? STATE_COLORS[state] : "magenta";
}

export function formatProvider({ provider, model }: Lane): string {
  return model === null ? provider : `${provider}:${model}`;
}

export function formatActiveTime({ spentMs, attempts }: Lane): string {
  return attempts > 0 || spentMs > 0 ? formatDuration(spentMs) : "-";
}

export function formatCost({ usage }: Lane): string {
  return usage.costUsd === null ? "-" : formatDollars(usage.costUsd);
}

export function formatChanges({ changes: { files, added, removed } }: Lane): string {
  if (files === 0) return "-";
  return added === null ? formatCount(files, "file") : `${formatCount(files, "file")} +${added} -${removed}`;
}

/** Returns the branch and the lanes that the lane's result conflicts with, or an empty string. */
export function formatConflicts({ conflicts: { paths, lanes }, target }: Lane): string {
  return [
    paths.length > 0 && `${target ?? "its target"} in ${formatList(paths, 3)}`,
    lanes.length > 0 && `${lanes.length === 1 ? "lane" : "lanes"} ${formatList(lanes, 3)}`,
  ]
    .filter(Boolean)
    .join(", and with ");
}

/** Returns what the user most needs to know about the lane. */
export function formatNote(lane: Lane): string {
  const { state, reason, message, question, waitUntil, startAt, heldBack, kept, pullRequestUrl } = lane;
  if (lane.remote?.error) return formatStaleness(lane.remote);
  if (question !== null)
    return question.split("\n").findLast((line) => /\?[*_`]*\s*$/.test(line) && !/STATUS/i.test(line)) ?? message ?? "";
  if (waitUntil) return `${reason} until ${formatTimestamp(Date.parse(waitUntil))}`;
  if (startAt) return `starts at ${formatTimestamp(Date.parse(startAt))}: ${lane.title}`;
  if (isLive(lane)) return (state === "running" && lane.activity) || lane.title;
  if (formatState(lane) === "failed" || state === "interrupted") return formatCause(reason, message);
  const conflicts = formatConflicts(lane);
  const notes = [
    lane.removedAt && "removed",
    pullRequestUrl,
    conflicts && `conflicts with ${conflicts}`,
    heldBack.length > 0 ? `held back ${heldBack.join(", ")}` : kept.length > 0 && `worktree kept: ${kept.join(", ")}`,
  ];
  return notes.filter(Boolean).join("; ") || lane.title;
}
