import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, test } from "vitest";
import { createCluster, installStepAgent } from "../support/cluster.ts";
import { startPostgres } from "../support/postgres.ts";
import { createTestEnvironment, createWriteStep, DONE_STEP } from "../support/test-environment.ts";

// These tests mostly wait for the failover timeout, so they run concurrently.
const TEST_OPTIONS = { concurrent: true, timeout: 300_000 };
const POLL_OPTIONS = { interval: 1000, timeout: 120_000 };
const FULL_ACCESS = ["--access", "full"];

let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres[Symbol.asyncDispose]());

/** Lets the step agent finish, and checks that the result has every step. */
async function finishSteps(testEnv, expect, stepCount) {
  testEnv.release("hurry");
  const [lane] = await testEnv.runJson("wait", "steps");
  expect([lane.state, lane.changes.files]).toEqual(["done", stepCount]);
  return lane;
}

test(
  "pauses the agent of a frozen worker before another starts, and fences the worker when it wakes",
  TEST_OPTIONS,
  async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await using cluster = await createCluster(testEnv, postgres);
    const readTrace = installStepAgent(testEnv, { stepCount: 60, stepMs: 1000 });
    const a = await cluster.startWorker("a", FULL_ACCESS);
    await cluster.submit("steps", ...FULL_ACCESS);
    await expect.poll(async () => (await testEnv.show("steps")).changes.files, POLL_OPTIONS).toBeGreaterThan(0);
    await cluster.startWorker("b", FULL_ACCESS);

    // A duplicate job must not start a second agent.
    await testEnv.runJson("resume", "steps", "-b");
    await expect
      .poll(
        () => cluster.query("SELECT count(*) FROM squads.job WHERE name = 'lanes' AND state = 'completed'"),
        POLL_OPTIONS,
      )
      .not.toBe("0");
    expect(new Set(readTrace("steps").map(({ processId }) => processId)).size).toBe(1);

    a.process.kill("SIGSTOP");
    await expect.poll(() => readTrace("steps").at(-1).machine, POLL_OPTIONS).toBe("b");
    a.process.kill("SIGCONT");
    await expect.poll(() => a.log, POLL_OPTIONS).toContain("steps: taken over by another machine");
    await expect.poll(a.listPids, POLL_OPTIONS).toEqual([a.process.pid]);

    expect(await finishSteps(testEnv, expect, 60)).toMatchObject({ worker: "b", attempts: 2 });
    const trace = readTrace("steps");
    expect(trace.map(({ machine }) => machine).join("")).toMatch(/^a+b+$/);
    expect(new Set(trace.map(({ sessionId }) => sessionId)).size).toBe(1);
  },
);

test(
  "keeps the agent running through a restart of its worker and an outage of the store",
  TEST_OPTIONS,
  async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await using cluster = await createCluster(testEnv, postgres, { failoverTimeout: "60s" });
    const readTrace = installStepAgent(testEnv, { stepCount: 60, stepMs: 1000 });
    const a = await cluster.startWorker("a", FULL_ACCESS);
    await cluster.submit("steps", ...FULL_ACCESS);
    await expect.poll(async () => (await testEnv.show("steps")).changes.files, POLL_OPTIONS).toBeGreaterThan(0);
    a.process.kill("SIGKILL");
    await a.exit;
    await a.startWorker(FULL_ACCESS);

    cluster.setStoreAvailable(false);
    await expect.poll(() => a.log, POLL_OPTIONS).toContain("steps: not replicated, retrying");
    testEnv.release("hurry");
    expect(await testEnv.runLane("local", ...FULL_ACCESS)).toMatchObject({ state: "done" });
    await expect.poll(() => readTrace("steps").length, POLL_OPTIONS).toBe(60);
    expect((await testEnv.squads(["ls"])).stdout).toMatch(/steps +running .*as of \w+ ago: Cannot use the store/);

    cluster.setStoreAvailable(true);
    expect(await finishSteps(testEnv, expect, 60)).toMatchObject({ attempts: 1, remote: { error: null } });
  },
);

test(
  "pauses agents while PostgreSQL is down, and finishes their lanes afterwards",
  TEST_OPTIONS,
  async ({ expect }) => {
    await using ownPostgres = await startPostgres();
    await using testEnv = await createTestEnvironment();
    await using cluster = await createCluster(testEnv, ownPostgres);
    const readTrace = installStepAgent(testEnv, { stepCount: 60, stepMs: 1000 });
    await Promise.all(["a", "b"].map((name) => cluster.startWorker(name, FULL_ACCESS)));
    await cluster.submit("steps", ...FULL_ACCESS);
    await expect.poll(() => readTrace("steps").length, POLL_OPTIONS).toBeGreaterThan(0);

    await ownPostgres.stop();
    await expect
      .poll(() => testEnv.show("steps").then(() => testEnv.readLog("steps")), POLL_OPTIONS)
      .toContain("paused:");
    const stepCount = readTrace("steps").length;
    await sleep(3000);
    expect(readTrace("steps").length).toBe(stepCount);
    expect(await testEnv.squads(["stop", "steps"])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/Cannot use the database/),
    });

    await ownPostgres.start();
    await finishSteps(testEnv, expect, 60);
  },
);

test("resubmits a lane that ends just before a follow-up reaches it", TEST_OPTIONS, async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres, { failoverTimeout: "60s" });
  testEnv.setAgentScript([
    [{ until: "end" }, createWriteStep("a.txt"), DONE_STEP],
    [createWriteStep("b.txt"), DONE_STEP],
  ]);
  const a = await cluster.startWorker("a", FULL_ACCESS);
  await cluster.submit("late", ...FULL_ACCESS);
  await expect.poll(() => testEnv.getAgentCalls("late").length, POLL_OPTIONS).toBe(1);
  a.process.kill("SIGSTOP");
  testEnv.release("end");
  await expect.poll(a.listPids, POLL_OPTIONS).toEqual([a.process.pid]);
  await testEnv.runJson("resume", "late", "-b", "--task", "One more thing");
  a.process.kill("SIGCONT");

  expect(await testEnv.runJson("wait", "late")).toMatchObject([{ state: "done", attempts: 2, pendingFollowUps: [] }]);
  expect(testEnv.listBranchFiles("late")).toEqual(["README.md", "a.txt", "b.txt"]);
});

test.for(["claude", "codex", "gemini", "opencode"])(
  "%s keeps its history through a crash of worker A and a handover back to it",
  TEST_OPTIONS,
  async (provider, { expect, onTestFailed }) => {
    let stepLimit = 2;
    const script = ({ turn }) => {
      if (turn < stepLimit) return { shell: `echo $MACHINE > step-${turn}.txt; echo result-$((100 + ${turn}))` };
      return stepLimit === 6 ? { say: "STATUS: DONE" } : { fault: "hang" };
    };
    await using testEnv = await createTestEnvironment({ provider, script });
    await using cluster = await createCluster(testEnv, postgres, { provider });
    onTestFailed(() => console.error(cluster.formatLogs()));
    const waitForReplicatedTurn = (turn) =>
      expect
        .poll(async () => {
          await testEnv.listLanes();
          return testEnv.sh(`grep -rls result-${100 + turn} lanes/trip/transcript || true`, testEnv.stateDirectory);
        }, POLL_OPTIONS)
        .not.toBe("");

    const a = await cluster.startWorker("a");
    await cluster.submit("trip", "--provider", provider);
    await waitForReplicatedTurn(1);
    const { sessionId } = await testEnv.show("trip");
    await a.crash();
    stepLimit = 4;
    const b = await cluster.startWorker("b");
    await waitForReplicatedTurn(3);
    await a.startWorker();
    stepLimit = 6;
    expect(await b.stopWorker()).toBe(0);

    expect(await testEnv.runJson("wait", "trip")).toMatchObject([
      { state: "done", worker: "a", attempts: 3, sessionId },
    ]);
    const machines = [0, 1, 2, 3, 4, 5].map((turn) => testEnv.git("show", `squads/trip:step-${turn}.txt`));
    expect(machines.join("")).toBe("aabbaa");
    const { body } = testEnv.server.requests.at(-1);
    expect([...new Set(body.match(/result-10\d/g))]).toEqual([0, 1, 2, 3, 4, 5].map((turn) => `result-10${turn}`));
  },
);
