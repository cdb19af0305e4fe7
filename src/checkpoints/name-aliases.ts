// On a file system that ignores letter case or Unicode normalisation, such as APFS, the name that readdir returns can
// differ from the name that git uses for the same file. These functions ask the file system, so they need no setting.

import { type BigIntStats, lstatSync } from "node:fs";
import { ignoreErrorCodes } from "../core/errors.ts";
import { decodeBytePath, encodeBytePath, isUnder, listParentPaths, resolveBytePath } from "../system/byte-path.ts";
import { filterInSlices } from "../system/event-loop.ts";
import type { Baseline } from "./baseline.ts";
import { type FileStat, toFileStat } from "./file-stat.ts";

/** Returns the directory entry `name` in NFC, as git reports it on macOS, if that form names the same file. */
export function precomposeName(root: string, directory: string, name: string): string {
  const precomposed = toNfc(name);
  if (precomposed === name) return name;
  const [stat, otherStat] = [name, precomposed].map((form) =>
    readStat(root, directory ? `${directory}/${form}` : form),
  );
  return stat && stat.ino === otherStat?.ino ? precomposed : name;
}

/**
 * Returns `deleted` without the files that exist under another spelling, and gives those their tracked spelling in
 * `touched`. A rename that changes only letter case is still reported as a deletion and a new file.
 */
export async function resolveNameAliases(
  root: string,
  baseline: Baseline,
  touched: Map<string, FileStat>,
  deleted: string[],
): Promise<string[]> {
  if (deleted.length === 0) return deleted;
  const touchedPaths = new Set(touched.keys());
  let pathsByFoldedName: Map<string, string> | undefined;
  let trackedDirectories: Set<string> | undefined;

  return filterInSlices(deleted, (path) => {
    // A path under a touched file leads through a symlink that replaced a directory.
    const stat = isUnder(path, touchedPaths) ? null : readStat(root, path);
    if (!stat || !(stat.isFile() || stat.isSymbolicLink())) return true;
    pathsByFoldedName ??= new Map(Array.from(touchedPaths, (other) => [foldName(other), other]));
    const alias = pathsByFoldedName.get(foldName(path));
    // Two tracked paths can also share one file, which then has the content of the one that was checked out last.
    if (alias === undefined) return false;
    if (!baseline.has(alias) && toNfc(alias) !== toNfc(path)) {
      trackedDirectories ??= new Set([...baseline.listDirectories()].flatMap((name) => listParentPaths(`${name}/`)));
      const respelledDirectory = listParentPaths(alias).find((parent) => !toNfc(path).startsWith(`${toNfc(parent)}/`));
      if (respelledDirectory === undefined || !trackedDirectories.has(respelledDirectory)) return true;
    }
    const isUntouched = baseline.isPathUntouched(path, stat);
    if (isUntouched || !baseline.has(alias)) touched.delete(alias);
    if (!isUntouched && !baseline.has(alias)) touched.set(path, toFileStat(stat));
    return false;
  });
}

function readStat(root: string, path: string): BigIntStats | null | undefined {
  return ignoreErrorCodes(["ENOTDIR", "ELOOP", "EACCES", "ENAMETOOLONG"], () =>
    lstatSync(resolveBytePath(root, path), { bigint: true, throwIfNoEntry: false }),
  );
}

function toNfc(path: string): string {
  return /[\u0080-\u00ff]/.test(path) ? encodeBytePath(decodeBytePath(path).normalize("NFC")) : path;
}

function foldName(path: string): string {
  return decodeBytePath(path).normalize("NFC").toLowerCase();
}
