import { type BigIntStats, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { encodeBytePath } from "../system/byte-path.ts";
import { openFile } from "../system/files.ts";
import type { CheckpointPaths, CheckpointSource } from "./source.ts";

/** Returns the path of the baseline index of the worktree, or of the submodule at index `submodule`. */
export function getBaselineIndexPath(directory: string, submodule?: number): string {
  return join(directory, submodule === undefined ? "index" : `submodule-${submodule}`);
}

/**
 * The files of the fresh checkout. Git records each file's inode, size and ctime in the index as it writes the file, so
 * a copy of that index serves as the baseline and the agent starts without waiting for a scan. See `man
 * gitformat-index` for the layout. It is read for each use and then disposed of, so that an idle supervisor's memory
 * does not depend on the repository's size.
 */
export class Baseline {
  readonly #bytes: Buffer<ArrayBuffer>;
  readonly #view: DataView;
  readonly #hashSize: number;
  readonly #isBaseMissing: boolean;
  /** For each directory, the byte offsets of the entries of its direct children. */
  readonly #entriesByDirectory = new Map<string, number[]>();
  readonly #filesByDirectory = new Map<string, Map<string, number>>();

  /** With `isBaseMissing`, the base commit cannot be checked out again, so no file counts as unchanged. */
  constructor(paths: CheckpointPaths, checkout: Pick<CheckpointSource, "base" | "submodules">, isBaseMissing = false) {
    const indexes = [
      { prefix: "", path: getBaselineIndexPath(paths.baseline) },
      ...checkout.submodules.map(({ path }, index) => ({
        prefix: `${encodeBytePath(path)}/`,
        path: getBaselineIndexPath(paths.baseline, index),
      })),
    ];
    this.#isBaseMissing = isBaseMissing;
    this.#hashSize = checkout.base.length / 2;
    this.#bytes = Buffer.alloc(indexes.reduce((sum, { path }) => sum + statSync(path).size, 0));
    this.#view = new DataView(this.#bytes.buffer);
    let start = 0;
    for (const { prefix, path } of indexes) {
      using file = openFile(path, "r");
      const length = readSync(file.fd, this.#bytes, { offset: start });
      this.#parseIndex(path, prefix, start);
      start += length;
    }
  }

  [Symbol.dispose](): void {
    this.#bytes.buffer.transfer(0);
  }

  /** Returns the directories that directly contain files. The root is "". */
  listDirectories(): Iterable<string> {
    return this.#entriesByDirectory.keys();
  }

  /** Maps the name of each file directly in `directory` to its entry offset. */
  listFiles(directory: string): Map<string, number> {
    const files = new Map<string, number>();
    for (const entry of this.#entriesByDirectory.get(directory) ?? []) {
      const path = this.#readPath(entry);
      files.set(path.slice(path.lastIndexOf("/") + 1), entry);
    }
    return files;
  }

  getTotalSize(): { fileCount: number; bytes: number } {
    const entries = [...this.#entriesByDirectory.values()].flat();
    return {
      fileCount: entries.length,
      bytes: entries.reduce((sum, entry) => sum + this.#view.getUint32(entry + 36), 0),
    };
  }

  has(path: string): boolean {
    return this.#findEntry(path) !== undefined;
  }

  /** Whether `stat` matches the entry, so that the file need not be read. */
  isUntouched(entry: number, stat: BigIntStats): boolean {
    const readField = (offset: number): number => this.#view.getUint32(entry + offset);
    return (
      !this.#isBaseMissing &&
      BigInt(readField(0)) * 1_000_000_000n + BigInt(readField(4)) === stat.ctimeNs &&
      readField(20) === Number(BigInt.asUintN(32, stat.ino)) &&
      readField(36) === Number(stat.size)
    );
  }

  isPathUntouched(path: string, stat: BigIntStats): boolean {
    const entry = this.#findEntry(path);
    return entry !== undefined && this.isUntouched(entry, stat);
  }

  /** Whether a modified file has the same mode and content as in the fresh checkout. */
  matchesContent(path: string, file: { oid: string; mode: number }, size: number): boolean {
    const entry = this.#findEntry(path);
    return (
      !this.#isBaseMissing &&
      entry !== undefined &&
      this.#view.getUint32(entry + 24) === file.mode &&
      this.#view.getUint32(entry + 36) === size &&
      this.#bytes.toString("hex", entry + 40, entry + 40 + this.#hashSize) === file.oid
    );
  }

  #findEntry(path: string): number | undefined {
    const files = this.#filesByDirectory.getOrInsertComputed(getParentPath(path), (directory) =>
      this.listFiles(directory),
    );
    return files.get(path.slice(path.lastIndexOf("/") + 1));
  }

  #parseIndex(path: string, prefix: string, start: number): void {
    const bytes = this.#bytes;
    if (bytes.toString("latin1", start, start + 4) !== "DIRC" || bytes.readUInt32BE(start + 4) > 3) {
      throw new Error(`Invalid baseline index ${path}: expected signature "DIRC" and version 2 or 3.`);
    }
    let [entry, previous] = [start + 12, 0];
    let siblings: number[] = [];
    for (let remainingCount = bytes.readUInt32BE(start + 8); remainingCount > 0; remainingCount--) {
      const nameOffset = this.#getNameOffset(entry);
      const isOutsideSparseCone =
        nameOffset - entry > 42 + this.#hashSize && this.#view.getUint16(nameOffset - 2) & 0x4000;
      if (!isOutsideSparseCone && this.#view.getUint32(entry + 24) !== 0o160000) {
        if (!previous || !this.#areSiblings(previous, nameOffset)) {
          siblings = this.#entriesByDirectory.getOrInsert(getParentPath(prefix + this.#readPath(entry)), []);
        }
        siblings.push(entry);
        previous = nameOffset;
      }
      entry += (this.#getNameEnd(entry) - entry + 8) & ~7;
    }
  }

  /** Whether two paths have the same parent. Compares bytes, because creating strings doubles the parse time. */
  #areSiblings(firstOffset: number, secondOffset: number): boolean {
    const bytes = this.#bytes;
    let commonLength = 0;
    while (
      bytes[firstOffset + commonLength] &&
      bytes[firstOffset + commonLength] === bytes[secondOffset + commonLength]
    )
      commonLength++;
    for (let offset = firstOffset + commonLength; bytes[offset]; offset++) if (bytes[offset] === SLASH) return false;
    for (let offset = secondOffset + commonLength; bytes[offset]; offset++) if (bytes[offset] === SLASH) return false;
    return true;
  }

  /** An entry's path follows its flags, which have a two-byte extension if bit 0x4000 is set. */
  #getNameOffset(entry: number): number {
    const flags = entry + 40 + this.#hashSize;
    return flags + (this.#view.getUint16(flags) & 0x4000 ? 4 : 2);
  }

  #getNameEnd(entry: number): number {
    const length = this.#view.getUint16(entry + 40 + this.#hashSize) & 0xfff;
    return length < 0xfff ? this.#getNameOffset(entry) + length : this.#bytes.indexOf(0, this.#getNameOffset(entry));
  }

  #readPath(entry: number): string {
    return this.#bytes.toString("latin1", this.#getNameOffset(entry), this.#getNameEnd(entry));
  }
}

const SLASH = 0x2f;

function getParentPath(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}
