import { join } from "node:path";
import { describe, test } from "vitest";
import { createTestEnvironment, createWriteStep, DONE_STEP } from "../support/test-environment.ts";

describe.concurrent("hooks", () => {
  test("sends a verify failure to the same session, up to --retries times", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    const lane = await testEnv.runLane("it", "--verify", "seq 5000; echo 2 tests failed >&2; exit 1");
    expect(lane).toMatchObject({ state: "failed", reason: "verify", attempts: 3 });
    const { args, prompt } = testEnv.getAgentCalls("it")[1];
    expect(args.join(" ")).toContain(`--resume ${lane.sessionId}`);
    expect(prompt).toMatch(/\n5000\n2 tests failed/);
    expect(prompt.length).toBeLessThan(9000);
    expect(testEnv.git("rev-parse", lane.branch)).toBe(lane.base);
  });

  test("reports only the output of a hook's latest run, and keeps that of earlier runs", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await testEnv.runLane("it", "--setup", "echo first; exit 1");
    expect((await testEnv.runJson("resume", "it", "--setup", "echo second; exit 2")).message).toBe(
      "setup exited 2\nsecond",
    );
    expect(testEnv.readLog("it")).toContain("it failed before its agent started: setup exited 2\n");
    expect(testEnv.sh('sort "$SQUADS_HOME"/lanes/it/output/setup-*')).toBe("first\nsecond");
  });

  test("terminates a hook after --hook-timeout", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const lane = await testEnv.runLane("it", "--setup", "sleep 600", "--hook-timeout", "1s");
    expect(lane).toMatchObject({
      state: "failed",
      reason: "setup",
      message: expect.stringMatching(/^setup was terminated after/),
    });
    await expect.poll(testEnv.listProcesses).toEqual([]);
  });

  test.for(["setup", "verify"])("terminates a %s hook on stop", async (hook, { expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    await testEnv.runLane("it", "-b", `--${hook}`, "sleep 600 & sleep 601");
    await expect.poll(() => testEnv.listProcesses().join()).toContain("sleep 601 ");
    expect(await testEnv.runJson("stop", "it")).toMatchObject([{ state: "stopped" }]);
    expect(testEnv.listProcesses()).toEqual([]);
  });

  test("passes the lane as JSON to notify on a long wait and at the end, and ignores its failure", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    const message = "$(touch $HOME/pwned) \x1b[2J";
    testEnv.setAgentScript([[{ error: "You've hit your limit" }], [{ answer: `STATUS: BLOCKED ${message}` }]]);
    await testEnv.runLane(
      "it",
      "-b",
      "--notify",
      'cat > "$HOME/tmp"; mv "$HOME/tmp" "$HOME/$SQUADS_STATE-$SQUADS_REASON"; echo noise; exit 1',
    );
    await expect.poll(() => testEnv.sh('ls "$HOME"')).toBe("waiting-usage-limit");
    const lane = await testEnv.runJson("resume", "it");
    await expect.poll(() => testEnv.sh('ls "$HOME"')).toBe("failed-blocked\nwaiting-usage-limit");
    expect(JSON.parse(testEnv.read(join(testEnv.home, "failed-blocked")))).toEqual({ ...lane, message });
    await expect.poll(testEnv.listProcesses).toEqual([]);
    expect(testEnv.readLog("it")).toMatch(/squads resume it\n$/);
  });
});
