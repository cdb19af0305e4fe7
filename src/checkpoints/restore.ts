import { chmodSync, lstatSync, mkdirSync, rmdirSync, symlinkSync, unlinkSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { ignoreErrorCodes, ignoreNotFound } from "../core/errors.ts";
import { createParentDirectories, listParentPaths, resolveBytePath } from "../system/byte-path.ts";
import type { Env } from "../system/env.ts";
import { MAX_SYNC_BYTES, yieldIfDue } from "../system/event-loop.ts";
import { pathExists } from "../system/files.ts";
import { SYMLINK_MODE } from "./file-stat.ts";
import { copyLargeFile } from "./large-files.ts";
import type { Snapshot } from "./snapshot.ts";
import type { CheckpointPaths } from "./source.ts";
import { CheckpointStore } from "./store.ts";

/** Applies `snapshot` to a fresh checkout of the base at `root`. */
export async function applySnapshot(
  { paths, env }: { paths: CheckpointPaths; env: Env },
  snapshot: Snapshot,
  root: string,
): Promise<void> {
  const large = [...snapshot.large].filter((entry): entry is [string, string] => entry[1] !== null);
  await removeFiles(root, [...snapshot.deleted, ...snapshot.files.keys(), ...large.map(([path]) => path)]);

  const filesByBlobId = new Map<string, { path: string; mode: number }[]>();
  for (const [path, { oid, mode }] of snapshot.files) {
    await yieldIfDue();
    filesByBlobId.getOrInsert(oid, []).push({ path, mode });
  }
  await new CheckpointStore(paths.checkpoints, env).readBlobs([...filesByBlobId.keys()], async (oid, content) => {
    for (const { path, mode } of filesByBlobId.get(oid) ?? []) {
      await yieldIfDue();
      createParentDirectories(root, path);
      if (mode === SYMLINK_MODE) {
        symlinkSync(content, resolveBytePath(root, path));
        continue;
      }
      const write = content.length > MAX_SYNC_BYTES ? writeFile : writeFileSync;
      await write(resolveBytePath(root, path), content, { flag: "wx", mode: 0o600 });
      chmodSync(resolveBytePath(root, path), mode);
    }
  });
  for (const [path, name] of large) {
    createParentDirectories(root, path);
    await copyLargeFile(resolveBytePath(paths.large, name), root, path);
  }
  for (const path of snapshot.directories.keys()) {
    await yieldIfDue();
    createParentDirectories(root, path);
    if (!pathExists(resolveBytePath(root, path))) mkdirSync(resolveBytePath(root, path));
  }
  // Set modes last, deepest directory first, because a mode may forbid writing.
  for (const [path, mode] of [...snapshot.directories].sort(([a], [b]) => b.length - a.length)) {
    await yieldIfDue();
    chmodSync(resolveBytePath(root, path), mode);
  }
}

/** Removes files, symlinks or empty directories, then any parents that become empty. Follows no symlink. */
export async function removeFiles(root: string, paths: string[]): Promise<void> {
  const statPath = (path: string) =>
    ignoreNotFound(() => lstatSync(resolveBytePath(root, path), { throwIfNoEntry: false }));
  const directories = new Set<string>();
  for (const path of paths) {
    await yieldIfDue();
    const parents = listParentPaths(path);
    if (!parents.every((parent) => directories.has(parent) || statPath(parent)?.isDirectory())) continue;
    for (const parent of parents) directories.add(parent);
    const stat = statPath(path);
    if (stat?.isDirectory()) directories.add(path);
    else if (stat) unlinkSync(resolveBytePath(root, path));
  }
  for (const directory of [...directories].sort((a, b) => b.length - a.length)) {
    await yieldIfDue();
    ignoreErrorCodes(["ENOTEMPTY", "EEXIST", "ENOENT"], () => rmdirSync(resolveBytePath(root, directory)));
  }
}
