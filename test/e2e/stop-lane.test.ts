import { join } from "node:path";
import { describe, test } from "vitest";
import { createTestEnvironment, createWriteStep, HANG_STEP } from "../support/test-environment.ts";

describe.concurrent("stop", () => {
  test("terminates every process, including one that detaches, clears its environment and ignores SIGTERM", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    const buildDetachCommand = (env) =>
      `node -e 'child_process.spawn("node", ["-e", "process.on(\\"SIGTERM\\", () => {}); setTimeout(() => {}, 6e5)", "${testEnv.root}/child"], { detached: true, stdio: "ignore"${env} }).unref(); ${env && "setTimeout(() => {}, 6e5)"}'`;
    testEnv.setAgentScript([
      [
        createWriteStep(),
        { sh: buildDetachCommand("") },
        { sh: buildDetachCommand(", env: { PATH: process.env.PATH }") },
      ],
    ]);
    await testEnv.startLane("busy");
    await expect.poll(() => testEnv.listProcesses().filter((line) => / node -e process/.test(line))).toHaveLength(2);

    const [lane] = await testEnv.runJson("stop", "busy");
    expect(testEnv.listProcesses()).toEqual([]);
    expect(lane).toMatchObject({ state: "stopped", pids: { supervisor: null, agent: null } });
    expect(testEnv.read(join(lane.worktree, "a.txt"))).toBe("a.txt\n");
    expect((await testEnv.squads(["stop", "busy"])).code).toBe(0);
    expect((await testEnv.squads(["wait", "busy"])).code).toBe(1);
  });

  test("stops a foreground lane on Ctrl-C, but only stops following with --watch", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep(), HANG_STEP]]);
    const runs = [
      testEnv.launch(["run", "--name", "fore", "Do it"]),
      testEnv.launch(["run", "--name", "watched", "-w", "Do it"]),
    ];
    await expect.poll(() => runs.every(({ output }) => output.stdout.includes("a.txt"))).toBe(true);
    for (const { child } of runs) child.kill("SIGINT");
    const [foreground, watched] = await Promise.all(runs.map(({ result }) => result));
    expect([foreground.code, watched.code]).toEqual([1, 130]);
    expect(foreground.stdout).toMatch(/squads resume fore\n$/);
    expect((await testEnv.runJson("ls")).map(({ state }) => state)).toEqual(["stopped", "running"]);
    expect((await testEnv.squads(["wait", "watched", "--timeout", "0.2s"])).code).toBe(124);
  });
});
