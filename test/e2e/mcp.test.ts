import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { runFinishedLane } from "../support/lanes.ts";
import { connectMcpClient } from "../support/mcp.ts";
import { CLI_PATH, createTestEnvironment, DONE_STEP, HANG_STEP } from "../support/test-environment.ts";

test("starts, steers, reads and merges a lane", async () => {
  await using testEnv = await createTestEnvironment();
  await using mcp = await connectMcpClient(testEnv, "--allow-merge");
  testEnv.setAgentScript([[HANG_STEP], [{ sh: "seq 20000 > numbers.txt" }, DONE_STEP]]);

  const started = await mcp.callTool("start_lane", { task: "Count", name: "count", verify: "test -f numbers.txt" });
  expect(started).toMatchObject({ isError: false, name: "count" });
  await expect.poll(() => testEnv.getAgentCalls("count").length).toBe(1);
  expect(await mcp.callTool("wait_for_lanes", { lanes: ["count"], timeout: "1s" })).toMatchObject({ timedOut: true });
  expect(await mcp.callTool("stop_lane", { lane: "count" })).toMatchObject({ state: "stopped" });
  await mcp.callTool("resume_lane", { lane: "count", task: "Go to 20000" });
  expect(await mcp.callTool("wait_for_lanes")).toMatchObject({ timedOut: false, lanes: [{ state: "done" }] });
  expect(await mcp.callTool("get_lane", { lane: "count" })).toMatchObject({ files: [{ path: "numbers.txt" }] });
  expect((await mcp.callTool("read_lane_log", { lane: "count" })).text).toBe(testEnv.readLog("count"));

  const pages = [];
  for (let offset = 0; offset !== null; offset = pages.at(-1).nextOffset) {
    pages.push(await mcp.callTool("get_lane_diff", { lane: "count", offset }));
  }
  expect(pages.length).toBeGreaterThan(4);
  expect(pages.map(({ text }) => text).join("")).toBe((await testEnv.squads(["diff", "count"])).stdout);

  // The hook runs, and cannot write outside the sandbox.
  const marker = join(testEnv.home, "written-by-hook");
  testEnv.write(".git/hooks/commit-msg", `#!/bin/sh\ntouch '${marker}'\necho Hooked >> "$1"\n`, 0o755);
  const merged = await mcp.callTool("merge_lanes", {
    lanes: ["count"],
    squash: true,
    expectedTips: { count: pages[0].tip },
  });
  expect(merged).toMatchObject({ timedOut: false, results: [{ name: "count", merged: true }] });
  expect([testEnv.git("log", "-1", "--format=%B"), existsSync(marker)]).toEqual([
    expect.stringContaining("Hooked"),
    false,
  ]);
  expect(await mcp.callTool("list_lanes")).toMatchObject({ total: 1, lanes: [{ merged: true }] });
});

test("cannot widen access, pass provider arguments, leave the sandbox or merge", async () => {
  await using testEnv = await createTestEnvironment();
  await runFinishedLane(testEnv, "unconfined", "echo x > x", "--access", "full");
  await using mcp = await connectMcpClient(testEnv);
  expect((await mcp.listToolNames()).sort().join(" ")).toBe(
    "get_lane get_lane_diff list_lanes read_lane_log resume_lane start_lane stop_lane wait_for_lanes",
  );

  const forbidden = {
    access: "full",
    hookAccess: "full",
    allowHost: ["example.test"],
    allowWrite: ["/"],
    args: ["--verbose"],
    notify: "true",
    merge: true,
    taskFile: "README.md",
    cwd: testEnv.home,
    env: {},
    model: "--dangerously-skip-permissions",
  };
  for (const [key, value] of Object.entries(forbidden)) {
    const result = await mcp.callTool("start_lane", { task: "Work", [key]: value });
    expect(result).toMatchObject({ isError: true, error: expect.stringContaining(key) });
  }
  const denied = { isError: true, code: "access-denied" };
  expect(await mcp.callTool("resume_lane", { lane: "unconfined", task: "More" })).toMatchObject(denied);
  testEnv.writeUserSettings("hookAccess: full\n");
  expect(await mcp.callTool("start_lane", { task: "Work", setup: "true" })).toMatchObject(denied);
  expect(await mcp.callTool("get_lane", { lane: "missing" })).toMatchObject({ isError: true, code: "lane-not-found" });
  expect(await mcp.callTool("list_lanes")).toMatchObject({ total: 1, lanes: [{ name: "unconfined", state: "done" }] });
});

test("lets the real Claude Code start a lane, wait for it and read its diff", async () => {
  const leadTurns = [
    { tool: "mcp__squads__start_lane", input: { task: "Write the greeting", name: "greeting" } },
    { tool: "mcp__squads__wait_for_lanes", input: { lanes: ["greeting"] } },
    { tool: "mcp__squads__get_lane_diff", input: { lane: "greeting" } },
    { say: "Reviewed." },
  ];
  const laneTurns = [{ shell: "echo hello-$((40 + 2)) > greeting.txt" }, { say: "STATUS: DONE" }];
  const isLead = ({ body }) => body.includes("Delegate the greeting");
  await using testEnv = await createTestEnvironment({
    provider: "claude",
    script: (request) => (isLead(request) ? leadTurns : laneTurns)[request.turn],
  });
  const config = JSON.stringify({ mcpServers: { squads: { command: process.execPath, args: [CLI_PATH, "mcp"] } } });
  const args = ["-p", "Delegate the greeting", "--mcp-config", config, "--allowedTools", "mcp__squads"];
  const lead = promisify(execFile)("claude", args, { cwd: testEnv.repo, env: testEnv.env });
  lead.child.stdin.end();

  expect((await lead).stdout).toContain("Reviewed.");
  expect(testEnv.server.requests.findLast(isLead).body).toContain("+hello-42");
  expect(await testEnv.show("greeting")).toMatchObject({ state: "done", changes: { files: 1 } });
});
