import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { readLane } from "../../src/storage/journal.ts";
import { toLaneView } from "../../src/storage/lane-view.ts";
import { getLaneDirectory, startHangingLane } from "../support/lanes.ts";
import { createTestEnvironment, createWriteStep, DONE_STEP, HANG_STEP } from "../support/test-environment.ts";

test("lists pending follow-ups, and sends them all on resume --now without using a retry", async () => {
  await using testEnv = await createTestEnvironment();
  const attempts = [[HANG_STEP], [HANG_STEP], [createWriteStep(), DONE_STEP]];
  const { sessionId } = await startHangingLane(testEnv, expect, "it", attempts, "--retries", "0");
  expect(await testEnv.runJson("resume", "it", "-b", "--now")).toMatchObject({ code: "invalid-argument" });
  const earlierState = readLane(testEnv.stateDirectory, "it");
  expect(await testEnv.runJson("resume", "it", "-b", "--task", "Later")).toMatchObject({ pendingFollowUps: ["Later"] });
  expect((await testEnv.squads(["show", "it"])).stdout).toContain("pending follow-up\n  │ Later\n");
  // A command can read the journal before the supervisor takes the request, and the inbox afterwards.
  await expect.poll(() => readdirSync(`${getLaneDirectory(testEnv, "it")}/inbox`)).toEqual([]);
  expect(toLaneView(testEnv.stateDirectory, earlierState).pendingFollowUps).toEqual(["Later"]);

  testEnv.write(`${testEnv.home}/.claude/projects/it/${sessionId}.jsonl`, "{}\n");
  const hasTranscriptCopy = () => existsSync(`${getLaneDirectory(testEnv, "it")}/transcript/${sessionId}`);
  await testEnv.runJson("resume", "it", "-b", "--now", "--task", "First correction");
  await expect.poll(() => testEnv.getAgentCalls("it")[1]?.prompt).toMatch(/Later.*First correction/s);
  expect(await testEnv.show("it")).toMatchObject({ state: "running", pendingFollowUps: [] });
  // The copy would compete with the start of the next attempt.
  expect(hasTranscriptCopy()).toBe(false);
  expect(await testEnv.runJson("resume", "it", "--now", "--task", "Second correction")).toMatchObject({
    state: "done",
    attempts: 3,
    sessionId,
  });
  expect(hasTranscriptCopy()).toBe(true);
});

test("resume --now reaches the model while the real Claude Code runs a long command", async () => {
  await using testEnv = await createTestEnvironment({
    provider: "claude",
    script({ body }) {
      if (!body.includes("Leave the schema alone")) return { shell: "touch started; sleep 600" };
      return { say: "STATUS: DONE" };
    },
  });
  const { worktree, sessionId } = await testEnv.startLane("it");
  await expect.poll(() => testEnv.read(`${worktree}/started`)).toBe("");
  const lane = await testEnv.runJson("resume", "it", "--now", "--task", "Leave the schema alone");
  expect(lane).toMatchObject({ state: "done", attempts: 2, sessionId });
  expect(testEnv.server.requests.at(-1).body).toContain("sleep 600");
});
