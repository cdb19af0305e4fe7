import type { BigIntStats } from "node:fs";

export const SYMLINK_MODE = 0o120000;

/** What a scan retains of a file's stat. A `BigIntStats` is about 20 heap objects, which makes garbage collection slow. */
export interface FileStat {
  ino: bigint;
  size: number;
  /** Exactly `SYMLINK_MODE` for a symbolic link. */
  mode: number;
  ctimeNs: bigint;
  mtimeNs: bigint;
}

export function toFileStat(stat: BigIntStats): FileStat {
  const { ino, size, mode, ctimeNs, mtimeNs } = stat;
  return { ino, size: Number(size), mode: stat.isSymbolicLink() ? SYMLINK_MODE : Number(mode), ctimeNs, mtimeNs };
}
