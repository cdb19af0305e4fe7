import { stripVTControlCharacters } from "node:util";

const CONTROL_CHARACTERS = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Removes escape sequences and control characters, so that untrusted text is safe to print on a terminal. */
export function stripControlCharacters(text: string): string {
  return stripVTControlCharacters(text).replace(CONTROL_CHARACTERS, "");
}

/** Replaces control characters with their hex codes, for text under review, where they must stay visible. */
export function escapeControlCharacters(text: string): string {
  return text.replace(CONTROL_CHARACTERS, (control) => `<${control.charCodeAt(0).toString(16).padStart(2, "0")}>`);
}

export function truncateToLine(text: string, max = 200): string {
  const line = stripControlCharacters(text.slice(0, max * 8))
    .replace(/\s+/g, " ")
    .trim();
  return line.length > max ? `${line.slice(0, max - 1).toWellFormed()}…` : line;
}

/** Like `JSON.stringify`, but also escapes C1 control characters, which a terminal would interpret. */
export function toJson(value: unknown, indent?: number): string {
  const escapeCharacter = (control: string): string => `\\u00${control.charCodeAt(0).toString(16)}`;
  return JSON.stringify(value, null, indent).replace(/[\u007f-\u009f]/g, escapeCharacter);
}

export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Joins the first `max` items, and counts the rest. */
export function formatList(items: readonly string[], max = 5): string {
  const listed = items.slice(0, max).join(", ");
  return items.length > max ? `${listed} and ${items.length - max} more` : listed;
}

/** Formats `ms` in the syntax that options accept: `45s`, `20m`, `1h30m`. */
export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const formatUnitPair = (count: number, size: number, large: string, small: string): string =>
    `${Math.floor(count / size)}${large}${count % size ? `${count % size}${small}` : ""}`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return formatUnitPair(seconds, 60, "m", "s");
  if (seconds < 86_400) return formatUnitPair(Math.floor(seconds / 60), 60, "h", "m");
  return formatUnitPair(Math.floor(seconds / 3600), 24, "d", "h");
}

/** Prefixes `message` with `reason`, unless it starts with that word, as "verify exited 1" does. */
export function formatCause(reason: string | null, message: string | null): string {
  return message?.startsWith(`${reason} `) ? message : [reason, message].filter(Boolean).join(": ");
}

/** Describes the age of a remote lane's state, and why it is out of date. */
export function formatStaleness({ updatedAt, error }: { updatedAt: string; error: string | null }): string {
  return `as of ${formatDuration(Date.now() - Date.parse(updatedAt))} ago: ${error}`;
}

export function formatBytes(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}

export function formatDollars(usd: number): string {
  return `$${usd.toFixed(2)}`;
}

/** Formats the local time as HH:MM:SS. */
export function formatTimeOfDay(timestamp: number): string {
  const date = new Date(timestamp);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map((part) => `${part}`.padStart(2, "0")).join(":");
}

/** Formats the local time, with the date unless it is today's. */
export function formatTimestamp(timestamp: number, now: number = Date.now()): string {
  const day = new Date(timestamp).toDateString();
  return day === new Date(now).toDateString() ? formatTimeOfDay(timestamp) : `${day} ${formatTimeOfDay(timestamp)}`;
}

export function formatTargetRenames(renames: { oldPath: string; path: string }[]): string {
  const pairs = renames.map(({ oldPath, path }) => `${oldPath} -> ${path}`);
  return `renamed in the target, so the change applies to the new path: ${formatList(pairs, 20)}`;
}
