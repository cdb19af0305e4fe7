import { appendFileSync, closeSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readTranscript } from "../../src/api/transcript.ts";
import {
  createTestEnvironment,
  createWriteStep,
  DONE_STEP,
  DROPPED_CONNECTION_STEP,
} from "../support/test-environment.ts";

const LONG_MESSAGE = `A long explanation: ${Array.from({ length: 100 }, (_, index) => index ** 2).join(" ")}`;

function createReader(testEnv) {
  return (options = {}) => readTranscript("lane", { cwd: testEnv.repo, env: testEnv.env, ...options });
}

/** Checks that paging in either direction, at several page sizes, yields the same events. Returns them. */
async function readInAllPageSizes(read) {
  const { events } = await read({ limit: 10_000 });
  for (const limit of [1, 3]) {
    const [forward, backward] = [[], []];
    for (let page = { end: "", hasLater: true }; page.hasLater; forward.push(...page.events))
      page = await read({ after: page.end, limit });
    for (let page = { hasEarlier: true }; page.hasEarlier; backward.unshift(...page.events))
      page = await read({ before: page.start, limit });
    expect([forward, backward]).toEqual([events, events]);
  }
  expect(new Set(events.map(({ key }) => key)).size).toBe(events.length);
  return events;
}

describe.each(["claude", "codex", "gemini", "opencode"])("%s", (provider) => {
  test("records a failed command and the whole answer, and logs each once", async () => {
    // Gemini reports an exit code only for a command that printed nothing.
    const replies = [
      { shell: "printf 'hel%s' lo" },
      { shell: "sh -c 'exit 3'" },
      { say: `${LONG_MESSAGE}\nSTATUS: DONE` },
    ];
    await using testEnv = await createTestEnvironment({ provider, script: ({ turn }) => replies[turn] });
    await testEnv.runLane("lane", "--provider", provider, "--access", "full");

    const events = (await readInAllPageSizes(createReader(testEnv))).filter(({ type }) => type !== "notice");
    expect(events).toMatchObject([
      { type: "attempt-start", provider },
      { type: "prompt", text: expect.stringContaining("Do the work") },
      { type: "tool-call", input: { command: expect.stringContaining("hel%s") } },
      {
        type: "tool-result",
        id: events[2].id,
        output: "hello",
        exitCode: provider === "gemini" ? null : 0,
        isError: false,
      },
      { type: "tool-call" },
      { type: "tool-result", id: events[4].id, exitCode: 3, isError: true },
      { type: "assistant-message", text: replies[2].say },
      { type: "attempt-end", outcome: "finished", usage: { inputTokens: 3000 } },
    ]);
    const log = testEnv.readLog("lane");
    expect(log).toMatch(/→ .*exit 3.*\n\S+ ! exit 3\n/);
    expect(log.match(/[●│] A long explanation/g)).toEqual(["│ A long explanation"]);
    const { stdout } = await testEnv.squads(["logs", "--verbose", "lane"]);
    for (const text of ["│ hello\n", "\n! exit 3\n", LONG_MESSAGE, "3000 input tokens"]) expect(stdout).toContain(text);
  });
});

test("follows a live lane across attempts, and escapes a tool's output", async () => {
  await using testEnv = await createTestEnvironment();
  const call = { call: "make", output: `\u001b]0;title\u0007\n✓ forged line\n${"x".repeat(150_000)}`, exitCode: 2 };
  testEnv.setAgentScript([
    [call, { until: "continue" }, DROPPED_CONNECTION_STEP],
    [createWriteStep(), DONE_STEP],
  ]);
  const read = createReader(testEnv);
  await testEnv.startLane("lane");
  const follower = testEnv.launch(["logs", "--verbose", "--follow", "lane"]);
  await expect.poll(() => follower.output.stdout).toContain("! exit 2");
  const firstPage = await read();
  testEnv.release("continue");

  const { stdout } = await follower.result;
  expect(stdout).toBe((await testEnv.squads(["logs", "--verbose", "lane"])).stdout);
  expect(stdout).toContain("\n  │ ✓ forged line\n");
  expect(stdout).not.toContain("\u001b");
  const events = await readInAllPageSizes(read);
  expect([...firstPage.events, ...(await read({ after: firstPage.end })).events]).toEqual(events);
  expect(events.flatMap((event) => event.outcome ?? [])).toEqual(["connection", "finished"]);
  await expect(read({ after: "../1" })).rejects.toMatchObject({ code: "invalid-argument" });

  // Reading 100 GB of a sparse file would exceed the test's timeout.
  const file = openSync(join(testEnv.stateDirectory, "lanes/lane/output/2.out"), "r+");
  const line = JSON.stringify({ type: "assistant", message: { content: [{ type: "text", text: "Last" }] } });
  writeSync(file, `\n${`${line}\n`.repeat(100)}`, 100e9);
  closeSync(file);
  expect((await read({ limit: 50 })).events.filter(({ text }) => text === "Last")).toHaveLength(49);
});

test("joins the fragments of a streamed message, and withholds one that is incomplete", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.stubCommand("gemini", '[ "$1" = --version ] || exec sleep 600');
  await testEnv.runLane("lane", "--provider", "gemini", "--access", "full", "--background");
  await expect.poll(async () => (await testEnv.show("lane")).pids.agent).toBeTruthy();
  const appendRecords = (...records) =>
    appendFileSync(
      join(testEnv.stateDirectory, "lanes/lane/output/1.out"),
      records.map((record) => `${JSON.stringify(record)}\n`).join(""),
    );
  const createFragment = (content) => ({ type: "message", role: "assistant", content, delta: true });
  const read = createReader(testEnv);

  appendRecords(createFragment("One "), createFragment("whole"));
  const { events, end } = await read();
  expect(events.at(-1).type).toBe("prompt");
  appendRecords(createFragment(" "), createFragment("message"), { type: "tool_use", tool_id: "1", tool_name: "glob" });
  expect((await read({ after: end })).events).toMatchObject([{ text: "One whole message" }, { name: "glob" }]);
  await readInAllPageSizes(read);
});
