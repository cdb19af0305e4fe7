import { describe, test } from "vitest";
import {
  createTestEnvironment,
  createWriteStep,
  DONE_STEP,
  DROPPED_CONNECTION_STEP,
  HANG_STEP,
} from "../support/test-environment.ts";

describe.concurrent("follow-ups", () => {
  test("delivers a follow-up when the attempt ends, and again if the model did not receive it", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([
      [createWriteStep(), { until: "go" }, DONE_STEP],
      [DROPPED_CONNECTION_STEP],
      [createWriteStep("b.txt"), DONE_STEP],
    ]);
    await testEnv.startLane("it");
    await expect.poll(() => testEnv.getAgentCalls("it")).toHaveLength(1);
    await testEnv.runJson("resume", "it", "-b", "--task", "Also write b");
    testEnv.release("go");
    expect(await testEnv.runJson("wait", "it")).toMatchObject([{ state: "done", attempts: 3 }]);
    expect(testEnv.getAgentCalls("it").map(({ prompt }) => prompt.includes("Also write b"))).toEqual([
      false,
      true,
      true,
    ]);
  });

  test("delivers a follow-up that arrives during verify", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    await testEnv.runLane("it", "-b", "--verify", 'until [ -e "$FAKE/go" ]; do sleep 0.05; done');
    await expect.poll(() => testEnv.readLog("it")).toContain("verify:");
    await testEnv.runJson("resume", "it", "-b", "--task", "One more thing");
    testEnv.release("go");
    expect(await testEnv.runJson("wait", "it")).toMatchObject([{ state: "done", attempts: 2 }]);
    expect(testEnv.getAgentCalls("it")[1].prompt).toContain("One more thing");
  });

  test("opens the session in the worktree with open --agent, and locks the lane until it exits", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([
      [createWriteStep(), DONE_STEP],
      [createWriteStep("by-hand.txt"), { until: "leave" }],
      [HANG_STEP],
    ]);
    const lane = await testEnv.runLane("it");
    const openCommand = testEnv.launch(["open", "it", "--agent"]);
    await expect.poll(() => testEnv.getAgentCalls("it")).toHaveLength(2);
    expect(testEnv.getAgentCalls("it")[1]).toMatchObject({
      args: ["--resume", lane.sessionId],
      cwd: testEnv.getAgentCalls("it")[0].cwd,
    });
    expect(await testEnv.squads(["resume", "it"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("open --agent"),
    });
    testEnv.release("leave");
    expect((await openCommand.result).code).toBe(0);
    expect((await testEnv.runJson("checkpoints", "it")).at(-1).files).toBe(2);
  });
});
