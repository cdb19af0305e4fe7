import { styleText } from "node:util";
import type { Command } from "commander";
import type { State } from "../core/events.ts";
import { stripControlCharacters, toJson } from "../core/text.ts";

export type Style = Parameters<typeof styleText>[0];

export interface JsonFlag {
  json?: boolean;
}

/** Adds `--json` to a command that reports. */
export function addJsonOption(command: Command, subject: string): Command {
  return command.option("-j, --json", `print ${subject} as JSON`);
}

export function addExamples(command: Command, ...lines: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`);
}

export function printLine(line: string): void {
  printLines([line]);
}

export function printLines(lines: string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join("\n")}\n`);
}

export function printJson(value: unknown): void {
  printLine(toJson(value, process.stdout.isTTY ? 2 : undefined));
}

/** Prints to standard error, so that standard output stays machine-readable. */
export function printNotice(text: string): void {
  process.stderr.write(`${colorize("yellow", "squads:", process.stderr)} ${stripControlCharacters(text)}\n`);
}

export function printError(cause: string, fix: string | null): void {
  process.stderr.write(
    `${colorize("red", "squads:", process.stderr)} ${stripControlCharacters(cause)}\n${fix ? `  ${stripControlCharacters(fix)}\n` : ""}`,
  );
}

const colorSupport = new Map<NodeJS.WriteStream, boolean>();

/** Applies `style` only if `stream` supports color. */
export function colorize(style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  const hasColor = colorSupport.getOrInsertComputed(stream, () => styleText("red", "x", { stream }) !== "x");
  return hasColor && text ? styleText(style, text, { validateStream: false }) : text;
}

export const STATE_COLORS = {
  queued: "gray",
  running: "cyan",
  waiting: "yellow",
  done: "green",
  empty: "gray",
  failed: "red",
  stopped: "yellow",
  interrupted: "red",
} as const satisfies Record<State, Style>;

export function getColumnWidths(rows: string[][]): number[] {
  const widths: number[] = [];
  for (const row of rows)
    for (let index = 0; index < row.length; index++)
      widths[index] = Math.max(widths[index] ?? 0, row[index]?.length ?? 0);
  return widths;
}

/** Pads all cells but the last of each row into columns. `style` colors a cell once it is padded. */
export function formatColumns(
  rows: string[][],
  style?: (cell: string, row: number, column: number) => string,
): string[] {
  const widths = getColumnWidths(rows);
  return rows.map((row, y) =>
    row
      .map((cell, x) => (x === row.length - 1 ? cell : cell.padEnd(widths[x] ?? 0)))
      .map((cell, x) => style?.(cell, y, x) ?? cell)
      .join("  ")
      .trimEnd(),
  );
}

/** Returns 124 if any lane is live, else 1 if any did not finish, else 3 if any is empty, and otherwise 0. */
export function getExitCode(lanes: { state: State }[]): number {
  const hasState = (...states: State[]): boolean => lanes.some(({ state }) => states.includes(state));
  if (hasState("queued", "running", "waiting")) return 124;
  if (hasState("failed", "stopped", "interrupted")) return 1;
  return hasState("empty") ? 3 : 0;
}

/** Builds the command line with only the command `name`, or with every command if there is none of that name. */
export type ProgramBuilder = (name?: string) => Promise<Command>;
