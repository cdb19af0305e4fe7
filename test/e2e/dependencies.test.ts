import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { getLaneDirectory, runFinishedLane, startHangingLane } from "../support/lanes.ts";
import { createTestEnvironment, createWriteStep, DONE_STEP, HANG_STEP } from "../support/test-environment.ts";

const toAfterFlags = (...names) => names.flatMap((name) => ["--after", name]);
const listChangedPaths = async (testEnv, name) => (await testEnv.show(name)).files.map(({ path }) => path);

describe.concurrent("run --after", () => {
  test("runs a diamond at maxParallel 1, and each lane sees its parents' work and shows only its own", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 1");
    testEnv.git("branch", "release");
    testEnv.setAgentScript([[{ until: "go" }, createWriteStep("top"), DONE_STEP]], "top");
    for (const name of ["left", "right"]) {
      testEnv.setAgentScript([[{ sh: `cat top > ${name}` }, { answer: `Wrote ${name}.\nSTATUS: DONE` }]], name);
    }
    testEnv.setAgentScript([[{ sh: "cat left right > bottom" }, DONE_STEP]], "bottom");
    await testEnv.runLane("top", "-b", "--target", "release");
    for (const name of ["left", "right"])
      await testEnv.runJson("run", "-b", "--name", name, `Build the ${name}`, "--after", "top");
    const queued = await testEnv.runLane("bottom", "-b", ...toAfterFlags("left", "right", "left"));
    expect(queued).toMatchObject({ state: "queued", after: ["left", "right"], port: null, target: "release" });
    expect((await testEnv.squads(["ls"])).stdout).toMatch(/\nbottom +queued +claude +left, right /);
    expect(await testEnv.squads(["run", "Do it", "--base", "squads/left"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("--after left"),
    });

    testEnv.release("go");
    expect(await testEnv.runJson("wait", "bottom")).toMatchObject([{ state: "done", changes: { files: 1 } }]);
    expect(await listChangedPaths(testEnv, "bottom")).toEqual(["bottom"]);
    expect(testEnv.listBranchFiles("bottom")).toEqual(["README.md", "bottom", "left", "right", "top"]);
    expect(testEnv.getAgentCalls("bottom").map(({ prompt }) => prompt)).toEqual([
      expect.stringMatching(/Build the left.*Wrote left\..*Build the right.*Wrote right\./s),
    ]);
  });

  test("holds no slot while it waits, fails with its parent, and continues after both are resumed", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 2");
    testEnv.setAgentScript([[{ sh: "touch $SQUADS_LANE" }, DONE_STEP]]);
    testEnv.setAgentScript(
      [
        [{ until: "go" }, { answer: "STATUS: BLOCKED why?" }],
        [createWriteStep(), DONE_STEP],
      ],
      "parent",
    );
    await testEnv.startLane("parent");
    await testEnv.runLane("child", "-b", "--after", "parent");
    await testEnv.runLane("grandchild", "-b", "--after", "child");
    expect(await testEnv.runLane("other")).toMatchObject({ state: "done" });

    testEnv.release("go");
    const failure = { state: "failed", reason: "dependency", attempts: 0 };
    expect(await testEnv.runJson("wait", "child", "grandchild")).toMatchObject([failure, failure]);
    expect(await testEnv.runJson("resume", "child")).toMatchObject({
      code: "lane-unfinished",
      fix: "To continue: squads resume parent -b --task TEXT && squads resume child -b",
    });
    await testEnv.runJson("resume", "parent", "-b");
    expect(await testEnv.runJson("resume", "child")).toMatchObject({ state: "done", attempts: 1 });
    expect(testEnv.listBranchFiles("child")).toEqual(["README.md", "a.txt", "child"]);
  });

  test("makes a conflict between parents the child's first job, and is not done until they are merged", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    await Promise.all(
      ["left", "right"].map((name) => runFinishedLane(testEnv, name, `echo ${name} | tee shared > ${name}`)),
    );
    const mergeCommand = `git merge ${testEnv.git("rev-parse", "squads/right")}`;
    const resolveStep = { sh: `${mergeCommand} || echo both > shared; git commit -qam Resolve` };
    testEnv.setAgentScript([
      [{ sh: "touch child; git add child; git commit -qm Child" }, DONE_STEP],
      [resolveStep, DONE_STEP],
    ]);
    const [child, stubborn] = await Promise.all([
      testEnv.runLane("child", ...toAfterFlags("left", "right")),
      testEnv.runLane("stubborn", ...toAfterFlags("left", "right"), "--retries", "0"),
    ]);
    expect(stubborn).toMatchObject({ state: "failed", reason: "conflict" });
    expect(child).toMatchObject({ state: "done", attempts: 2 });
    for (const { prompt } of testEnv.getAgentCalls("child")) expect(prompt).toContain(mergeCommand);
    expect(await listChangedPaths(testEnv, "child")).toEqual(["child", "shared"]);
  });

  test("starts from the target if its parent was squashed and cleaned, and fails if the parent was discarded", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    await Promise.all(["squashed", "discarded"].map((name) => runFinishedLane(testEnv, name, `echo one > ${name}`)));
    await testEnv.squads(["merge", "squashed", "--squash"]);
    await testEnv.squads(["rm", "squashed", "discarded"]);
    const [child, orphan] = await Promise.all([
      runFinishedLane(testEnv, "child", "echo two >> squashed", "--after", "squashed"),
      testEnv.runLane("orphan", "--after", "discarded"),
    ]);
    expect(child).toMatchObject({ state: "done", base: testEnv.git("rev-parse", "main") });
    expect(orphan).toMatchObject({
      reason: "dependency",
      message: expect.stringContaining("removed without being merged"),
    });
    expect((await testEnv.squads(["merge", "child"])).code).toBe(0);
    expect(testEnv.read("squashed")).toBe("one\ntwo\n");
  });

  test("fails if its parent is killed, and starts once when resumed, through a supervisor crash", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    const killLane = ({ pids }) => {
      process.kill(-Number(testEnv.sh(`ps -o pgid= -p ${pids.supervisor}`)), "SIGKILL");
      process.kill(pids.agent, "SIGKILL");
    };
    const parent = await startHangingLane(testEnv, expect, "parent", [[HANG_STEP], [createWriteStep(), DONE_STEP]]);
    testEnv.setAgentScript([[createWriteStep("b.txt"), { until: "go" }, DONE_STEP]]);
    await testEnv.runLane("child", "-b", "--after", "parent");
    killLane(parent);
    // Any change to the queue detects the dead lane. Without one, the child's own poll does.
    await runFinishedLane(testEnv, "other", "true");
    expect(await testEnv.runJson("wait", "child")).toMatchObject([
      { reason: "dependency", message: expect.stringContaining("was interrupted") },
    ]);

    await testEnv.runJson("resume", "parent", "-b");
    await testEnv.runJson("resume", "child", "-b");
    await expect.poll(() => testEnv.getAgentCalls("child")).toHaveLength(1);
    process.kill((await testEnv.show("child")).pids.supervisor, "SIGKILL");
    await expect.poll(() => testEnv.readLog("child")).toContain("took over");
    testEnv.release("go");
    expect(await testEnv.runJson("wait", "child")).toMatchObject([{ state: "done", attempts: 1 }]);
    const journal = readFileSync(join(getLaneDirectory(testEnv, "child"), "journal.jsonl"), "utf8");
    expect(journal.match(/"dependencies-resolved"/g)).toHaveLength(1);
  });
});
