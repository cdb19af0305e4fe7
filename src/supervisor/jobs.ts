import { readFileSync, writeSync } from "node:fs";
import { setPriority } from "node:os";
import { getErrorMessage, ignoreErrorCodes } from "../core/errors.ts";
import type { State } from "../core/events.ts";
import { isLive } from "../core/lane-state.ts";
import { removeLivenessFifo } from "../scheduler/lane-end.ts";
import { runNotifyHook } from "../scheduler/notify.ts";
import { MAX_SUPERVISOR_CRASHES, readAssignment } from "../scheduler/watchdog.ts";
import { readLane } from "../storage/journal.ts";
import { createLaneReader } from "../storage/lane-reader.ts";
import { createLaneWriter, type LaneWriter } from "../storage/lane-writer.ts";
import { logSupervisorErrors } from "../storage/supervisor-errors.ts";
import { isUnwritable } from "../system/disk.ts";
import { getProcessIdentity, PROCESS_TAG_VARIABLE, terminateProcessTree } from "../system/processes.ts";
import { createKeepRefs } from "../worktree/keep-refs.ts";
import { getProcessTag, terminateLaneProcesses } from "../worktree/lane-processes.ts";
import { createSpare } from "../worktree/spare.ts";
import { type Admission, requestAdmission } from "./admission.ts";
import { endLane, runLaneLoop } from "./loop.ts";
import { Supervisor } from "./supervisor.ts";

/** Runs the job that the arguments of `getSupervisorCommand` name. Returns the state of its lane, if it has one. */
export async function runJob([job, stateDirectory = "", ...args]: string[]): Promise<State | undefined> {
  if (job === "spare") {
    setPriority(19);
    const [gitCommonDirectory = "", commit = "", checkout = gitCommonDirectory] = args;
    await createSpare(stateDirectory, { gitCommonDirectory, checkout, env: process.env }, commit);
    return undefined;
  }
  const writer = openAssignedLane(stateDirectory);
  if (writer) await superviseLane(writer, Number(args[0])).catch((error) => abandonLane(writer, error));
  return writer?.lane.state;
}

/** Returns null if there is no lane to supervise. A restart would not repair a damaged journal. */
function openAssignedLane(stateDirectory: string): LaneWriter | null {
  // The command that spawned the watchdog closes standard input once it has assigned a lane, or will assign none.
  readFileSync(0);
  const assignment = readAssignment(stateDirectory);
  const lane = assignment && ignoreErrorCodes(["journal-damaged"], () => readLane(stateDirectory, assignment.name));
  if (!assignment || !lane) return null;
  const env = { ...assignment.env, [PROCESS_TAG_VARIABLE]: getProcessTag(lane, "helper") };
  return createLaneWriter(stateDirectory, lane, env);
}

async function superviseLane(writer: LaneWriter, crashCount: number): Promise<void> {
  const { lane } = writer;
  if (!isLive(lane)) return removeLivenessFifo(writer);
  logSupervisorErrors(writer);

  const supervisor = new Supervisor(writer);
  if (lane.role === "worker") supervisor.waitForLease = (await import("./fence.ts")).startFence(writer);
  supervisor.readInbox();
  const message = `its supervisor died ${crashCount} times`;
  const admission: Admission =
    crashCount >= MAX_SUPERVISOR_CRASHES
      ? { type: "ended", status: { state: "failed", reason: "crashed", message } }
      : await requestAdmission(supervisor);
  if (admission.type === "queued") {
    if (lane.worktreeStatus === "none") await createKeepRefs(writer, [["base", lane.base]]);
    writeSync(1, `${admission.pollSeconds}`);
    return;
  }

  // The git commands of a supervisor that was killed may still be running.
  if (lane.supervisor || lane.attempts > 0) await terminateProcessTree(getProcessTag(lane, "helper"));
  if (lane.supervisor) writer.log.write("error", "the supervisor died, and was started again");
  writer.journal.append({
    type: "supervisor-started",
    process: getProcessIdentity(process.pid),
    watchdog: getProcessIdentity(process.ppid),
  });
  if (admission.type === "ended") await endLane(supervisor, admission.status);
  await runLaneLoop(supervisor);
  await Promise.allSettled(supervisor.backgroundTasks);
}

/** If the lane's end cannot be recorded, terminates its processes and notifies. It then reads as `interrupted`. */
async function abandonLane(writer: LaneWriter, error: unknown): Promise<void> {
  if (!isUnwritable(error)) throw error;
  await terminateLaneProcesses(writer);
  const status = { state: "interrupted", reason: "disk", message: getErrorMessage(error) } as const;
  const lane = isLive(writer.lane) ? { ...writer.lane, ...status } : writer.lane;
  await runNotifyHook(createLaneReader(writer.stateDirectory, lane, writer.env));
}
