import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { HOUR, MINUTE } from "../../src/core/units.ts";
import { createTestEnvironment } from "../support/test-environment.ts";

const DONE = { say: "STATUS: DONE" };
const WRITE = { shell: "echo a > a.txt" };

/** Runs one tool call, and then answers with `error` for as long as that call is in the history. */
const poisonHistory =
  (error) =>
  ({ turn, prompt }) =>
    turn > 0 ? error : prompt.includes("earlier session") ? DONE : WRITE;

describe.each(["claude", "codex"])("%s", (provider) => {
  const flags = ["--provider", provider, "--access", "full"];

  test("replaces a session whose history causes an unexplained 400", async () => {
    const script = poisonHistory({
      status: 400,
      message: "The request body is not valid JSON: no low surrogate in string",
    });
    await using testEnv = await createTestEnvironment({ provider, script });
    expect(await testEnv.runLane("lane", ...flags)).toMatchObject({ state: "done", attempts: 2 });
  });

  test("reports a gateway's exhausted budget as billing", async () => {
    const body = JSON.stringify({
      error: { message: "Budget has been exceeded! Current cost: 26.075, Max budget: 0.25" },
    });
    await using testEnv = await createTestEnvironment({ provider, script: () => ({ status: 400, body }) });
    expect(await testEnv.runLane("lane", ...flags)).toMatchObject({ reason: "billing", attempts: 1 });
    const log = testEnv.readLog("lane");
    expect(log).toContain("spending limit set at the provider or gateway");
    // Once when it occurs, and once in the summary.
    expect(log.match(/Budget has been exceeded/g)).toHaveLength(2);
  });
});

describe("claude", () => {
  async function waitUntilWaiting(testEnv) {
    await testEnv.startLane("lane");
    await expect.poll(async () => (await testEnv.show("lane")).state).toBe("waiting");
    return testEnv.show("lane");
  }

  test("resumes the original session after a 400 that a new session also got", async () => {
    let isBroken = false;
    const script = ({ turn }) => {
      if (isBroken) return { status: 400, message: "Route 17 is misconfigured" };
      isBroken = turn === 0;
      return turn === 0 ? WRITE : DONE;
    };
    await using testEnv = await createTestEnvironment({ provider: "claude", script });
    expect(await testEnv.runLane("lane")).toMatchObject({ reason: "rejected", attempts: 2 });
    isBroken = false;
    expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "done", attempts: 3 });
    expect(testEnv.server.requests.at(-1).turn).toBe(1);
  });

  test("starts a new session when a long context needs extra usage", async () => {
    const script = poisonHistory({ status: 429, message: "Extra usage is required for long context requests." });
    await using testEnv = await createTestEnvironment({ provider: "claude", script });
    expect(await testEnv.runLane("lane")).toMatchObject({ state: "done", attempts: 2 });
  });

  test("waits on a Vertex AI quota error", async () => {
    const message = "Quota exceeded for aiplatform.googleapis.com/online_prediction_requests_per_base_model";
    await using testEnv = await createTestEnvironment({ provider: "claude", script: () => ({ status: 429, message }) });
    expect(await waitUntilWaiting(testEnv)).toMatchObject({ reason: "overloaded" });
  });

  test("retries within 15 minutes when a reset time has no zone", async () => {
    const resetTime = new Date(Date.now() + 9 * HOUR + 7 * MINUTE).toLocaleString("sv");
    const message = `Usage limit reached for 5 hour. Your limit will reset at ${resetTime}`;
    await using testEnv = await createTestEnvironment({ provider: "claude", script: () => ({ status: 429, message }) });
    const lane = await waitUntilWaiting(testEnv);
    expect(lane.reason).toBe("usage-limit");
    expect(Date.parse(lane.waitUntil) - Date.now()).toBeLessThanOrEqual(15 * MINUTE);
  });

  test("reports a 529 as an overload for a subscriber on extra usage", async () => {
    const headers = {
      "anthropic-ratelimit-unified-status": "rejected",
      "anthropic-ratelimit-unified-reset": `${Math.round((Date.now() + 80 * HOUR) / 1000)}`,
      "anthropic-ratelimit-unified-representative-claim": "seven_day",
      "anthropic-ratelimit-unified-overage-status": "allowed",
    };
    const script = ({ turn }) => (turn === 0 ? { ...WRITE, headers } : { status: 529, message: "Overloaded" });
    await using testEnv = await createTestEnvironment({ provider: "claude", script });
    // A subscriber's account is on another host. As a proxy, the scripted server refuses to connect to it.
    const proxy = { HTTPS_PROXY: testEnv.server.url, NO_PROXY: "127.0.0.1" };
    Object.assign(testEnv.env, { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: "dummy-token", ...proxy });
    expect(await waitUntilWaiting(testEnv)).toMatchObject({ reason: "overloaded" });
    expect((await testEnv.squads(["logs", "--raw", "lane"])).stdout).toContain('"isUsingOverage":true');
  });
});

describe("gemini", () => {
  const flags = ["--provider", "gemini", "--access", "full", "--background"];

  test("waits for the network when a Google login cannot be refreshed", async () => {
    await using testEnv = await createTestEnvironment({ provider: "gemini" });
    const settingsPath = join(testEnv.home, ".gemini/settings.json");
    testEnv.write(settingsPath, testEnv.read(settingsPath).replace("gemini-api-key", "oauth-personal"));
    const credentials = { access_token: "dummy", refresh_token: "dummy", expiry_date: 1 };
    testEnv.write(join(testEnv.home, ".gemini/oauth_creds.json"), JSON.stringify(credentials));
    // All traffic goes to a proxy that refuses to connect anywhere.
    Object.assign(testEnv.env, {
      GEMINI_API_KEY: undefined,
      GOOGLE_GEMINI_BASE_URL: undefined,
      HTTPS_PROXY: testEnv.server.url,
      NO_BROWSER: "true",
    });
    await testEnv.runLane("lane", ...flags);
    await expect
      .poll(() => testEnv.show("lane"))
      .toMatchObject({ state: "waiting", reason: "connection", attempts: 1 });
  });

  test.for(["stop", "kill"])("keeps its session after a %s during a request", async (action) => {
    const script = ({ turn, body }) =>
      turn === 0 ? WRITE : body.includes("You were interrupted") ? DONE : { fault: "hang" };
    await using testEnv = await createTestEnvironment({ provider: "gemini", script });
    await testEnv.runLane("lane", ...flags);
    await expect.poll(() => testEnv.server.requests).toHaveLength(2);
    const { sessionId, pids } = await testEnv.show("lane");
    if (action === "kill") {
      process.kill(pids.agent, "SIGKILL");
    } else {
      await testEnv.squads(["stop", "lane"]);
      await testEnv.squads(["resume", "lane", "--background"]);
    }
    expect(await testEnv.runJson("wait", "lane")).toMatchObject([{ state: "done", attempts: 2, sessionId }]);
    expect(testEnv.server.requests.at(-1).turn).toBe(1);
  });
});
