import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isLive } from "../../src/core/lane-state.ts";
import { readLane } from "../../src/storage/journal.ts";
import { waitUntil } from "../../src/system/clock.ts";
import { findProcessTree, getProcessIdentity, isAlive, sendSignal } from "../../src/system/processes.ts";
import { createRandomGenerator } from "./random.ts";
import { createTestEnvironment, DONE_STEP, DROPPED_CONNECTION_STEP } from "./test-environment.ts";

const LANE_NAME = "chaos";
const TIMEOUT_MS = 60_000;
const FAULTS = ["agent", "supervisor", "agent and supervisor", "watchdog and supervisor", "everything", "network"];

/**
 * Runs one lane with up to three injected faults, and throws if an invariant is violated. `seed` determines the faults
 * and the journal line that each waits for; the rest depends on OS scheduling. Returns the faults that hit a live lane.
 */
export async function runChaosRound(seed) {
  const randomInt = createRandomGenerator(seed);
  await using testEnv = await createTestEnvironment({ files: { "README.md": "# Test\n", ".gitignore": "*.note\n" } });
  const checkoutSnapshot = testEnv.snapshotCheckout();
  const getLane = () => readLane(testEnv.stateDirectory, LANE_NAME);
  const readEventTypes = () =>
    readLines(join(testEnv.stateDirectory, "lanes", LANE_NAME, "journal.jsonl")).map((line) => JSON.parse(line).type);
  const checkpointIds = new Set();
  const injectedFaults = [];
  testEnv.setAgentScript([createAgentSteps()]);

  try {
    const runResult = testEnv.squads(["run", "-b", "--name", LANE_NAME, "--task", "Work", "--retries", "5"]);
    let firstLine = 2;
    for (let remainingCount = 1 + randomInt(3); remainingCount > 0; remainingCount--) {
      // A lane with no faults writes about 15 journal lines. The delay moves the fault to a point between two lines.
      const [line, selectedFault, delayMs] = [
        firstLine + randomInt(firstLine === 2 ? 14 : 6),
        FAULTS[randomInt(FAULTS.length)],
        randomInt(100),
      ];
      const isDue = () => readEventTypes().length >= line || (readEventTypes().length > 2 && !isLive(getLane()));
      for (const deadline = Date.now() + TIMEOUT_MS; !isDue(); await sleep(4))
        assert(Date.now() < deadline, "the lane stopped writing to its journal");
      await sleep(readEventTypes().at(-1) === "agent-spawned" ? delayMs * 5 : delayMs / 3);
      if (!isLive(getLane())) break;

      const lastEventType = readEventTypes().at(-1);
      const fault = isAlive(getLane().agent) || !selectedFault.startsWith("agent") ? selectedFault : "supervisor";
      if (await injectFault(testEnv, getLane(), fault)) injectedFaults.push({ fault, lastEventType });
      for (const id of listCheckpointIds(testEnv)) checkpointIds.add(id);
      if (fault === "everything" || fault === "watchdog and supervisor")
        await resumeInterruptedLane(testEnv, runResult);
      firstLine = readEventTypes().length + 1;
    }
    await runResult;

    // Only a fault that kills the watchdog requires `squads resume`, which was run above.
    assert(await waitUntil(() => !isLive(getLane()), TIMEOUT_MS), "the lane did not end");
    await assertFinished(testEnv, checkpointIds);
    assert.equal(testEnv.snapshotCheckout(), checkoutSnapshot, "the user's checkout changed");
    return injectedFaults;
  } catch (error) {
    const diagnostics = [
      JSON.stringify(injectedFaults),
      readEventTypes().join(" "),
      ...readLines(join(testEnv.stateDirectory, "lanes", LANE_NAME, "log")),
    ];
    throw new Error(`seed ${seed}: ${error.message}\n${diagnostics.join("\n")}`, { cause: error });
  }
}

/** Returns the agent's steps. Each attempt writes its own files, and appends each name to a ledger after the write. */
function createAgentSteps() {
  const connectionError = JSON.stringify({
    type: "result",
    is_error: true,
    terminal_reason: "api_error",
    result: DROPPED_CONNECTION_STEP.error,
  });
  const createToolSteps = (id, script) => [
    { unreportedSh: `[ ! -e "$FAKE/offline" ] || { echo '${connectionError}'; kill $PPID; }` },
    { emit: { type: "assistant", message: { content: [{ type: "tool_use", id, name: "Bash", input: {} }] } } },
    { unreportedSh: script },
    { emit: { type: "user", message: { content: [{ type: "tool_result", tool_use_id: id, content: "" }] } } },
  ];
  const createWriteScript = (suffix) => `f=$FAKE_CALL_ID${suffix}; echo $f > $f; echo $f >> "$FAKE/ledger"`;
  return [
    { detectConcurrentAgent: true },
    ...createToolSteps("one", `${createWriteScript("-a.txt")}; ${createWriteScript(".note")}; sleep 600 & sleep 0.15`),
    ...createToolSteps("two", `${createWriteScript("-b.txt")}; git add -A; git commit --quiet -m Step; sleep 0.15`),
    ...createToolSteps("three", createWriteScript("-c.txt")),
    DONE_STEP,
  ];
}

/** Injects `fault`. Returns false if none of its target processes was running. */
async function injectFault(testEnv, lane, fault) {
  if (fault === "network") {
    testEnv.release("offline");
    await testEnv.server.stopListening();
    await sleep(1200);
    await testEnv.server.startListening();
    rmSync(join(testEnv.env.FAKE, "offline"));
    return true;
  }
  // A supervisor that is still starting is not in the journal yet.
  const findProcesses = (pattern) =>
    testEnv
      .listProcesses()
      .flatMap((line) => (pattern.test(line) && getProcessIdentity(Number(line.split(/ +/)[1]))) || []);
  const findSupervisor = () => (isAlive(lane.supervisor) ? [lane.supervisor] : findProcesses(/supervisor\.js lane/));
  const findWatchdog = () => (isAlive(lane.watchdog) ? [lane.watchdog] : findProcesses(/crashed_at=/));
  const targetFinders = {
    agent: [() => [lane.agent]],
    supervisor: [findSupervisor],
    "agent and supervisor": [() => [lane.agent], findSupervisor],
    "watchdog and supervisor": [findWatchdog, findSupervisor, () => findProcesses(/supervisor\.js lane|crashed_at=/)],
    everything: [
      findWatchdog,
      findSupervisor,
      () => findProcessTree(`${lane.id}.`, []),
      () => findProcesses(/supervisor\.js lane|crashed_at=/),
    ],
  }[fault];
  const killedProcesses = targetFinders.flatMap((find) => {
    const alive = find().filter(isAlive);
    for (const target of alive) sendSignal(target, "SIGKILL");
    return alive;
  });
  assert(await waitUntil(() => !killedProcesses.some(isAlive), TIMEOUT_MS), "a process survived SIGKILL");
  return killedProcesses.length > 0;
}

/** Asserts that a lane with no watchdog or supervisor is not reported as live, and resumes it. */
async function resumeInterruptedLane(testEnv, runResult) {
  await runResult;
  const { state } = await testEnv.show(LANE_NAME);
  if (state === "done") return;
  assert.equal(state, "interrupted");
  assert.match(testEnv.readLog(LANE_NAME), /squads resume chaos\n$/);
  const resumed = await testEnv.squads(["resume", "-b", LANE_NAME]);
  assert.equal(resumed.code, 0, resumed.stderr);
}

async function assertFinished(testEnv, checkpointIds) {
  const { state, worktree, kept, pids } = await testEnv.show(LANE_NAME);
  assert.deepEqual(
    { state, worktree, kept, agent: pids.agent },
    { state: "done", worktree: null, kept: [], agent: null },
  );
  assert.deepEqual(readLines(join(testEnv.env.FAKE, "concurrent-agents")), [], "two agents ran at once");

  const checkpointStore = `--git-dir=${join(testEnv.stateDirectory, "lanes", LANE_NAME, "checkpoints.git")}`;
  assert.deepEqual([...checkpointIds.difference(new Set(listCheckpointIds(testEnv)))], [], "a checkpoint was lost");
  testEnv.git(checkpointStore, "fsck", "--full", "--no-dangling");
  const writtenFiles = readLines(join(testEnv.env.FAKE, "ledger"));
  const sourceFiles = writtenFiles.filter((name) => name.endsWith(".txt"));
  assert(sourceFiles.length >= 3, "the agent wrote fewer than 3 files");
  assert.deepEqual(
    testEnv.git(checkpointStore, "show", ...writtenFiles.map((name) => `main:files/${name}`)).split("\n"),
    writtenFiles,
  );
  assert.deepEqual(
    testEnv.git("show", ...sourceFiles.map((name) => `squads/${LANE_NAME}:${name}`)).split("\n"),
    sourceFiles,
  );

  testEnv.git("fsck", "--full", "--no-dangling");
  assert.equal(testEnv.sh('find .git -name "*.lock" -o -path ".git/worktrees/*"; ls "$SQUADS_HOME/worktrees"'), "");
  for (const deadline = Date.now() + TIMEOUT_MS; testEnv.listProcesses().length > 0; await sleep(100)) {
    assert(Date.now() < deadline, `orphans: ${testEnv.listProcesses().join("\n")}`);
  }
}

function listCheckpointIds(testEnv) {
  const checkpointStore = join(testEnv.stateDirectory, "lanes", LANE_NAME, "checkpoints.git");
  return existsSync(join(checkpointStore, "refs/heads/main"))
    ? testEnv.git(`--git-dir=${checkpointStore}`, "rev-list", "main").split("\n")
    : [];
}

function readLines(path) {
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
}
