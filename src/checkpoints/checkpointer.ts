import { constants, readFileSync, readlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { hasErrorCode } from "../core/errors.ts";
import { MB } from "../core/units.ts";
import { isUnder, resolveBytePath } from "../system/byte-path.ts";
import { assertFreeDiskSpace } from "../system/disk.ts";
import { filterInSlices, MAX_SYNC_BYTES, mapInSlices, yieldIfDue } from "../system/event-loop.ts";
import { readTail } from "../system/files.ts";
import { Baseline } from "./baseline.ts";
import { isUnchangedSince } from "./change-detection.ts";
import { type FileStat, SYMLINK_MODE } from "./file-stat.ts";
import { type LargeFileMode, storeLargeFiles } from "./large-files.ts";
import { scanWorktree, type WorktreeScan } from "./scan.ts";
import { areMapsEqual, areSnapshotsEqual, createEmptySnapshot, type Snapshot } from "./snapshot.ts";
import type { CheckpointSource } from "./source.ts";
import { CheckpointStore, computeBlobId } from "./store.ts";

const MAX_FILE_BYTES = 100 * MB;
const MAX_IGNORED_FILE_BYTES = MB;
const MAX_IGNORED_TOTAL_BYTES = 50 * MB;

export interface CheckpointResult {
  scan: WorktreeScan;
  snapshot: Snapshot;
  /** Whether any file differs from the previous checkpoint. */
  hasChanged: boolean;
  /** The changed files that git does not ignore. */
  changedPaths: string[];
}

/** Creates the checkpoints of one build of a worktree, both while the agent runs and before the worktree is removed. */
export class Checkpointer {
  readonly #source: CheckpointSource;
  readonly #store: CheckpointStore;
  readonly #includeUnchangedFiles: boolean;
  #previousSnapshot: Snapshot | null = null;
  /** Files that were already read, with their stat at that time. A null `file` matches the fresh checkout. */
  #fileCache = new Map<string, { statKey: string; file: StoredFile | null }>();
  #storedBlobIds = new Set<string>();
  #skippedStatKeys = "";

  constructor(source: CheckpointSource, { includeUnchangedFiles = false }: { includeUnchangedFiles?: boolean } = {}) {
    this.#source = source;
    this.#store = new CheckpointStore(source.paths.checkpoints, source.gitContext.env);
    this.#includeUnchangedFiles = includeUnchangedFiles;
  }

  /** Saves the worktree's changes. Large files are skipped unless `large` is set. */
  async createCheckpoint({
    placeholders,
    large,
  }: {
    placeholders?: string[];
    large?: LargeFileMode;
  } = {}): Promise<CheckpointResult> {
    const { paths, gitContext } = this.#source;
    const previous = this.#previousSnapshot ?? (await this.#store.read());
    for (const { oid } of previous?.files.values() ?? []) {
      await yieldIfDue();
      this.#storedBlobIds.add(oid);
    }
    using baseline = new Baseline(paths, this.#source, this.#includeUnchangedFiles);
    const scan = await scanWorktree(this.#source, baseline, placeholders);
    const { deleted, directories } = scan;
    const snapshot = {
      ...createEmptySnapshot(),
      deleted,
      directories,
      ignoredBytes: previous?.ignoredBytes ?? 0,
    };

    const filesToRead = await this.#selectFilesToRead(scan, snapshot, previous, large !== undefined);
    const skippedStatKeys = Array.from(snapshot.large.keys(), (path) => getStatKey(scan.touched.get(path))).join();
    if (large) await storeLargeFiles(this.#source, snapshot, large);
    let hasChanged = false;
    const getSnapshotIfChanged = async (): Promise<Snapshot | null> => {
      hasChanged = !(await areSnapshotsEqual(snapshot, previous ?? createEmptySnapshot()));
      return hasChanged || !previous ? snapshot : null;
    };
    if (filesToRead.length > 0 || (await getSnapshotIfChanged())) {
      const bytes = filesToRead.reduce((sum, [, stat]) => sum + stat.size, 0);
      assertFreeDiskSpace(paths.scratch, bytes);
      await this.#store
        .append(
          this.#readFiles(baseline, filesToRead, scan, snapshot),
          getSnapshotIfChanged,
          readHeadFromReflog(gitContext.gitDir),
        )
        .catch((error) => {
          this.#fileCache.clear();
          this.#storedBlobIds.clear();
          this.#previousSnapshot = null;
          throw error;
        });
    }

    hasChanged ||= skippedStatKeys !== this.#skippedStatKeys;
    this.#previousSnapshot = snapshot;
    this.#skippedStatKeys = skippedStatKeys;
    const changed = [...snapshot.files.keys(), ...snapshot.large.keys(), ...deleted];
    const changedPaths = await filterInSlices(
      changed,
      (path) => !isUnder(path, scan.ignored) && !/(^|\/)\.git\//.test(path),
    );
    return { scan, snapshot, hasChanged, changedPaths };
  }

  /** Reads the newest checkpoint from the disk, and throws unless it equals `snapshot` byte for byte. */
  async verifyCheckpoint(snapshot: Snapshot): Promise<void> {
    const stored = await this.#store.read();
    if (!stored || !(await areSnapshotsEqual(stored, snapshot)))
      throw new Error("the stored checkpoint differs from the snapshot that was written");
    await this.#store.verify(stored);
  }

  /** Whether the worktree is unchanged since the checkpoint. An editor can write a file without keeping it open. */
  async isCurrent({ scan: previousScan, snapshot }: CheckpointResult): Promise<boolean> {
    if (await isUnchangedSince(this.#source, previousScan)) return true;
    using baseline = new Baseline(this.#source.paths, this.#source, this.#includeUnchangedFiles);
    const scan = await scanWorktree(this.#source, baseline);
    const isSameFile = (stat: FileStat, other: FileStat | undefined, path: string): boolean => {
      // Hard-linking a large file changes its ctime, so compare its mtime instead.
      const time = snapshot.large.has(path) ? "mtimeNs" : "ctimeNs";
      return stat.ino === other?.ino && stat.size === other.size && stat[time] === other[time];
    };
    const serializeMissingPaths = ({ touched, deleted, unreadable }: WorktreeScan): string =>
      JSON.stringify([deleted, unreadable.filter((path) => !touched.has(path))]);
    return (
      (await areMapsEqual(previousScan.touched, scan.touched, isSameFile)) &&
      (await areMapsEqual(previousScan.directories, scan.directories)) &&
      serializeMissingPaths(previousScan) === serializeMissingPaths(scan)
    );
  }

  /** Adds cached and oversized files to `snapshot`, and returns the files that must be read. */
  async #selectFilesToRead(
    scan: WorktreeScan,
    snapshot: Snapshot,
    previous: Snapshot | null,
    isFinal: boolean,
  ): Promise<[string, FileStat][]> {
    const filesToRead: [string, FileStat][] = [];
    let remainingBytes = MAX_IGNORED_TOTAL_BYTES - snapshot.ignoredBytes;
    // Small files come first, so that build output cannot use up the quota for ignored files.
    const files = await mapInSlices(scan.touched, (entry) => entry);
    for (const [path, stat] of files.sort((a, b) => a[1].size - b[1].size)) {
      await yieldIfDue();
      const bytes = stat.size;
      const cached = this.#fileCache.get(path);
      if (cached?.statKey === getStatKey(stat)) {
        if (cached.file) snapshot.files.set(path, cached.file);
        continue;
      }
      const isIgnored = isUnder(path, scan.ignored) && stat.mode !== SYMLINK_MODE;
      // A file that a previous supervisor stored is read again, and uses no quota if it is unchanged.
      const isQuotaLimited = isIgnored && !isFinal && !(this.#previousSnapshot === null && previous?.files.has(path));
      if (bytes > (isIgnored ? MAX_IGNORED_FILE_BYTES : MAX_FILE_BYTES) || (isQuotaLimited && bytes > remainingBytes)) {
        snapshot.large.set(path, null);
        continue;
      }
      if (isQuotaLimited) remainingBytes -= bytes;
      filesToRead.push([path, stat]);
    }
    return filesToRead;
  }

  /** Adds each file to `snapshot`, and yields the blobs that the store lacks. */
  async *#readFiles(baseline: Baseline, filesToRead: [string, FileStat][], scan: WorktreeScan, snapshot: Snapshot) {
    for (const [path, stat] of filesToRead) {
      await yieldIfDue();
      const content = await readContent(resolveBytePath(this.#source.worktree, path), stat);
      if (content === "unreadable") scan.unreadable.push(path);
      if (typeof content === "string") continue;
      const file = { oid: await computeBlobId(content), mode: stat.mode };
      // Checkpoints always use SHA-1, while the baseline has the object format of the repository.
      const oid = this.#source.base.length === 64 ? await computeBlobId(content, "sha256") : file.oid;
      const isUnchanged = baseline.matchesContent(path, { ...file, oid }, content.length);
      // A file with a ctime after the cutoff could change again within the same clock tick, so don't cache it.
      if (stat.ctimeNs <= scan.ctimeCutoff)
        this.#fileCache.set(path, { statKey: getStatKey(stat), file: isUnchanged ? null : file });
      if (isUnchanged) continue;
      snapshot.files.set(path, file);
      if (this.#storedBlobIds.has(file.oid)) continue;
      this.#storedBlobIds.add(file.oid);
      if (isUnder(path, scan.ignored)) snapshot.ignoredBytes += content.length;
      yield content;
    }
  }
}

type StoredFile = { oid: string; mode: number };

/** Reads HEAD from the last line of its reflog, which avoids spawning git. */
function readHeadFromReflog(gitDir: string): string | null {
  return /^\w+ (\w+) .*$(?!\n)/m.exec(readTail(`${gitDir}/logs/HEAD`, 4096))?.[1] ?? null;
}

function getStatKey(stat: FileStat | undefined): string {
  return `${stat?.ino}:${stat?.size}:${stat?.ctimeNs}`;
}

async function readContent(path: string | Buffer, stat: FileStat): Promise<Buffer | "deleted" | "unreadable"> {
  // The path may have become a symlink or a FIFO since the scan.
  const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  try {
    if (stat.mode === SYMLINK_MODE) return readlinkSync(path, "buffer");
    return stat.size > MAX_SYNC_BYTES ? await readFile(path, { flag }) : readFileSync(path, { flag: flag as never });
  } catch (error) {
    return hasErrorCode(error, "ENOENT", "ENOTDIR") ? "deleted" : "unreadable";
  }
}
