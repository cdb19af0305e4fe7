import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import { DAY } from "../core/units.ts";
import { type GitContext, readGitBytes } from "./git.ts";

/** By default git keeps all that it has read of a pack mapped, so its resident memory grows with a diff's size. */
export const LOW_MEMORY_CONFIG: readonly string[] = [
  "core.packedGitWindowSize=4m",
  "core.packedGitLimit=16m",
  "core.deltaBaseCacheLimit=16m",
];

/** Yields git's standard output with backpressure. Throws if git fails, and terminates it if the caller stops early. */
export async function* streamGit(
  gitContext: GitContext,
  args: string[],
  config: string[] = [],
): AsyncGenerator<Buffer, void> {
  const controller = new AbortController();
  const chunks = new PassThrough().once("close", () => controller.abort());
  readGitBytes(gitContext, args, {
    config: [...LOW_MEMORY_CONFIG, ...config],
    timeout: DAY,
    output: (stdout) => pipeline(stdout, chunks, { end: false, signal: controller.signal }),
    signal: controller.signal,
  }).then(
    () => chunks.end(),
    (error) => chunks.destroy(error),
  );
  yield* chunks;
}
