import { readSync } from "node:fs";
import { getErrorMessage, hasErrorCode, ignoreNotFound, SquadsError } from "../core/errors.ts";
import { formatBytes } from "../core/text.ts";
import { MB } from "../core/units.ts";
import { openFile } from "../system/files.ts";

export const MAX_TASK_BYTES: number = 10 * MB;

/** Reads a text file that a user wrote, of at most `maxBytes`. Returns null if it does not exist. */
export function readUserFile(path: string, maxBytes: number = MB): string | null {
  try {
    using file = ignoreNotFound(() => openFile(path, "r"));
    if (!file) return null;
    // A pipe or a device has no size to check first.
    const bytes = Buffer.allocUnsafe(maxBytes + 1);
    for (let length = 0; length <= maxBytes;) {
      const bytesRead = readSync(file.fd, bytes, { offset: length });
      if (bytesRead === 0) return decodeText(bytes.subarray(0, length), path);
      length += bytesRead;
    }
    throw createTooLargeError(path, maxBytes);
  } catch (error) {
    if (!hasErrorCode(error, "EISDIR", "EACCES", "ELOOP")) throw error;
    throw new SquadsError(
      "invalid-file",
      `Cannot read ${path}: ${getErrorMessage(error)}`,
      "Make it a regular file with read permission.",
    );
  }
}

/** Decodes UTF-8 and normalizes line endings. `source` names the input in an error. */
export function decodeText(bytes: Uint8Array, source: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw new SquadsError("invalid-file", `${source} is not UTF-8 text`, "Save it as UTF-8.");
  }
}

export function createTooLargeError(source: string, maxBytes: number): SquadsError {
  return new SquadsError(
    "input-too-large",
    `${source} is over ${formatBytes(maxBytes)}`,
    "Move the large content to a file in the repository, and refer to it by path.",
  );
}
