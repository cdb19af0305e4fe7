import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import {
  createTestEnvironment,
  createWriteStep,
  DONE_STEP,
  DROPPED_CONNECTION_STEP,
  HANG_STEP,
} from "../support/test-environment.ts";

const createLimitStep = (seconds) => ({
  error: `Claude AI usage limit reached|${Math.ceil(Date.now() / 1000 + seconds)}`,
});
const getSessionArgs = ({ args }) =>
  args.slice(args.findIndex((arg) => /^--(resume|session-id)$/.test(arg))).slice(0, 2);
const retryNotice = { emit: { type: "system", subtype: "api_retry", attempt: 1, max_retries: 300, error: "unknown" } };

describe.concurrent("recovery from each kind of result", () => {
  test.for([
    ["an invalid key", [[{ error: "Invalid API key" }]], [], { reason: "auth", attempts: 1 }],
    [
      "no credit",
      [[createWriteStep(), { error: "Credit balance is too low" }]],
      [],
      { reason: "billing", attempts: 1 },
    ],
    ["an unrecognised error", [[{ error: "Gremlins" }]], [], { reason: "unknown", attempts: 3 }],
    ["no result", [[{ exit: 0 }]], [], { reason: "crashed", attempts: 3 }],
    ["a signal after the result", [[DONE_STEP, { kill: "SIGKILL" }]], ["--retries", "0"], { reason: "crashed" }],
    [
      "an agent that is blocked",
      [[{ answer: "**STATUS: BLOCKED** no password" }]],
      [],
      { reason: "blocked", message: "no password" },
    ],
    [
      "no STATUS line, twice",
      [[createWriteStep(), { answer: "Half" }], [{ answer: "" }]],
      [],
      { reason: "unconfirmed", attempts: 2 },
    ],
    ["a silent agent", [[HANG_STEP]], ["--stall", "1s", "--retries", "1"], { reason: "stalled", attempts: 2 }],
    ["the timeout", [[createWriteStep(), HANG_STEP]], ["-t", "2s"], { reason: "timeout", attempts: 1 }],
    [
      "a limit that resets after --limit-wait",
      [[createLimitStep(86_400)]],
      [],
      { reason: "usage-limit", message: expect.stringContaining("resets") },
    ],
    [
      "an overload that outlasts --outage-wait",
      [[{ error: "API Error: Repeated 529 Overloaded errors" }]],
      ["--outage-wait", "1s"],
      { reason: "overloaded", attempts: 2 },
    ],
    [
      "a failing setup",
      [[DONE_STEP]],
      ["--setup", "echo oops; exit 7"],
      { reason: "setup", attempts: 0, message: "setup exited 7\noops" },
    ],
    [
      "denied tools and no change",
      [[{ ...DONE_STEP, fields: { permission_denials: [{ tool_name: "Bash", tool_input: { command: "make" } }] } }]],
      [],
      { reason: "blocked", denied: [{ what: "Bash make", flag: "a change to your provider's permission rules" }] },
    ],
  ])("fails the lane and keeps its worktree after %s", async ([, attempts, args, expected], { expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript(attempts);
    const { code, json } = await testEnv.squads(["run", "Do the work", "--name", "it", "--json", ...args]);
    expect({ code, ...json }).toMatchObject({ code: 1, state: "failed", ...expected });
    expect(testEnv.read(join(json.worktree, "README.md"))).toBe("# Test\n");
    expect(testEnv.readLog("it")).toMatch(/\n {2}resume {4}squads resume it\n$/);
  });

  test.for([
    [
      "dropped connections with progress between them",
      [
        [createWriteStep("a"), DROPPED_CONNECTION_STEP],
        [createWriteStep("b"), DROPPED_CONNECTION_STEP],
        [createWriteStep("c"), DROPPED_CONNECTION_STEP],
        [DONE_STEP],
      ],
      ["--retries", "1"],
      4,
    ],
    ["an unknown error after progress", [[createWriteStep(), { error: "Gremlins" }], [DONE_STEP]], [], 2],
    ["a missing STATUS line", [[createWriteStep(), { answer: "Half an ans" }], [DONE_STEP]], [], 2],
    [
      "a missing STATUS line with a passing check",
      [[createWriteStep(), { answer: "" }], [{ answer: "" }]],
      ["--verify", "true"],
      2,
    ],
    ["a process that lingers after its result", [[createWriteStep(), DONE_STEP, HANG_STEP]], [], 1],
    ["a child that keeps the output open", [[createWriteStep(), { unreportedSh: "sleep 600 &" }, DONE_STEP]], [], 1],
    [
      "silence while files change",
      [[{ unreportedSh: "for i in $(seq 25); do echo $i > a; sleep 0.2; done" }, DONE_STEP]],
      ["--stall", "2s"],
      1,
    ],
    [
      "endless retry notices",
      [
        [
          createWriteStep(),
          ...Array(900)
            .fill([retryNotice, { unreportedSh: "sleep 0.1" }])
            .flat(),
        ],
        [DONE_STEP],
      ],
      ["--stall", "2s"],
      2,
    ],
    [
      "a race to refresh the login",
      [
        [{ error: "Could not refresh your login because another Claude Code process is refreshing it" }],
        [createWriteStep(), DONE_STEP],
      ],
      [],
      2,
    ],
    [
      "an overload",
      [[{ error: "API Error: 500 Internal server error" }], [createWriteStep(), DONE_STEP]],
      ["--retries", "0"],
      2,
    ],
    [
      "error text in a message",
      [[{ say: "Invalid API key" }, createWriteStep(), { answer: "Credit balance is too low\nSTATUS: DONE" }]],
      [],
      1,
    ],
    [
      "noise, a truncated line and a 50 MB line",
      [
        [
          {
            unreportedSh: `echo noise; echo '{"type":"new"}'; echo '{"type":"resu'; head -c 50000000 /dev/zero | tr '\\0' x; echo`,
          },
          createWriteStep(),
          DONE_STEP,
        ],
      ],
      [],
      1,
    ],
  ])("finishes despite %s", async ([, attempts, args, count], { expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript(attempts);
    expect(await testEnv.runLane("it", ...args)).toMatchObject({ state: "done", reason: null, attempts: count });
    await expect.poll(testEnv.listProcesses).toEqual([]);
  });

  test("resumes with the same session, worktree and flags", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep(), DROPPED_CONNECTION_STEP], [DONE_STEP]]);
    const lane = await testEnv.runLane("it", "--model", "opus", "--effort", "high", "--", "--max-turns", "9");
    const [first, second] = testEnv.getAgentCalls("it");
    expect(getSessionArgs(first)).toEqual(["--session-id", lane.sessionId]);
    expect(second.args).toEqual(first.args.map((arg) => (arg === "--session-id" ? "--resume" : arg)));
    expect(first.args.join(" ")).toMatch(/--model opus --effort high --max-turns 9$/);
    expect(second.cwd).toBe(first.cwd);
  });

  test("keeps the answer when it has to ask for the STATUS line", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[{ answer: "It is 42." }], [{ answer: "STATUS: DONE" }]]);
    expect(await testEnv.runLane("it")).toMatchObject({
      state: "empty",
      attempts: 2,
      message: "It is 42.\nSTATUS: DONE",
    });
  });

  test("replaces a lost session with one that gets the task and a summary of the work", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const damaged = { error: "API Error: 400 due to tool use concurrency issues" };
    testEnv.setAgentScript([
      [{ sh: "touch one; git add one; git commit -qm 'Add one'; touch two" }, DROPPED_CONNECTION_STEP],
      [damaged],
      [DONE_STEP],
    ]);
    expect(await testEnv.runLane("it")).toMatchObject({ state: "done", attempts: 3 });
    const [first, , third] = testEnv.getAgentCalls("it");
    expect(getSessionArgs(third)[0]).toBe("--session-id");
    expect(getSessionArgs(third)[1]).not.toBe(getSessionArgs(first)[1]);
    expect(third.prompt).toMatch(/Do the work.*earlier session.*Add one.*one\ntwo/s);
  });

  test("waits until a usage limit resets, without using a retry", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    // The agent computes the reset time, so that a slow start cannot put it in the past.
    const record = JSON.stringify({ type: "result", is_error: true, result: "Claude AI usage limit reached|%s" });
    const limitStep = { unreportedSh: `printf '${record}\\n' $(($(date +%s) + 10))` };
    testEnv.setAgentScript([[limitStep], [createWriteStep(), DONE_STEP]]);
    await testEnv.runLane("it", "-b", "--retries", "0");
    const lane = await vi.waitUntil(async () => {
      const current = await testEnv.show("it");
      return current.state === "waiting" && current;
    }, 60_000);
    const resetAt = Number(lane.message.split("|")[1]) * 1000;
    expect(lane.waitUntil).toBe(new Date(resetAt).toISOString());
    expect(await testEnv.runJson("wait", "it")).toMatchObject([{ state: "done" }]);
    expect(testEnv.getAgentCalls("it")[1].timestamp).toBeGreaterThanOrEqual(resetAt);
  });

  test("ends a wait early on resume and on stop", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createLimitStep(3600)], [createWriteStep(), DONE_STEP]]);
    for (const name of ["woken", "halted"]) await testEnv.startLane(name);
    await expect
      .poll(async () => (await testEnv.listLanes()).map(({ state }) => state))
      .toEqual(["waiting", "waiting"]);
    expect(await testEnv.runJson("resume", "woken")).toMatchObject({ state: "done" });
    expect(await testEnv.runJson("stop", "halted")).toMatchObject([{ state: "stopped", attempts: 1, waitUntil: null }]);
  });

  test("applies the budget to all attempts, and requires a larger one to resume", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const addCost = (step, total_cost_usd) => ({
      ...step,
      fields: { total_cost_usd, model_usage_since_last_result: {} },
    });
    testEnv.setAgentScript([
      [createWriteStep(), addCost(DROPPED_CONNECTION_STEP, 0.6)],
      [createWriteStep(), addCost(DROPPED_CONNECTION_STEP, 1.1)],
      [addCost(DONE_STEP, 1.3)],
    ]);
    expect(await testEnv.runLane("it", "--budget", "1")).toMatchObject({
      reason: "budget",
      attempts: 2,
      usage: { costUsd: 1.1 },
    });
    expect(testEnv.getAgentCalls("it")[1].args.join(" ")).toContain("--max-budget-usd 0.4");
    expect(await testEnv.squads(["resume", "it"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("--budget 2"),
    });
    expect(await testEnv.runJson("resume", "it", "--budget", "2")).toMatchObject({
      state: "done",
      usage: { costUsd: 1.3 },
    });
  });

  test("gives the fallback the worktree, the task and a summary, but not the model or arguments", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep("first.txt"), { error: "Credit balance is too low" }]]);
    const events = [
      { type: "thread.started", thread_id: "01a2e1fe-2d6e-7e23-8c3e-1faafaae166d" },
      { type: "item.completed", item: { id: "1", type: "agent_message", text: "STATUS: DONE" } },
      { type: "turn.completed", usage: { input_tokens: 30, output_tokens: 3 } },
    ];
    testEnv.stubCommand(
      "codex",
      `{ echo "$@"; cat; } > "$FAKE/codex"; touch second.txt; printf '%s\\n' '${events.map((event) => JSON.stringify(event)).join("' '")}'`,
    );
    const lane = await testEnv.runLane(
      "it",
      "--model",
      "opus",
      "--fallback",
      "openai:gpt-x",
      "--access",
      "full",
      "--",
      "--max-turns",
      "9",
    );
    expect(lane).toMatchObject({ state: "done", provider: "codex", model: "gpt-x", sessionId: events[0].thread_id });
    expect(lane.usage).toEqual({ costUsd: null, inputTokens: 30, outputTokens: 3 });
    expect(testEnv.listBranchFiles("it")).toEqual(["README.md", "first.txt", "second.txt"]);
    const [args, ...prompt] = testEnv.read(join(testEnv.env.FAKE, "codex")).split("\n");
    expect(args).toContain("gpt-x");
    expect(args).not.toMatch(/opus|max-turns/);
    expect(prompt.join("\n")).toMatch(/Do the work.*first\.txt/s);
  });

  test("reports a lane with no changes as empty, and prints its answer", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[{ answer: "It works already.\nSTATUS: DONE" }]]);
    expect(await testEnv.squads(["run", "Check it"])).toMatchObject({
      code: 3,
      stdout: expect.stringContaining("│ It works already."),
    });
  });

  test("refuses to resume when the key variable is unset, unless it is set to empty", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[{ error: "Invalid API key" }], [DONE_STEP]]);
    await testEnv.runLane("it");
    const refused = await testEnv.squads(["resume", "it"], { env: { ANTHROPIC_API_KEY: undefined } });
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("ANTHROPIC_API_KEY= squads resume it") });
    expect((await testEnv.squads(["resume", "it"], { env: { ANTHROPIC_API_KEY: "" } })).code).toBe(3);
  });
});

test("counts a system suspend towards neither --stall nor --timeout", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[createWriteStep(), { until: "go" }, DONE_STEP]]);
  await testEnv.runLane("it", "-b", "--stall", "6s", "-t", "6s");
  await expect.poll(() => testEnv.getAgentCalls("it")).toHaveLength(1);
  // To a process, SIGSTOP is indistinguishable from a system suspend. The 7 s delay simulates the suspend.
  const { supervisor } = (await testEnv.show("it")).pids;
  process.kill(supervisor, "SIGSTOP");
  const sleptAt = Date.now();
  await expect.poll(() => Date.now() - sleptAt).toBeGreaterThan(7000);
  process.kill(supervisor, "SIGCONT");
  await testEnv.runJson("resume", "it", "-b");
  await expect.poll(() => testEnv.sh('ls "$SQUADS_HOME/lanes/it/inbox"')).toBe("");
  testEnv.release("go");
  const [lane] = await testEnv.runJson("wait", "it");
  expect(lane).toMatchObject({ state: "done", attempts: 1 });
  expect(lane.spentMs).toBeLessThan(Date.parse(lane.endedAt) - Date.parse(lane.createdAt) - 6000);
});
