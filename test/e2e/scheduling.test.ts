import { join } from "node:path";
import { describe, test } from "vitest";
import { runFinishedLane } from "../support/lanes.ts";
import { createTestEnvironment, createWriteStep, DONE_STEP, HANG_STEP } from "../support/test-environment.ts";

describe.concurrent("run --at", () => {
  test("stays queued without a slot until its time, or until it is resumed", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.writeUserSettings("maxParallel: 1");
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    await testEnv.runLane("tomorrow", "-b", "--at", "1d");
    const { startAt } = await testEnv.runLane("soon", "-b", "--at", "4s");
    await testEnv.runJson("resume", "tomorrow", "-b", "--task", "Mind the tabs");
    expect(await testEnv.runJson("wait", "soon")).toMatchObject([{ state: "done", startAt: null }]);
    expect(testEnv.getAgentCalls("soon")[0].timestamp).toBeGreaterThan(Date.parse(startAt));

    expect(await testEnv.show("tomorrow")).toMatchObject({ state: "queued", pendingFollowUps: ["Mind the tabs"] });
    expect((await testEnv.squads(["ls"])).stdout).toMatch(/tomorrow +queued .* starts at /);
    expect(await testEnv.runJson("resume", "tomorrow", "-b")).toMatchObject({ startAt: null });
    expect(await testEnv.runJson("wait", "tomorrow")).toMatchObject([{ state: "done", pendingFollowUps: [] }]);
    expect(testEnv.getAgentCalls("tomorrow")[0].prompt).toContain("Mind the tabs");
  });
});

describe.concurrent("run --batch", () => {
  test("shares one budget, which resume can raise, and reports the batch's end once", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const notifications = join(testEnv.home, "notifications");
    testEnv.write(notifications, "");
    const listNotifications = () =>
      testEnv
        .read(notifications)
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    testEnv.writeUserSettings(
      `maxParallel: 1\nnotify: 'test "$SQUADS_STATE $SQUADS_BATCH" != "batch-ended night" || cat /dev/stdin >> ~/notifications'`,
    );
    testEnv.setAgentScript([[{ until: "go" }, createWriteStep(), { ...DONE_STEP, fields: { total_cost_usd: 2 } }]]);
    await testEnv.runLane("first", "-b", "--batch", "night", "--batch-budget", "3");
    for (const name of ["second", "third"]) await testEnv.runLane(name, "-b", "--batch", "night");
    await testEnv.startLane("outside");
    testEnv.release("go");
    await testEnv.runJson("wait", "third", "outside");

    const lanes = [{ name: "first" }, { state: "done" }, { state: "failed", reason: "budget", attempts: 0 }];
    await expect.poll(listNotifications).toMatchObject([{ batch: "night", usage: { costUsd: 4 }, lanes }]);
    expect(testEnv.getAgentCalls("second")[0].args.join(" ")).toMatch(/--max-budget-usd[ =]1\b/);
    const { stdout } = await testEnv.squads(["ls", "--batch", "night"]);
    expect(stdout).toContain('batch "night" has spent $4.00 of $3.00');
    expect(stdout).toContain("\n3 lanes: 1 failed, 2 done. $4.00\n");

    expect(await testEnv.runJson("resume", "third")).toMatchObject({
      code: "limit-exceeded",
      fix: expect.stringContaining("--batch-budget 7"),
    });
    expect(await testEnv.runJson("resume", "third", "--batch-budget", "7")).toMatchObject({ state: "done" });
    await expect.poll(listNotifications).toHaveLength(2);

    await testEnv.squads(["rm", "first", "second", "third"]);
    await testEnv.runLane("next", "--batch", "night");
    await expect.poll(() => listNotifications()[2]).toMatchObject({ usage: { costUsd: 2 }, lanes: [{ name: "next" }] });
  });

  test("stops a running lane when another lane exhausts the budget", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep(), HANG_STEP]], "slow");
    testEnv.setAgentScript([[{ ...DONE_STEP, fields: { total_cost_usd: 5 } }]], "costly");
    await testEnv.runLane("slow", "-b", "--batch", "night");
    await expect.poll(() => testEnv.getAgentCalls("slow")).toHaveLength(1);
    await testEnv.runLane("costly", "--batch", "night", "--batch-budget", "5");
    expect(await testEnv.runJson("wait", "slow")).toMatchObject([
      { reason: "budget", message: expect.stringContaining("--batch-budget 10") },
    ]);
  });
});

describe.concurrent("ls and show", () => {
  test("present questions, conflicts, models and lanes that report no cost", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const question = `${Array.from({ length: 30 }, (_, index) => `Option ${index}`).join("\n")}\nWhich one?\nSTATUS: BLOCKED undecided`;
    testEnv.setAgentScript([[{ answer: question, fields: { total_cost_usd: 0.5 } }]], "asks");
    await testEnv.runLane("asks", "--model", "opus");
    await Promise.all(["left", "right"].map((name) => runFinishedLane(testEnv, name, `echo ${name} > README.md`)));
    const runLs = async () => (await testEnv.squads(["ls"])).stdout;

    const listing = await runLs();
    expect(listing).toMatch(/\nasks +question +claude:opus .* Which one\?\n/);
    expect(listing).toMatch(/\nleft +done .* conflicts with lane right\n/);
    expect(listing).toContain("\n3 lanes: 1 question, 2 done. $0.50, no cost reported by 2 lanes\n");
    expect(await testEnv.show("asks")).toMatchObject({ state: "failed", reason: "blocked", question });
    expect((await testEnv.squads(["show", "asks"])).stdout).toContain(question.replace(/^/gm, "  │ "));
    await testEnv.squads(["merge", "left"]);
    expect(await runLs()).toMatch(/\nright +done .* conflicts with main in README\.md\n/);
  });
});
