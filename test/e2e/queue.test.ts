import { describe, test } from "vitest";
import {
  createTestEnvironment,
  createWriteStep,
  DONE_STEP,
  DROPPED_CONNECTION_STEP,
  HANG_STEP,
} from "../support/test-environment.ts";

const getStatesByName = async (testEnv) =>
  Object.fromEntries((await testEnv.runJson("ls")).map(({ name, state }) => [name, state]));

describe.concurrent("queue", () => {
  test("starts lanes in submission order, each with its submitted environment and base", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 1");
    testEnv.setAgentScript([[{ until: "go" }, createWriteStep(), DONE_STEP]]);
    const names = ["e", "d", "c", "b", "a"];
    const bases = [];
    for (const name of names) {
      testEnv.git("commit", "-q", "--amend", "-m", name);
      bases.push(testEnv.git("rev-parse", "HEAD"));
      const { json } = await testEnv.squads(["run", "-b", "--json", "--name", name, "Do it"], { env: { MINE: name } });
      expect(json.state).toBe(name === "e" ? "running" : "queued");
    }
    // Once the queued lanes are sleeping, each is only a shell and its timer, with no Node.js process.
    await expect.poll(() => testEnv.listProcesses().filter((line) => /^\S+ +\d+ \S*node /.test(line))).toHaveLength(1);
    testEnv.sh("git commit -q --amend -m later; git reflog expire --expire=now --all; git gc -q --prune=now");
    expect(await testEnv.runJson("stop", "c")).toMatchObject([{ state: "stopped", attempts: 0, worktree: null }]);
    testEnv.release("go");

    const remainingNames = names.filter((name) => name !== "c");
    const lanes = await testEnv.runJson("wait", ...remainingNames);
    for (const [index, { name }] of lanes.entries()) {
      const [{ env, timestamp: startTime }] = testEnv.getAgentCalls(name);
      expect([env.MINE, testEnv.git("rev-parse", `squads/${name}^`)]).toEqual([name, bases[names.indexOf(name)]]);
      if (index > 0) expect(startTime).toBeGreaterThan(Date.parse(lanes[index - 1].endedAt));
    }
    await expect.poll(testEnv.listProcesses).toEqual([]);
  });

  test("never exceeds maxParallel under concurrent starts", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 3");
    testEnv.setAgentScript([
      [
        { sh: 'mkdir -p "$FAKE/in"; touch "$FAKE/in/$SQUADS_PORT"; ls "$FAKE/in" | wc -l > count' },
        { until: "go" },
        { sh: 'rm "$FAKE/in/$SQUADS_PORT"' },
        DONE_STEP,
      ],
    ]);
    const names = (await Promise.all(Array.from({ length: 10 }, () => testEnv.runJson("run", "Do it", "-b")))).map(
      ({ name }) => name,
    );
    await expect.poll(() => testEnv.sh('ls "$FAKE/in" | wc -l').trim()).toBe("3");
    testEnv.release("go");
    expect((await testEnv.squads(["wait", ...names])).code).toBe(0);
    expect(Math.max(...names.map((name) => Number(testEnv.git("show", `squads/${name}:count`))))).toBe(3);
  });

  test("starts the next lane when all processes of the running lane are killed", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 1");
    testEnv.setAgentScript([[HANG_STEP]], "first");
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    for (const name of ["first", "second"]) await testEnv.startLane(name);
    await expect.poll(() => testEnv.getAgentCalls("first")).toHaveLength(1);
    const { pids } = await testEnv.show("first");
    process.kill(-Number(testEnv.sh(`ps -o pgid= -p ${pids.supervisor}`)), "SIGKILL");
    process.kill(pids.agent, "SIGKILL");
    await expect.poll(() => testEnv.getAgentCalls("second")).toHaveLength(1);
    await expect.poll(() => getStatesByName(testEnv)).toEqual({ first: "interrupted", second: "done" });
  });

  test("pauses after a usage limit until a queued lane is resumed", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 1");
    testEnv.setAgentScript(
      [[{ until: "go" }, { error: `Claude AI usage limit reached|${Math.round(Date.now() / 1000) + 86_400}` }]],
      "a",
    );
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    for (const name of ["a", "b", "c"]) await testEnv.startLane(name);
    testEnv.release("go");
    await testEnv.runJson("wait", "a");
    expect(await testEnv.runJson("wait", "b", "-t", "4s")).toMatchObject([{ state: "queued" }]);
    expect(await getStatesByName(testEnv)).toEqual({ a: "failed", b: "queued", c: "queued" });
    await testEnv.runJson("resume", "b");
    expect(await testEnv.runJson("wait", "b", "c")).toMatchObject([{ state: "done" }, { state: "done" }]);
  });

  test("pauses during an outage that outlasts the first lane, and continues when it ends", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 1\noutageWait: 1s\nretries: 0");
    testEnv.setAgentScript([[createWriteStep(), { until: "go" }, DROPPED_CONNECTION_STEP]], "a");
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    for (const name of ["a", "b", "c"]) await testEnv.startLane(name);
    await testEnv.server.stopListening();
    testEnv.release("go");
    expect(await testEnv.runJson("wait", "a")).toMatchObject([{ state: "failed", reason: "connection" }]);
    expect(await testEnv.runJson("wait", "b", "-t", "4s")).toMatchObject([{ state: "queued" }]);
    await testEnv.server.startListening();
    expect(await testEnv.runJson("wait", "b", "c")).toMatchObject([{ state: "done" }, { state: "done" }]);
  });

  test("lets a new lane wait through an outage only if another lane is already waiting for it", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("retries: 0");
    testEnv.setAgentScript([[createWriteStep(), DROPPED_CONNECTION_STEP], [DONE_STEP]], "early");
    testEnv.setAgentScript([[DROPPED_CONNECTION_STEP], [createWriteStep(), DONE_STEP]]);
    await testEnv.server.stopListening();
    expect(await testEnv.runLane("alone")).toMatchObject({ state: "failed", reason: "connection" });
    for (const name of ["early", "late"]) {
      await testEnv.startLane(name);
      await expect.poll(() => testEnv.show(name)).toMatchObject({ state: "waiting" });
    }
    await testEnv.server.startListening();
    expect((await testEnv.squads(["wait", "early", "late"])).code).toBe(0);
  });
});
