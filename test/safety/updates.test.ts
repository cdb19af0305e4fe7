import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, test } from "vitest";
import { createInstallation } from "../support/installation.ts";
import { findLastEvent, getLaneDirectory } from "../support/lanes.ts";
import {
  createTestEnvironment,
  createWriteStep,
  DONE_STEP,
  DROPPED_CONNECTION_STEP,
} from "../support/test-environment.ts";

const RUN_ARGS = ["run", "-b", "--name", "lane", "--task", "Do the work"];
const UPDATE_MS = 3000;

/** Starts a lane from a separate installation, and returns once its agent waits for `release("go")`. */
async function startInstalledLane(testEnv, expect, node = undefined) {
  const installation = createInstallation(testEnv);
  installation.installCurrent();
  testEnv.setAgentScript([[{ until: "go" }, createWriteStep(), DONE_STEP]]);
  await installation.runJson(RUN_ARGS, node);
  await expect.poll(() => testEnv.getAgentCalls("lane")).toHaveLength(1);
  return installation;
}

const killSupervisor = (testEnv) =>
  process.kill(findLastEvent(testEnv, "lane", "supervisor-started").process.pid, "SIGKILL");

async function finishLane(testEnv) {
  testEnv.release("go");
  return (await testEnv.runJson("wait", "lane"))[0];
}

describe.concurrent("a lane survives", () => {
  test("a provider that is missing when an attempt is due", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[createWriteStep(), { until: "go" }, DROPPED_CONNECTION_STEP], [DONE_STEP]]);
    await testEnv.runJson(...RUN_ARGS, "--retries", "1");
    await expect.poll(() => testEnv.getAgentCalls("lane")).toHaveLength(1);
    const path = join(testEnv.bin, "claude");
    renameSync(path, `${path}.old`);
    testEnv.release("go");
    await expect.poll(() => testEnv.readLog("lane")).toContain("claude is not on the PATH");
    await sleep(UPDATE_MS);
    renameSync(`${path}.old`, path);
    expect(await finishLane(testEnv)).toMatchObject({ state: "done", attempts: 2 });
  });

  test("squads being missing when its supervisor restarts, and logs the cause", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const installation = await startInstalledLane(testEnv, expect);
    installation.uninstall();
    killSupervisor(testEnv);
    await sleep(UPDATE_MS);
    installation.installCurrent();
    expect(await finishLane(testEnv)).toMatchObject({ state: "done", attempts: 1 });
    expect(testEnv.readLog("lane")).toMatch(/status 137\n.*supervisor.js is missing/);
  });

  test("a partly installed squads, with a delay between restarts, and logs the error", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const installation = await startInstalledLane(testEnv, expect);
    testEnv.sh("rm ./*-*.js", installation.directory);
    killSupervisor(testEnv);
    const errorsPath = join(getLaneDirectory(testEnv, "lane"), "supervisor.err");
    await expect.poll(() => testEnv.read(errorsPath)).toContain("status 1\n");
    await sleep(UPDATE_MS);
    expect(testEnv.read(errorsPath).match(/exited with status/g).length).toBeLessThan(6);
    installation.installCurrent();
    expect(await finishLane(testEnv)).toMatchObject({ state: "done", attempts: 1 });
    expect(testEnv.readLog("lane")).toContain("Cannot find module");
  });

  test("an update that deletes the version of node that started it", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    // The wrapper makes `process.execPath` name it, which saves copying the binary.
    const node = join(testEnv.bin, "old-node");
    const preload = `data:text/javascript,process.execPath=${encodeURIComponent(JSON.stringify(node))}`;
    testEnv.stubCommand("old-node", `exec '${process.execPath}' --import '${preload}' "$@"`);
    await startInstalledLane(testEnv, expect, node);
    rmSync(node);
    killSupervisor(testEnv);
    expect(await finishLane(testEnv)).toMatchObject({ state: "done", attempts: 1 });
    expect(testEnv.readLog("lane")).toContain("old-node or ");
  });

  test("a supervisor crash during a setup whose environment is hidden, without running it twice at once", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    // `env -i` has the effect that macOS has on `sh` and `sleep`: the process tag cannot be read.
    const script = join(testEnv.env.FAKE, "setup");
    testEnv.write(script, `echo $$ >> '${script}.pids'; until [ -e '${testEnv.env.FAKE}/go' ]; do sleep 0.1; done`);
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    await testEnv.runJson(...RUN_ARGS, "--access", "full", "--setup", `exec env -i PATH="$PATH" /bin/sh '${script}'`);
    const readPids = () => testEnv.sh(`cat '${script}.pids' || :`).split("\n").filter(Boolean);
    await expect.poll(readPids).toHaveLength(1);
    killSupervisor(testEnv);
    await expect.poll(readPids).toHaveLength(2);
    expect(testEnv.sh(`ps -o stat= -p ${readPids()[0]} | grep -v Z || :`)).toBe("");
    expect(await finishLane(testEnv)).toMatchObject({ state: "done" });
  });
});
