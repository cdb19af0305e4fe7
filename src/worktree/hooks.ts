import { renameSync } from "node:fs";
import type { AttemptResult } from "../core/attempt-result.ts";
import { ignoreNotFound } from "../core/errors.ts";
import type { Denial } from "../core/events.ts";
import { formatDuration, truncateToLine } from "../core/text.ts";
import { SECOND } from "../core/units.ts";
import { removeSpecialFiles } from "../git/special-files.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { quoteLogText } from "../storage/log.ts";
import { getHookLogPath } from "../storage/paths.ts";
import { AwakeClock, waitUntil } from "../system/clock.ts";
import { readTail } from "../system/files.ts";
import { findProcessTree, terminateProcessTree } from "../system/processes.ts";
import { buildLaneEnv } from "./environment.ts";
import { runHookCommand } from "./hook-command.ts";
import { getProcessTag } from "./lane-processes.ts";
import { trackSetupFiles } from "./setup-files.ts";

/** Returns the reason to terminate a running hook, or null. */
export type GetCancellation = () => AttemptResult | null;

/** Runs `--setup` unless the result of an earlier run is still valid. Returns its failure, or null. */
export async function runSetup(
  writer: LaneWriter,
  sandbox: Sandbox,
  getCancellation: GetCancellation = () => null,
): Promise<AttemptResult | null> {
  const { isSetUp, settings } = writer.lane;
  const { setup } = settings;
  if (isSetUp || setup === null) return null;
  const failure = await trackSetupFiles(writer, () => runHook(writer, sandbox, "setup", setup, getCancellation));
  if (failure) return failure;
  // The sandbox's init process exits shortly after the command, unless it has other children.
  const processTag = getProcessTag(writer.lane, "setup");
  const hasExited = await waitUntil(() => findProcessTree(processTag, []).length === 0, SECOND);
  writer.journal.append({ type: "setup-ended", hasServices: !hasExited });
  return null;
}

export async function runHook(
  writer: LaneWriter,
  sandbox: Sandbox,
  kind: "setup" | "verify",
  command: string,
  getCancellation: GetCancellation,
): Promise<AttemptResult | null> {
  const { lane, paths } = writer;
  const processTag = getProcessTag(lane, kind);
  const outputPath = getHookLogPath(paths, kind, lane.attempts);
  // A supervisor that was killed may have left this hook running.
  await terminateProcessTree(processTag);
  // The output of an earlier run must not be reported as this run's.
  ignoreNotFound(() => renameSync(outputPath, outputPath.replace(/log$/, `${Date.now()}.log`)));
  writer.log.write("step", `${kind}: ${command}`);
  using clock = new AwakeClock(0);
  let cancellation: AttemptResult | null = null;
  const failure = await runHookCommand(sandbox, {
    kind,
    command,
    processTag,
    outputPath,
    cwd: lane.worktree,
    env: buildLaneEnv(writer, processTag),
    timeoutMs: lane.settings.hookTimeout,
    isCancelled() {
      cancellation = getCancellation();
      return cancellation !== null;
    },
  });

  removeSpecialFiles(paths.gitDirectory);
  const tail = readTail(outputPath, 8000);
  recordDenials(writer, sandbox.collectDenials(tail));
  if (!failure) {
    writer.log.write("success", `${kind} passed in ${formatDuration(clock.read())}`);
    return null;
  }
  writer.log.write("error", `${kind} ${failure}; its output is in ${outputPath}`);
  writer.log.writeLines(quoteLogText(tail).slice(-15));
  return cancellation ?? { kind, message: `${kind} ${failure}\n${tail}`.trimEnd() };
}

function recordDenials(writer: LaneWriter, denials: Denial[]): void {
  const denied = denials
    .slice(0, 20)
    .map(({ what, flag }) => ({ what: truncateToLine(what), flag: truncateToLine(flag) }));
  if (denied.length > 0) writer.journal.append({ type: "hook-denied", denied });
  for (const { what } of denied) writer.log.write("error", `denied: ${what}`);
}
