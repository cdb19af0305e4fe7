import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runFinishedLane, startHangingLane } from "../support/lanes.ts";
import { startHttpServer } from "../support/services.ts";
import {
  CLI_PATH,
  createTestEnvironment,
  DONE_STEP,
  DROPPED_CONNECTION_STEP,
  HANG_STEP,
} from "../support/test-environment.ts";

const START_SERVER = `node -e 'http.createServer((_, r) => r.end("from setup")).listen(process.env.SQUADS_PORT)' &
  until curl -s localhost:$SQUADS_PORT; do sleep 0.05; done`;

describe.runIf(process.platform === "linux")("the sandbox of a lane", () => {
  test("keeps its network and setup's server through a supervisor crash, and leaves no process", async () => {
    await using testEnv = await createTestEnvironment();
    const service = await startHttpServer((_, response) => response.end("from the host"));
    const fetchBoth = `curl -sS localhost:$SQUADS_PORT localhost:${service.port} > responses.txt`;
    const flags = ["--setup", START_SERVER, "--verify", fetchBoth, "--allow-host", `localhost:${service.port}`];
    const steps = [{ until: "killed" }, { sh: `${fetchBoth}; cp responses.txt agent.txt` }, DONE_STEP];
    const { pids, port } = await startHangingLane(testEnv, expect, "lane", [steps], ...flags);
    await expect(fetch(`http://127.0.0.1:${port}`)).rejects.toThrow();

    process.kill(pids.supervisor, "SIGKILL");
    testEnv.release("killed");

    expect(await testEnv.runJson("wait", "lane")).toMatchObject([{ state: "done", attempts: 1 }]);
    for (const file of ["agent.txt", "responses.txt"]) {
      expect(testEnv.git("show", `squads/lane:${file}`)).toBe("from setupfrom the host");
    }
    await expect.poll(() => testEnv.listProcesses()).toEqual([]);
  });

  test("stop signals the agent itself, and ends processes that dropped their environment", async () => {
    await using testEnv = await createTestEnvironment();
    const orphan = `env -i setsid /bin/sh -c 'sleep 600; :' '${testEnv.root}' > /dev/null 2>&1 &`;
    const { pids } = await startHangingLane(testEnv, expect, "lane", [[{ sh: orphan }, HANG_STEP]]);
    await expect.poll(() => testEnv.listProcesses().join()).toContain("sleep 600");
    await expect.poll(() => testEnv.sh(`ps -o args= -p ${pids.agent}`)).toBe("sleep 599");
    await testEnv.runJson("stop", "lane");
    expect(testEnv.listProcesses()).toEqual([]);
  });

  test("confines a repository's setup and names its denials; --hook-access full frees only the hooks", async () => {
    await using testEnv = await createTestEnvironment();
    testEnv.write(".agents/squads.yaml", "setup: mkdir ~/tool-cache");
    expect(await runFinishedLane(testEnv, "confined", "touch a.txt")).toMatchObject({
      state: "failed",
      reason: "setup",
      denied: [{ flag: `--allow-write ${testEnv.home}/tool-cache` }],
    });
    expect(existsSync(join(testEnv.home, "tool-cache"))).toBe(false);

    // A server that an unconfined setup starts on SQUADS_PORT, as with `docker run -p`, serves the confined agent.
    const script = "curl -sS localhost:$SQUADS_PORT > a.txt; ! touch ~/tool-cache/agent";
    const flags = ["--hook-access", "full", "--setup", `mkdir ~/tool-cache; ${START_SERVER}`];
    expect(await runFinishedLane(testEnv, "free", script, ...flags)).toMatchObject({ state: "done" });
    expect(testEnv.git("show", "squads/free:a.txt")).toBe("from setup");
    expect(testEnv.sh("ls -A ~/tool-cache")).toBe("");
  });

  test("resume with the advised flag allows what was denied, and tells the agent", async () => {
    await using testEnv = await createTestEnvironment();
    const service = await startHttpServer((_, response) => response.end("reached"));
    const error = `connect ECONNREFUSED 127.0.0.1:${service.port}`;
    testEnv.setAgentScript([
      [{ sh: `! curl -s ${service.url}` }, { call: "npm test", output: error, exitCode: 1 }, DONE_STEP],
      [{ sh: `curl -sS ${service.url} > a.txt` }, DONE_STEP],
    ]);
    const { reason, denied } = await testEnv.runLane("lane");
    expect([reason, denied]).toMatchObject(["blocked", [{ flag: `--allow-host localhost:${service.port}` }]]);
    expect(await testEnv.runJson("resume", "lane", ...denied[0].flag.split(" "))).toMatchObject({
      state: "done",
      denied: [],
    });
    expect(testEnv.git("show", "squads/lane:a.txt")).toBe("reached");
    expect(testEnv.getAgentCalls("lane")[1].prompt).toMatch(new RegExp(`allowed now.*localhost:${service.port}`, "s"));
  });

  test("run refuses with the fix when no sandbox can start, and --access full still runs", async () => {
    await using testEnv = await createTestEnvironment();
    testEnv.stubCommand("bwrap", "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1");
    const { code, json } = await testEnv.squads(["run", "--json", "Do the work"]);
    expect([code, json]).toMatchObject([
      2,
      { code: "sandbox-unavailable", fix: expect.stringContaining("--access full") },
    ]);
    expect(json.error).toContain("No permissions to create a new namespace");
    expect(await testEnv.runJson("ls")).toEqual([]);
    expect(await testEnv.runJson("doctor")).toContainEqual(
      expect.objectContaining({ name: "sandbox", status: "fail" }),
    );
    expect(await runFinishedLane(testEnv, "lane", "touch a.txt", "--access", "full")).toMatchObject({ state: "done" });
  });

  test("a model host that only the repository names is refused at once, with the flag", async () => {
    const settings = JSON.stringify({ env: { ANTHROPIC_BASE_URL: "https://gateway.test" } });
    await using testEnv = await createTestEnvironment({ files: { ".claude/settings.json": settings } });
    testEnv.setAgentScript([[DROPPED_CONNECTION_STEP]]);
    expect(await testEnv.runLane("lane")).toMatchObject({
      state: "failed",
      reason: "rejected",
      message: expect.stringContaining("squads resume lane --allow-host gateway.test"),
    });
    expect(testEnv.getAgentCalls("lane")).toEqual([]);
  });

  test("a refused model host that squads cannot know in advance does not read as an outage", async () => {
    await using testEnv = await createTestEnvironment({ provider: "codex" });
    const unlisted = await startHttpServer((_, response) => response.end(), "127.0.0.3");
    const lane = await testEnv.runLane(
      "lane",
      "--provider",
      "codex",
      "--",
      "-c",
      `model_providers.scripted.base_url="${unlisted.url}"`,
    );
    expect(lane).toMatchObject({ state: "failed", reason: "rejected", attempts: 1 });
    expect(lane.message).toMatch(/--allow-host 127\.0\.0\.3:\d+$/);
  });
});

test.each(["workspace", "full"])("squads run inside a lane with %s access is refused", async (access) => {
  await using testEnv = await createTestEnvironment();
  await runFinishedLane(
    testEnv,
    "lane",
    `! node '${CLI_PATH}' run --json "Do more work" > error.json`,
    "--access",
    access,
  );
  expect(JSON.parse(testEnv.git("show", "squads/lane:error.json"))).toMatchObject({ code: "inside-lane" });
  expect(await testEnv.runJson("ls")).toHaveLength(1);
});

test.each(["notify: touch x", "maxParallel: 50", "hookAccess: full"])(
  "a repository's file cannot set %s",
  async (line) => {
    await using testEnv = await createTestEnvironment({ files: { ".agents/squads.yaml": line } });
    expect(await testEnv.runJson("run", "--dry-run", "Do the work")).toMatchObject({ code: "invalid-setting" });
    testEnv.write(".agents/squads.yaml", "");
    testEnv.writeUserSettings(line);
    expect(await testEnv.runJson("run", "--dry-run", "Do the work")).toHaveProperty("settings");
  },
);
