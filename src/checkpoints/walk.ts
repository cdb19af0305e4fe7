import { type BigIntStats, lstatSync, readdirSync } from "node:fs";
import { hasErrorCode } from "../core/errors.ts";
import { isUnder, resolveBytePath } from "../system/byte-path.ts";
import { filterInSlices, mapInSlices, yieldIfDue } from "../system/event-loop.ts";
import type { Baseline } from "./baseline.ts";
import { type FileStat, SYMLINK_MODE, toFileStat } from "./file-stat.ts";
import { precomposeName } from "./name-aliases.ts";

export interface WalkOptions {
  /** Whether a directory with this name or path counts as a cache, if git ignores it. */
  isDisposable(nameOrPath: string): boolean;
  /** Empty files that a provider's sandbox creates in the worktree while a command runs. */
  placeholders: ReadonlySet<string>;
  /** Whether the `.git` file in `directory` points into the lane's git directory. */
  isLinked(directory: string): boolean;
}

/** Finds what differs from the fresh checkout by calling lstat on every file. Reads no file, and follows no symlink. */
export class DirectoryWalker {
  /** Files and symlinks that are new, or whose stat has changed. */
  readonly touched: Map<string, FileStat> = new Map();
  /** Directories that are empty or have a non-default mode, with that mode. */
  readonly directories: Map<string, number> = new Map();
  /** Directories that contain their own `.git`. The worktree's root is "". */
  readonly repositories: string[] = [];
  readonly submodules: string[] = [];
  readonly unreadable: string[] = [];
  /** FIFOs named like a file that git reads. Git would block on them. */
  readonly blockingFifoPaths: string[] = [];
  /** Directories that look like caches. They are walked only if git does not ignore them. */
  readonly cacheCandidates: string[] = [];
  /** Whether `touched` has a path that the fresh checkout lacks. */
  hasNewFiles = false;
  readonly #root: string;
  readonly #baseline: Baseline;
  readonly #options: WalkOptions;
  readonly #visitedDirectories = new Set<string>();
  readonly #missing: string[] = [];
  readonly #rootMode: number;

  constructor(root: string, baseline: Baseline, options: WalkOptions) {
    this.#root = root;
    this.#baseline = baseline;
    this.#options = options;
    const stat = lstatSync(root);
    if (!stat.isDirectory()) throw new Error(`${root} is no longer a directory`);
    this.#rootMode = stat.mode;
  }

  /** Returns the files of the fresh checkout that no longer exist. */
  async listDeleted(): Promise<string[]> {
    const unvisited = [...this.#baseline.listDirectories()].filter((path) => !this.#visitedDirectories.has(path));
    const inUnvisitedDirectories = await mapInSlices(unvisited, (directory) =>
      Array.from(this.#baseline.listFiles(directory).keys(), (name) => joinBytePath(directory, name)),
    );
    const unreadablePaths = new Set(this.unreadable);
    const missing = [this.#missing, ...inUnvisitedDirectories].flat();
    return (await filterInSlices(missing, (path) => !isUnder(path, unreadablePaths))).sort();
  }

  async walkDirectory(directory: string, mode = this.#rootMode, mayBeCache = false): Promise<void> {
    const names = this.#tryAccess(directory, () => readdirSync(resolveBytePath(this.#root, directory), "latin1"));
    if (!names) return;
    if (mayBeCache && (names.includes("CACHEDIR.TAG") || names.includes("pyvenv.cfg"))) {
      this.cacheCandidates.push(directory);
      return;
    }
    if (directory && (names.length === 0 || mode !== this.#rootMode)) this.directories.set(directory, mode);
    await yieldIfDue();
    const expected = this.#baseline.listFiles(directory);
    for (const storedName of names) {
      await yieldIfDue();
      const name = precomposeName(this.#root, directory, storedName);
      const path = joinBytePath(directory, name);
      const stat = this.#tryAccess(path, () => lstatSync(resolveBytePath(this.#root, path), { bigint: true }));
      if (!stat) continue;
      const fileType = Number(stat.mode) & 0o170000;
      if (name === ".git") {
        const isLinked = fileType === FILE_TYPE && this.#options.isLinked(directory);
        if (isLinked && directory) this.submodules.push(directory);
        if (isLinked) continue;
        this.repositories.push(directory);
      }
      if (fileType === DIRECTORY_TYPE) await this.#visitDirectory(name, path, Number(stat.mode));
      else if (fileType === FILE_TYPE || fileType === SYMLINK_MODE) {
        this.#visitFile(path, stat, expected.get(name));
        expected.delete(name);
      }
      // Other sockets and FIFOs are skipped, because they have no content.
      else if (name === ".gitignore" || name === ".gitattributes") this.blockingFifoPaths.push(path);
    }
    this.#visitedDirectories.add(directory);
    for (const name of expected.keys()) this.#missing.push(joinBytePath(directory, name));
  }

  async #visitDirectory(name: string, path: string, mode: number): Promise<void> {
    const { isDisposable } = this.#options;
    if (isDisposable(name) || isDisposable(path)) this.cacheCandidates.push(path);
    else await this.walkDirectory(path, mode, true);
  }

  #visitFile(path: string, stat: BigIntStats, entry: number | undefined): void {
    const isUnchanged =
      entry === undefined
        ? this.#options.placeholders.has(path) && isPlaceholder(stat)
        : this.#baseline.isUntouched(entry, stat);
    if (isUnchanged) return;
    this.touched.set(path, toFileStat(stat));
    this.hasNewFiles ||= entry === undefined;
  }

  #tryAccess<T>(path: string, action: () => T): T | null {
    try {
      return action();
    } catch (error) {
      if (path === "") throw error;
      if (!hasErrorCode(error, "ENOENT", "ENOTDIR")) this.unreadable.push(path);
      return null;
    }
  }
}

function joinBytePath(directory: string, name: string): string {
  return directory ? `${directory}/${name}` : name;
}

export function isPlaceholder(stat: BigIntStats): boolean {
  return stat.isFile() && stat.size === 0n && (stat.mode & 0o777n) === 0o444n;
}

const FILE_TYPE = 0o100000;
const DIRECTORY_TYPE = 0o040000;
