import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openTerminal, tmuxPath } from "../../support/terminal.ts";
import {
  CLI_PATH,
  createTestEnvironment,
  createWriteStep,
  DONE_STEP,
  DROPPED_CONNECTION_STEP,
  HANG_STEP,
} from "../../support/test-environment.ts";

test("refuses to run without a terminal, and suggests ls", async () => {
  await using testEnv = await createTestEnvironment();
  expect(await testEnv.squads(["watch", "--all"])).toMatchObject({
    code: 2,
    stdout: "",
    stderr: "squads: watch needs a terminal\n  List the lanes with: squads ls --all\n",
  });
});

describe.skipIf(!tmuxPath)("in a terminal", () => {
  test("explains how to start a lane, shows it once started, and restores the screen on exit", async () => {
    await using testEnv = await createTestEnvironment();
    using terminal = openWatch(testEnv, { env: { CI: "true", DEV: "true" } });
    await waitForScreen(terminal, 'Start one in another terminal with: squads run -b "what to do"');
    expect(terminal.readScreen()).not.toContain("before");
    await startBusyLane(testEnv, "late");
    await waitForScreen(terminal, /❯ late +running/);
    terminal.press("q");
    await expect.poll(() => terminal.readScreen().trim()).toBe("before\nexit 0");
    expect(terminal.tmux("display", "-p", "#{cursor_flag}")).toBe("1\n");
    expect((await testEnv.show("late")).state).toBe("running");
  });

  test("shows each lane's state, time, cost, changes, timeline and note at any terminal size", async () => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([
      [createWriteStep(), DROPPED_CONNECTION_STEP],
      [{ ...DONE_STEP, fields: { total_cost_usd: 1.25 } }],
    ]);
    await testEnv.runLane("recovered");
    testEnv.setAgentScript([[{ answer: "STATUS: BLOCKED no key" }]]);
    await testEnv.runLane("stuck");
    await startBusyLane(testEnv, "busy");
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, /busy +running +\w+ +- .*█\n +Bash.*echo a.txt/);
    expect(terminal.readScreen()).toContain(
      "3 lanes: 1 question, 1 done, 1 running. $1.25, no cost reported by 2 lanes",
    );
    expect(terminal.readScreen()).toMatch(/❯ stuck +question .*\n +no key/);
    expect(terminal.readScreen()).toMatch(/recovered +done +\d+s +\$1\.25 +1 file \+1 -0 +█+✗░*█+\n/);

    terminal.resize(140, 12);
    await waitForScreen(terminal, /^3 lanes.*\n\n.*TIMELINE +NOTE\n❯ stuck +question .* no key\n {2}recovered/);
    terminal.resize(24, 5);
    await waitForScreen(terminal, /^3 lanes.*\n❯ stuck +question\n {2}recovered +done\n {2}busy +running\n.*q quit\n$/);
    terminal.resize(12, 1);
    await waitForScreen(terminal, /^❯ st.*\n$/);
    terminal.resize(80, 24);
    await waitForScreen(terminal, /^3 lanes.*\n\n.*CHANGES +TIMELINE\n❯ stuck/);
  });

  test("confirms a stop, keeps the selection on its lane when the order changes, and resumes it", async () => {
    await using testEnv = await createTestEnvironment();
    await startBusyLane(testEnv, "first");
    await startBusyLane(testEnv, "second");
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, "❯ first");
    terminal.type("js");
    await waitForScreen(terminal, "Stop second? Its work stays.");
    terminal.press("n");
    await expect.poll(() => terminal.readScreen()).not.toContain("Stop second?");
    expect((await testEnv.show("second")).state).toBe("running");

    terminal.type("sy");
    await waitForScreen(terminal, /❯ second +stopped.*first +running.*second is stopped/s);
    terminal.press("r");
    await waitForScreen(terminal, /first +running.*❯ second +running.*Resumed second/s);
  });

  test("answers a question, and then merges the lane after a confirmation", async () => {
    await using testEnv = await createTestEnvironment();
    const question = { answer: "Tabs or spaces?\nSTATUS: BLOCKED need a decision" };
    testEnv.setAgentScript([[question], [createWriteStep(), DONE_STEP]]);
    await testEnv.runLane("asks");
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, /❯ asks +question/);
    terminal.type("aquiet spacez");
    terminal.press("BSpace");
    await waitForScreen(terminal, /Tabs or spaces\?\nSTATUS.*\nReply to asks: quiet space█/);
    terminal.press("Escape");
    await waitForScreen(terminal, "q quit");
    terminal.type("as");
    terminal.press("Enter");
    await waitForScreen(terminal, /❯ asks +done/);
    expect(testEnv.getAgentCalls("asks")[1].prompt).toContain("\nquiet spaces\n");

    terminal.press("m");
    await waitForScreen(terminal, "Merge asks into main?");
    terminal.press("y");
    await waitForScreen(terminal, /❯ asks +merged.*Merged asks into main/s);
    expect(testEnv.read("a.txt")).toBe("a.txt\n");
  });

  test("quits on Ctrl-C while following a log, and leaves the lane running", async () => {
    await using testEnv = await createTestEnvironment();
    await startBusyLane(testEnv, "busy");
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, "❯ busy");
    terminal.press("Enter");
    await waitForScreen(terminal, "log, following");
    terminal.press("C-c");
    await waitForScreen(terminal, /^before\nexit 0\n/);
    expect((await testEnv.show("busy")).state).toBe("running");
  });

  test("does not interpret pasted text as key presses", async () => {
    await using testEnv = await createTestEnvironment();
    await startBusyLane(testEnv, "busy");
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, "❯ busy");
    terminal.tmux("set-buffer", "syq");
    terminal.tmux("paste-buffer", "-p");
    terminal.press("r");
    await waitForScreen(terminal, "busy is running\nPress a to send it a follow-up.");
  });

  test("shows the cause and the fix of a rejected action", async () => {
    await using testEnv = await createTestEnvironment();
    await startBusyLane(testEnv, "orphan");
    await testEnv.squads(["stop", "orphan"]);
    using terminal = openWatch(testEnv, { args: ["--all"] });
    await waitForScreen(terminal, "❯ orphan");
    rmSync(join(testEnv.repo, ".git"), { recursive: true });
    for (const key of ["r", "d"]) {
      terminal.press(key);
      await waitForScreen(terminal, /❯ orphan.*is\sgone\.\nIf you moved the repository.*squads\srestore\sorphan/s);
      terminal.press("Down");
      await expect.poll(() => terminal.readScreen()).not.toContain("is gone");
    }
  });

  test("opens a very large log at its end, scrolls it, and follows it through a resume", async () => {
    await using testEnv = await createTestEnvironment();
    await startBusyLane(testEnv, "chatty");
    const [{ log }] = await testEnv.runJson("stop", "chatty");
    appendFileSync(log, `${"filler\n".repeat(10_000_000)}the last line\n`);
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, "❯ chatty");
    terminal.press("l");
    await waitForScreen(terminal, /log, following.*the last line/s);
    terminal.press("g");
    await waitForScreen(terminal, /log, 1-21 of.*for the earlier lines, run: squads logs chatty/s);
    testEnv.setAgentScript([[{ say: "back at work" }, HANG_STEP]]);
    terminal.type("Gr");
    await waitForScreen(terminal, /the last line.*back at work/s);
    terminal.press("Escape");
    await waitForScreen(terminal, /❯ chatty +running/);
  });

  test("scrolls the diff, and wraps long lines", async () => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[{ sh: `seq 100 > a.txt; echo ${"x".repeat(100)}-end >> a.txt` }, DONE_STEP]]);
    await testEnv.runLane("numbers");
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, "❯ numbers");
    terminal.press("d");
    await waitForScreen(terminal, /diff, 1-21 of 107\n─+\ndiff --git a\/a.txt/);
    terminal.press("NPage", "Down");
    await waitForScreen(terminal, /diff, 23-43 of 107\n─+\n\+17\n/);
    terminal.press("End");
    await waitForScreen(terminal, /\+100\n\+x+\nx+-end\n/);
  });

  test("never passes an agent's escape sequences to the terminal", async () => {
    await using testEnv = await createTestEnvironment();
    const escapeSequences = "\x1b]0;owned\x07\x1b[2J\x1b[45mloud";
    testEnv.setAgentScript([
      [{ sh: `echo '${escapeSequences}' > a.txt` }, { answer: `STATUS: BLOCKED ${escapeSequences}` }],
    ]);
    await testEnv.runLane("rude");
    using terminal = openWatch(testEnv);
    const expectedTextByKey = {
      Down: /question.*\n +loud/,
      l: /log, following.*loud/s,
      d: "+<1b>]0;owned<07><1b>[2J<1b>[45mloud",
    };
    await waitForScreen(terminal, "❯ rude");
    for (const [key, text] of Object.entries(expectedTextByKey)) {
      terminal.press(key);
      await waitForScreen(terminal, text);
      expect(terminal.readScreen("-e")).not.toContain("\x1b[45m");
    }
    expect(terminal.tmux("display", "-p", "#{pane_title}")).not.toContain("owned");
  });

  test("uses color unless NO_COLOR is set", async () => {
    await using testEnv = await createTestEnvironment();
    await startBusyLane(testEnv, "busy");
    using colored = openWatch(testEnv);
    using plain = openWatch(testEnv, { env: { NO_COLOR: "1" } });
    for (const terminal of [colored, plain]) await waitForScreen(terminal, "❯ busy");
    expect(colored.readScreen("-e")).toContain("\x1b[36mrunning");
    expect(plain.readScreen("-e")).not.toContain("\x1b");
  });

  test("scrolls to the selected lane in a list of thousands", async () => {
    await using testEnv = await createTestEnvironment();
    testEnv.setAgentScript([[DONE_STEP]]);
    await testEnv.runLane("original");
    const getJournalPath = (name) => join(testEnv.stateDirectory, "lanes", name, "journal.jsonl");
    const events = readFileSync(getJournalPath("original"), "utf8");
    for (let index = 1; index < 3000; index++)
      testEnv.write(getJournalPath(`copy-${index}`), events.replaceAll("original", `copy-${index}`));
    await startBusyLane(testEnv, "live");
    using terminal = openWatch(testEnv);
    await waitForScreen(terminal, /3001 lanes: 3000 empty, 1 running.* 1 of 3001/s);
    terminal.press("G");
    await waitForScreen(terminal, /❯ live.* 3001 of 3001/s);
    terminal.type("kkk");
    await waitForScreen(terminal, /❯ .* live.* 2998 of 3001/s);
  });
});

function openWatch(testEnv, { args = [], ...options } = {}) {
  const script = 'echo before; "$@"; echo "exit $?"; exec cat';
  return openTerminal(testEnv, ["/bin/sh", "-c", script, "sh", process.execPath, CLI_PATH, "watch", ...args], options);
}

function waitForScreen(terminal, text) {
  return expect.poll(() => terminal.readScreen()).toMatch(text);
}

/** Starts a lane whose agent writes a file and then hangs. */
async function startBusyLane(testEnv, name) {
  testEnv.setAgentScript([[createWriteStep(), HANG_STEP]]);
  await testEnv.startLane(name);
  await expect.poll(() => testEnv.readLog(name)).toContain("a.txt");
}
