import { appendFileSync, fsyncSync, readFileSync, truncateSync } from "node:fs";
import { basename, dirname } from "node:path";
import * as v from "valibot";
import { applyEvent } from "../core/apply-event.ts";
import { getErrorMessage, ignoreErrorCodes, SquadsError } from "../core/errors.ts";
import { FORMAT_VERSION, type JournalEvent, type JournalRecord, journalRecordSchema } from "../core/events.ts";
import { createLaneState, type LaneState } from "../core/lane-state.ts";
import { openFile, readText, replaceFile } from "../system/files.ts";
import { isFormat1Record, migrateRecord } from "./migration.ts";
import { getLanePaths } from "./paths.ts";

/** Appends to a lane's journal, and keeps the state that results from its records. */
export class JournalWriter {
  readonly #path: string;
  #state: LaneState;
  /** Whether the file is known to be in the current format, and to end with a newline. */
  #isAppendable = false;

  constructor(path: string, state: LaneState) {
    this.#path = path;
    this.#state = state;
  }

  get state(): LaneState {
    return this.#state;
  }

  append(event: JournalEvent): void {
    if (!this.#isAppendable) prepareForAppend(this.#path);
    const record = { timestamp: Date.now(), ...event };
    this.#isAppendable = false;
    appendFileSync(this.#path, serializeRecord(record));
    this.#isAppendable = true;
    this.#state = applyEvent(this.#state, record);
  }

  /** Flushes the journal to the disk, so that it survives a power failure. */
  sync(): void {
    using file = openFile(this.#path, "r+");
    fsyncSync(file.fd);
  }
}

/** Writes a new journal at `path`, and returns the lane's initial state. */
export function createJournal(path: string, event: Extract<JournalEvent, { type: "created" }>): LaneState {
  const record = { timestamp: Date.now(), ...event };
  replaceFile(path, serializeRecord(record));
  return createLaneState(record);
}

/** Replaces the journal at `path` with the records in `text`, followed by `events`. */
export function replaceJournal(path: string, text: string, events: JournalEvent[]): void {
  replaceFile(path, text + events.map((event) => serializeRecord({ timestamp: Date.now(), ...event })).join(""));
}

/** The journal that `readLane` read last, so that polling a lane parses only its new records. */
let lastRead: { path: string; text: string; lineCount: number; state: LaneState } | undefined;

/** Folds a lane's journal into its state. Returns null if there is no journal, and throws if it is invalid. */
export function readLane(stateDirectory: string, name: string): LaneState | null {
  const path = getLanePaths(stateDirectory, name).journal;
  const text = readText(path);
  if (text === null) return null;
  const lines = splitLines(text);
  const known = lastRead?.path === path && text.startsWith(lastRead.text) ? lastRead : null;
  const state = known
    ? lines
        .slice(known.lineCount)
        .reduce((lane, line, index) => applyEvent(lane, parseLine(path, line, known.lineCount + index)), known.state)
    : parseJournal(text, path, name);
  lastRead = { path, text, lineCount: lines.length, state };
  return state;
}

/** Like `readLane`, but skips invalid lines after the first. The state may be incomplete, so append nothing to it. */
export function salvageLane(stateDirectory: string, name: string): LaneState | null {
  const path = getLanePaths(stateDirectory, name).journal;
  const text = readText(path);
  if (text === null) return null;
  return parseJournal(text, path, name, (_, line, index) =>
    ignoreErrorCodes(index === 0 ? [] : ["journal-damaged"], () => parseLine(path, line, index)),
  );
}

/** Folds `text`, which was read from the journal at `path`, into the state of the lane `name`. */
export function parseJournal(
  text: string,
  path: string,
  name: string,
  parse: (path: string, line: string, index: number) => JournalRecord | null = parseLine,
): LaneState {
  const [first, ...rest] = splitLines(text).flatMap((line, index) => parse(path, line, index) ?? []);
  if (first?.type !== "created" || first.metadata.name !== name) {
    throw createDamagedError(path, 1, `expected a "created" record for lane "${name}"`);
  }
  return rest.reduce(applyEvent, createLaneState(first));
}

/** Omits the text after the last newline, which is an interrupted write or one in progress. */
function splitLines(text: string): string[] {
  return text.split("\n").slice(0, -1);
}

function parseLine(path: string, line: string, index: number): JournalRecord {
  try {
    return parseRecord(JSON.parse(line), path);
  } catch (error) {
    throw error instanceof SquadsError ? error : createDamagedError(path, index + 1, getErrorMessage(error));
  }
}

function parseRecord(json: Record<string, unknown>, path: string): JournalRecord {
  if (Number(json.format) > FORMAT_VERSION) {
    throw new SquadsError(
      "format-unsupported",
      `${path} was written by a newer squads: its format is ${json.format}, and this version reads up to ${FORMAT_VERSION}.`,
      "Upgrade squads to open this lane.",
    );
  }
  const { issues, output } = v.safeParse(journalRecordSchema, migrateRecord(json), { abortEarly: true });
  if (issues) throw new Error(`${v.getDotPath(issues[0])}: ${issues[0].message}`);
  return output as JournalRecord;
}

/** Drops a partial last line. Rewrites a journal of format 1, so that an older squads refuses it instead of misreading it. */
function prepareForAppend(path: string): void {
  const bytes = readFileSync(path);
  if (isFormat1Record(JSON.parse(bytes.toString("utf8", 0, bytes.indexOf("\n"))))) {
    const records = splitLines(bytes.toString()).map((line, index) => parseLine(path, line, index));
    replaceFile(path, records.map(serializeRecord).join(""), { flush: true });
  } else {
    truncateSync(path, bytes.lastIndexOf("\n") + 1);
  }
}

function serializeRecord(record: JournalRecord): string {
  return `${JSON.stringify(record)}\n`;
}

function createDamagedError(path: string, lineNumber: number, cause: string): SquadsError {
  const name = basename(dirname(path));
  return new SquadsError(
    "journal-damaged",
    `The journal of lane "${name}" is damaged at line ${lineNumber}: ${cause}`,
    `Its work is intact. Fix or delete that line in ${path}, or export the files: squads restore ${name} --to DIR`,
  );
}
