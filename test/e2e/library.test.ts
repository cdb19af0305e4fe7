import { execFile } from "node:child_process";
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  createTestEnvironment,
  createWriteStep,
  DIST_DIRECTORY,
  DONE_STEP,
  HANG_STEP,
  loadLibrary,
} from "../support/test-environment.ts";

const library = loadLibrary();
const { follow, list, resume, SquadsError, start, stop, wait } = library;
const PROJECT_DIRECTORY = join(import.meta.dirname, "../..");

test("returns a live lane from start, and the same data as --json from wait and list", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[createWriteStep(), { until: "go" }, DONE_STEP]]);
  const startResult = await start({ ...getCallOptions(testEnv), task: "Fix the login redirect" });
  expect(startResult).toMatchObject({ name: "fix-login-redirect", state: "running", endedAt: null });
  testEnv.release("go");
  const lanes = await wait(["fix-login"], getCallOptions(testEnv));
  expect(lanes).toMatchObject([{ state: "done", changes: { files: 1, added: 1, removed: 0 } }]);
  expect(await list(getCallOptions(testEnv))).toEqual(lanes);
  expect(await testEnv.runJson("ls")).toEqual(lanes);
});

test("yields the whole log from follow, and then the ended lane", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
  const { name } = await start({ ...getCallOptions(testEnv), task: "Write a file" });
  const updates = await Array.fromAsync(follow(name, getCallOptions(testEnv)));
  expect(updates.flatMap(({ type, line }) => (type === "log" ? `${line}\n` : [])).join("")).toBe(testEnv.readLog(name));
  expect(updates.at(-1)).toMatchObject({ type: "lane", lane: { name, state: "done" } });
});

test("rejects follow and wait on abort, and returns from wait on timeout, without stopping the lane", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[{ say: "at work" }, HANG_STEP]]);
  const { name } = await start({ ...getCallOptions(testEnv), task: "Work for ever" });
  const controller = new AbortController();
  const options = { ...getCallOptions(testEnv), signal: controller.signal };
  const reason = new Error("seen enough");
  const followUntilAborted = async () => {
    for await (const { line } of follow(name, options)) if (line?.includes("at work")) controller.abort(reason);
  };
  const rejected = { status: "rejected", reason };
  expect(await Promise.allSettled([followUntilAborted(), wait([name], options)])).toEqual([rejected, rejected]);
  expect(await wait([name], { ...getCallOptions(testEnv), timeout: "200ms" })).toMatchObject([{ state: "running" }]);
});

test("keeps the work on stop, and sends a follow-up to the same session on resume", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([
    [createWriteStep("a.txt"), { say: "halfway" }, HANG_STEP],
    [createWriteStep("b.txt"), DONE_STEP],
  ]);
  const { name } = await start({ ...getCallOptions(testEnv), task: "Write two files" });
  await expect.poll(() => testEnv.readLog(name)).toContain("halfway");
  const [stopped] = await stop([name], getCallOptions(testEnv));
  expect(stopped).toMatchObject({ state: "stopped", pids: { supervisor: null, agent: null } });
  expect(testEnv.read(join(stopped.worktree, "a.txt"))).toBe("a.txt\n");

  const { logOffset } = await resume(name, { ...getCallOptions(testEnv), task: "Now the second" });
  const updates = await Array.fromAsync(follow(name, { ...getCallOptions(testEnv), from: logOffset }));
  expect(JSON.stringify(updates)).not.toContain("halfway");
  expect(updates.at(-1).lane).toMatchObject({ state: "done", attempts: 2, sessionId: stopped.sessionId });
  expect(testEnv.getAgentCalls(name)[1].prompt).toContain("Now the second");
  expect(testEnv.listBranchFiles(name)).toEqual(["README.md", "a.txt", "b.txt"]);
});

test("rejects an invalid call with a SquadsError that has a fix, and creates no lane", async () => {
  await using testEnv = await createTestEnvironment();
  const calls = [
    ["No task was given", () => start(getCallOptions(testEnv))],
    ["invalid value", () => start({ ...getCallOptions(testEnv), task: "Work", timeout: "soon" })],
    ["not in a git repository", () => start({ ...getCallOptions(testEnv), task: "Work", cwd: testEnv.home })],
    ['No lane named "nobody"', () => wait(["nobody"], getCallOptions(testEnv))],
    ['No lane named "nobody"', () => follow("nobody", getCallOptions(testEnv)).next()],
  ];
  for (const [expectedMessage, call] of calls) {
    const error = await call().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(SquadsError);
    expect(error).toMatchObject({
      message: expect.stringContaining(expectedMessage),
      fix: expect.stringMatching(/\w/),
    });
  }
  expect(await list(getCallOptions(testEnv))).toEqual([]);
});

test("gives each of many concurrent starts from one process its own name and result", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.writeUserSettings("maxParallel: 3\n");
  testEnv.setAgentScript([[{ sh: 'echo mine > "$SQUADS_LANE.txt"' }, DONE_STEP]]);
  const startResult = await Promise.all(
    Array.from({ length: 12 }, () => start({ ...getCallOptions(testEnv), task: "Same task" })),
  );
  const names = startResult.map(({ name }) => name);
  expect(new Set(names).size).toBe(12);
  expect((await wait(names, getCallOptions(testEnv))).map(({ state }) => state)).toEqual(Array(12).fill("done"));
  for (const name of names) expect(testEnv.listBranchFiles(name)).toEqual(["README.md", `${name}.txt`]);
});

test("lets the calling process exit while its lane keeps running", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[HANG_STEP]]);
  testEnv.write(
    join(testEnv.root, "caller.mjs"),
    `import { follow, resume, start, stop, wait } from "squads-lanes";
     const { name } = await start({ task: "Outlive me" });
     await start({ task: "Refuse me", name }).catch((error) => console.log(error.name));
     await stop([name]);
     await resume(name);
     for await (const _ of follow(name)) break;
     await wait([name], { timeout: "1h", signal: AbortSignal.timeout(100) }).catch((error) => console.log(error.name));`,
  );
  installPackage(testEnv);
  expect(await runNode(testEnv, join(testEnv.root, "caller.mjs"))).toEqual({
    code: 0,
    stdout: "SquadsError\nTimeoutError\n",
    stderr: "",
  });
  expect((await testEnv.show("outlive-me")).state).toBe("running");
});

test("runs the fan-out example from an installed package, and reports each lane", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
  testEnv.setAgentScript([[{ answer: "STATUS: BLOCKED no key" }]], "rotate-key");
  const { code, stdout } = await runNode(
    testEnv,
    join(installPackage(testEnv), "examples/fan-out.js"),
    "Add CSV export",
    "Rotate the key",
  );
  expect(stdout.trim().split("\n").sort()).toEqual([
    "add-csv-export is done: squads merge add-csv-export",
    "rotate-key ended as failed (blocked): squads show rotate-key",
  ]);
  expect(code).toBe(1);
});

test("documents every export and every lane field in docs/library.md", async () => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[DONE_STEP]]);
  await testEnv.runLane("any");
  const page = readFileSync(join(PROJECT_DIRECTORY, "docs/library.md"), "utf8");
  const names = [...Object.keys(library), ...Object.keys(await testEnv.show("any"))];
  expect(names.filter((name) => !new RegExp(`\`${name}[\`(]`).test(page))).toEqual([]);
});

function getCallOptions(testEnv) {
  return { cwd: testEnv.repo, env: testEnv.env };
}

/** Creates the package's directory as npm would install it, and returns its path. */
function installPackage(testEnv) {
  const directory = join(testEnv.root, "node_modules/squads-lanes");
  for (const path of ["examples", "package.json"])
    cpSync(join(PROJECT_DIRECTORY, path), join(directory, path), { recursive: true });
  symlinkSync(DIST_DIRECTORY, join(directory, "dist"));
  return directory;
}

function runNode(testEnv, ...args) {
  return new Promise((resolve) => {
    execFile(process.execPath, args, { ...getCallOptions(testEnv), timeout: 90_000 }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
  });
}
