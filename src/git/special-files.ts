import { constants, type Dirent, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ignoreErrorCodes } from "../core/errors.ts";
import { openFile } from "../system/files.ts";

/**
 * Deletes the symlinks, FIFOs and sockets that a sandboxed command left in a git directory. Outside the sandbox, git and
 * squads would write through a symlink, and block on a FIFO. Call it before either one uses that directory.
 */
export function removeSpecialFiles(gitDirectory: string): void {
  for (const entry of walkGitDirectory(gitDirectory)) {
    if (entry.isFile()) continue;
    const path = join(entry.parentPath, entry.name);
    // Opening and closing a FIFO releases a git process that is already blocked on it.
    const flags = constants.O_RDWR | constants.O_NONBLOCK | constants.O_NOFOLLOW;
    using _fifo = entry.isFIFO()
      ? ignoreErrorCodes(["ENOENT", "EACCES", "ELOOP", "EISDIR"], () => openFile(path, flags))
      : null;
    rmSync(path, { force: true });
  }
}

/** Installers create symlinks in `hooks`, and only the sandbox runs those. Git never opens a loose object for writing. */
const SKIPPED_DIRECTORY = /^(modules\/.+\/)?(hooks|objects\/[0-9a-f]{2})$/;

/** Yields each entry that is not a directory. Unlike a recursive `readdirSync`, it follows no symlink. */
export function* walkGitDirectory(gitDirectory: string, subdirectory = ""): Generator<Dirent> {
  const listEntries = (): Dirent[] => readdirSync(join(gitDirectory, subdirectory), { withFileTypes: true });
  for (const entry of ignoreErrorCodes(["ENOENT", "ENOTDIR", "EACCES"], listEntries) ?? []) {
    const path = join(subdirectory, entry.name);
    if (!entry.isDirectory()) yield entry;
    else if (!SKIPPED_DIRECTORY.test(path)) yield* walkGitDirectory(gitDirectory, path);
  }
}
