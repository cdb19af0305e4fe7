import { readFileSync, writeFileSync } from "node:fs";
import type { AttemptResult } from "../core/attempt-result.ts";
import { addLaneContext } from "../core/context-prompts.ts";
import { getErrorMessage } from "../core/errors.ts";
import { buildInitialPrompt, buildResumePrompt } from "../core/prompts.ts";
import { getLaneGit } from "../git/lane-git.ts";
import type { Confinement } from "../sandbox/sandbox.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { getAttemptPath, getTranscriptDirectory } from "../storage/paths.ts";
import type { DetachedProcess } from "../system/detached-process.ts";
import { assertFreeDiskSpace } from "../system/disk.ts";
import { findExecutable } from "../system/env.ts";
import { createUuid } from "../system/uuid.ts";
import { buildLaneEnv, getProviderContext } from "../worktree/environment.ts";
import { getProcessTag } from "../worktree/lane-processes.ts";
import { describePreviousWork } from "./handover-prompt.ts";
import { confineProvider, describeEnvironment, findDeniedEndpoint } from "./provider-sandbox.ts";
import type { Supervisor } from "./supervisor.ts";

/** Spawns the provider. Returns the attempt's result instead if it cannot be spawned. */
export async function startAttempt(
  supervisor: Supervisor,
  preparedConfinement: Confinement | null,
): Promise<DetachedProcess | AttemptResult> {
  const { writer, lane } = supervisor;
  const { paths } = writer;
  const { settings } = lane;
  const provider = await supervisor.loadProvider();
  assertFreeDiskSpace(lane.worktree);

  if (lane.session.id === null && provider.takesSessionId)
    writer.journal.append({ type: "session-started", id: createUuid() });
  const { session } = writer.lane;
  const { id } = session;
  const isResumed = id !== null && session.attempts > 0;
  if (isResumed) {
    await provider
      .restoreTranscript(getProviderContext(writer), id, getTranscriptDirectory(paths, id))
      .catch((error) => writer.log.write("error", `could not restore the transcript: ${getErrorMessage(error)}`));
  }
  const confinement = preparedConfinement ?? (await confineProvider(supervisor));

  const { args, env } = await provider.buildCommand({
    ...getProviderContext(writer),
    env: buildLaneEnv(writer, getProcessTag(lane, "agent")),
    name: lane.name,
    settings,
    session: { id, isResumed },
    confinement,
    remainingBudgetUsd: supervisor.getRemainingBudgetUsd(),
    gitCommonDirectory: lane.gitCommonDirectory,
    gitDirectory: getLaneGit(writer).gitDir,
    scratch: paths.scratch,
  });
  const attemptNumber = lane.attempts + 1;
  const [input, out, err] = [
    getAttemptPath(paths, attemptNumber, "in"),
    getAttemptPath(paths, attemptNumber, "out"),
    getAttemptPath(paths, attemptNumber, "err"),
  ];
  writeFileSync(
    input,
    await buildAttemptPrompt(writer, isResumed, describeEnvironment(settings, confinement, provider)),
  );

  supervisor.currentCheckpoint = null;
  writer.journal.append({ type: "attempt-started" });
  const providerLabel = [settings.provider, settings.model].filter(Boolean).join(" ");
  writer.log.write(
    "step",
    `attempt ${attemptNumber}: ${providerLabel}, ${isResumed ? "resuming" : "new"} session${id ? ` ${id}` : ""}`,
  );
  const refusal = findDeniedEndpoint(writer, provider, confinement);
  if (refusal) return refusal;
  const command = findExecutable(settings.provider, writer.env);
  if (!command)
    return { kind: "crashed", message: `${settings.provider} is not on the PATH. Run: ${provider.installCommand}` };
  try {
    const started = await supervisor.sandbox.spawnProvider({ command, args, env }, confinement, {
      in: input,
      out,
      err,
    });
    if (started.process) writer.journal.append({ type: "agent-spawned", process: started.process });
    return started;
  } catch (error) {
    return { kind: "crashed", message: `could not start ${settings.provider}: ${getErrorMessage(error)}` };
  }
}

async function buildAttemptPrompt(reader: LaneReader, isResumed: boolean, environmentNotes: string[]): Promise<string> {
  const { lane, paths } = reader;
  const moveNotes =
    lane.hasMoved && isResumed
      ? [
          `This session has moved to another machine, where your worktree is ${lane.worktree}. Earlier absolute paths, ` +
            "running processes and caches may be gone. Your last step may or may not have taken effect, so check it first.",
        ]
      : [];
  // Until the model has answered, the provider may not have stored the task.
  if (isResumed && lane.session.hasResponse) {
    // The usual answer to a denial is `squads resume` with wider access, which the agent would not try again unprompted.
    const followsDenial = lane.attempts === lane.attemptsBefore && Boolean(lane.lastAttempt?.denied.length);
    const accessNotes = followsDenial ? ["What was denied earlier may be allowed now.", ...environmentNotes] : [];
    return buildResumePrompt([...moveNotes, ...accessNotes, ...lane.pendingMessages]);
  }
  const hasHistory = lane.attempts > (isResumed ? lane.session.attempts : 0);
  const handover = hasHistory ? await describePreviousWork(reader) : null;
  return buildInitialPrompt(addLaneContext(readFileSync(paths.task, "utf8"), lane), handover, [
    ...new Set([...lane.followUps, ...lane.pendingMessages]),
    ...moveNotes,
    ...environmentNotes,
  ]);
}
