import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, test } from "vitest";
import { createCluster } from "../support/cluster.ts";
import { startGitHttpServer } from "../support/git-http-server.ts";
import { findLastEvent } from "../support/lanes.ts";
import { connectMcpClient } from "../support/mcp.ts";
import { DATABASE_PASSWORD, findFreePort, startPostgres } from "../support/postgres.ts";
import {
  createTestEnvironment,
  createWriteStep,
  DIST_DIRECTORY,
  DONE_STEP,
  HANG_STEP,
} from "../support/test-environment.ts";
import { setUpBrowser, startUi } from "../support/ui.ts";

const readDiff = async (testEnv, name) => `${(await testEnv.callLibrary("diff", name)).patch}`;
const openPage = setUpBrowser();
let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres[Symbol.asyncDispose]());

test("runs a lane on a worker, and reviews, steers, merges and purges it from the submitter", async ({ expect }) => {
  await using testEnv = await createTestEnvironment({
    files: { ".gitignore": ".env\n*.bin\n", ".worktreeinclude": ".env\n" },
  });
  await using cluster = await createCluster(testEnv, postgres);
  testEnv.write(".env", "TOKEN=abc\n");
  testEnv.env.SUBMITTER_SECRET = "submitter-secret";
  testEnv.setAgentScript([
    [{ sh: "cat .env > seen.txt; git add seen.txt; git commit -qm Seen; echo draft > draft.txt" }, HANG_STEP],
    [{ sh: "head -c 2000000 /dev/zero > data.bin; ! ls $SQUADS_HOME/worker/projects" }, DONE_STEP],
  ]);
  const submission = await cluster.submit("login", "--access", "full");
  expect(submission.json).toMatchObject({ state: "queued", worker: null, worktree: null, remote: { error: null } });
  expect(submission.stderr).toMatch(/uploading ignored files to the store: \.env\n.*no running worker has claude/);

  const worker = await cluster.startWorker("a", [], { env: { SUBMITTER_SECRET: undefined } });
  const follower = testEnv.launch(["logs", "-f", "login"]);
  await expect.poll(() => readDiff(testEnv, "login"), { interval: 500 }).toMatch(/\+draft.*\+TOKEN=abc/s);
  expect((await testEnv.squads(["diff", "login"])).stdout).toContain("+draft");
  expect((await testEnv.squads(["ls"])).stdout).toMatch(/login +running +claude +a /);
  expect(await testEnv.runJson("doctor")).toContainEqual(
    expect.objectContaining({ name: "workers", detail: "a (claude; 8 lanes at once; access workspace)" }),
  );
  expect(execFileSync("ps", ["axww"], { encoding: "utf8" })).not.toContain(DATABASE_PASSWORD);

  await testEnv.runJson("resume", "login", "-b", "--now", "--task", "Finish now");
  expect((await follower.result).stdout).toMatch(/does not allow --access full.*follow-up: Finish now.*login done/s);
  const [first, second] = testEnv.getAgentCalls("login");
  expect(second.prompt).toContain("Finish now");
  expect(JSON.stringify(first.env)).not.toMatch(new RegExp(`submitter-secret|${DATABASE_PASSWORD}|store\\.git`));
  expect(await testEnv.show("login")).toMatchObject({
    state: "done",
    worker: "a",
    pendingFollowUps: [],
    changes: { files: 2 },
  });
  expect(testEnv.git("log", "--format=%ae", "main..squads/login")).toBe("test@localhost\ntest@localhost");
  await expect.poll(() => readdirSync(join(worker.stateDirectory, "worker/lanes"))).toEqual([]);
  const storedObjects = `git --git-dir=${cluster.store} cat-file --batch-all-objects --batch`;
  expect(testEnv.sh(`${storedObjects} | grep -ac -e submitter-secret -e ${DATABASE_PASSWORD} || true`)).toBe("0");

  const worktree = (await testEnv.squads(["open", "login"])).stdout.trim();
  expect(testEnv.sh("cat .env draft.txt; wc -c < data.bin", worktree)).toMatch(/^TOKEN=abc\ndraft\n *2000000$/);
  expect(await testEnv.runJson("merge", "login")).toMatchObject({ merged: true });
  expect(testEnv.read("draft.txt")).toBe("draft\n");

  cluster.setStoreAvailable(false);
  expect(await testEnv.squads(["rm", "--purge", "login"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/Cannot use the store/),
  });
  cluster.setStoreAvailable(true);
  expect((await testEnv.squads(["rm", "--purge", "login"])).code).toBe(0);
  expect(testEnv.git("ls-remote", cluster.store, "refs/lanes/*")).toBe("");
  expect([await worker.stopWorker(), worker.log]).toEqual([0, expect.not.stringContaining(DATABASE_PASSWORD)]);
});

test("starts a remote lane through MCP, reviews and steers it on the page, and opens its pull request", async ({
  expect,
}) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  testEnv.sh("git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -q origin main");
  testEnv.stubCommand("gh", "cat > /dev/null; echo https://forge.test/pull/1");
  testEnv.setAgentScript([
    [{ say: "Writing the draft" }, { sh: "echo first-draft > a.txt" }, HANG_STEP],
    [{ sh: "echo second-draft > a.txt" }, DONE_STEP],
  ]);
  await cluster.startWorker("worker-a");
  await using mcp = await connectMcpClient(testEnv);
  expect(await mcp.callTool("start_lane", { task: "Write", name: "draft", remote: true })).toMatchObject({
    state: "queued",
  });

  await using ui = await startUi(testEnv);
  await using page = await openPage(ui, "/lanes/draft/transcript");
  await page.waitForText("Writing the draft");
  await expect
    .poll(async () => (await mcp.callTool("get_lane_diff", { lane: "draft" })).text, { interval: 500 })
    .toContain("+first-draft");
  await page.getByRole("textbox").last().fill("Revise it");
  await page.clickButton("Interrupt and send");
  expect(await mcp.callTool("wait_for_lanes")).toMatchObject({ timedOut: false, lanes: [{ state: "done" }] });
  expect(testEnv.getAgentCalls("draft").at(-1)).toMatchObject({
    prompt: expect.stringContaining("Revise it"),
    env: { MACHINE: "worker-a" },
  });
  await page.getByRole("link", { name: /^Diff/ }).click();
  await page.waitForText("second-draft");

  expect(await testEnv.runJson("pr", "draft")).toMatchObject({ url: "https://forge.test/pull/1" });
  expect(testEnv.git("--git-dir=../origin.git", "for-each-ref", "--format=%(refname)")).toBe(
    "refs/heads/main\nrefs/heads/squads/draft",
  );
  expect(testEnv.git("--git-dir=../origin.git", "show", "squads/draft:a.txt")).toBe("second-draft");
});

test("moves a mirror's branch after an interrupted pull, but not away from the user's commit", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  const createCommitStep = (message) => ({ sh: `git commit -q --allow-empty -m ${message}` });
  testEnv.setAgentScript([
    [
      createCommitStep("One"),
      { until: "two" },
      createCommitStep("Two"),
      { until: "three" },
      createCommitStep("Three"),
      DONE_STEP,
    ],
  ]);
  const pullSubject = () => testEnv.show("lane").then(() => testEnv.git("log", "-1", "--format=%s", "squads/lane"));
  await cluster.startWorker("a");
  await cluster.submit("lane");
  await expect.poll(pullSubject, { interval: 500 }).toBe("One");
  const statePath = join(testEnv.stateDirectory, "lanes/lane/replica.git/state.json");
  const earlierState = testEnv.read(statePath);
  testEnv.release("two");
  await expect.poll(pullSubject, { interval: 500 }).toBe("Two");
  // A pull saves its state last.
  testEnv.write(statePath, earlierState);

  const laneTip = testEnv.git("rev-parse", "squads/lane");
  testEnv.sh("git branch -f squads/lane $(git commit-tree -p squads/lane -m Mine 'squads/lane^{tree}')");
  testEnv.release("three");
  await expect
    .poll(() => testEnv.git("--git-dir", cluster.store, "log", "--all", "--format=%s"), { interval: 500 })
    .toMatch(/^Three$/m);
  expect((await testEnv.show("lane")).remote.error).toContain("was changed here");
  expect(await pullSubject()).toBe("Mine");
  testEnv.git("branch", "-f", "squads/lane", laneTip);
  expect(await pullSubject()).toBe("Three");
});

test("uses a store over HTTP, whose password reaches no command line, log, file or lane", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  const commandLines = [];
  await using server = await startGitHttpServer(testEnv, "user:store/secret", () =>
    commandLines.push(execFileSync("ps", ["axww", "-o", "command="], { encoding: "utf8" })),
  );
  testEnv.env.SQUADS_STORE_URL = `http://user:store%2Fsecret@127.0.0.1:${server.address().port}/store.git`;
  testEnv.git("config", "--global", "credential.helper", "store");
  testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
  const worker = await cluster.startWorker("a");
  const { code, stdout, stderr } = await testEnv.squads(["run", "--remote", "--name", "lane", "--task", "Work"]);

  expect(code, `${stdout}${stderr}${worker.log}`).toBe(0);
  expect(testEnv.listBranchFiles("lane")).toContain("a.txt");
  expect(commandLines.join()).toContain(`http://127.0.0.1:${server.address().port}/store.git`);
  expect([stdout, stderr, worker.log, ...commandLines].join()).not.toMatch(/store(\/|%2F)secret/i);
  await worker.stopWorker();
  expect(testEnv.sh("grep -rlisE 'store(/|%2F)secret' . || true", testEnv.root)).toBe("");
});

test("moves a lane to a worker and back, and stops it with and without a worker", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  const createHangingSteps = (file) => [createWriteStep(file), HANG_STEP];
  testEnv.setAgentScript([
    createHangingSteps("local.txt"),
    createHangingSteps("remote.txt"),
    createHangingSteps("again.txt"),
    [DONE_STEP],
  ]);
  const waitForFile = (file) => expect.poll(() => readDiff(testEnv, "trip"), { interval: 500 }).toContain(file);
  await testEnv.startLane("trip");
  await waitForFile("local.txt");

  expect(await testEnv.runJson("resume", "trip", "-b", "--remote")).toMatchObject({ state: "queued", remote: {} });
  await testEnv.runJson("resume", "trip", "-b", "--task", "Sent while queued");
  expect(await testEnv.runJson("stop", "trip")).toMatchObject([{ state: "stopped", worker: null }]);
  await cluster.startWorker("a");
  // A remote lane stays remote.
  await testEnv.runJson("resume", "trip", "-b");
  await waitForFile("remote.txt");
  expect(await testEnv.runJson("stop", "trip")).toMatchObject([{ state: "stopped", worker: "a" }]);
  await testEnv.runJson("resume", "trip", "-b");
  await waitForFile("again.txt");

  expect(await testEnv.runJson("resume", "trip", "--local")).toMatchObject({
    state: "done",
    worker: null,
    remote: null,
  });
  expect(testEnv.listBranchFiles("trip")).toEqual(["README.md", "again.txt", "local.txt", "remote.txt"]);
  const calls = testEnv.getAgentCalls("trip");
  expect(calls.map(({ env }) => env.MACHINE)).toEqual([undefined, "a", "a", undefined]);
  expect(calls.map(({ prompt }) => prompt.includes("Sent while queued"))).toEqual([false, true, false, false]);
  expect(calls[1].prompt).toContain(`your worktree is ${calls[1].cwd}`);
  expect(new Set(calls.map(({ args }) => args.find((arg) => /^[\da-f-]{36}$/.test(arg)))).size).toBe(1);
});

test("runs a batch with dependencies, a start time and a budget across two workers", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  testEnv.setAgentScript([[{ sh: "ls > $SQUADS_LANE.txt" }, { ...DONE_STEP, fields: { total_cost_usd: 1 } }]]);
  testEnv.setAgentScript([[{ answer: "STATUS: BLOCKED stuck" }]], "blocked");
  const submitLane = (name, ...flags) => cluster.submit(name, "--batch", "night", "--access", "full", ...flags);
  await submitLane("left", "--batch-budget", "3");
  await submitLane("right");
  await submitLane("both", "--after", "left", "--after", "right");
  await submitLane("costly", "--after", "both");
  await submitLane("blocked");
  await submitLane("orphan", "--after", "blocked");
  await cluster.submit("later", "--at", "1h", "--access", "full");
  await cluster.submit("other", "--provider", "codex");
  await Promise.all(["a", "b"].map((name) => cluster.startWorker(name, ["--access", "full", "--max-parallel", "1"])));

  const lanes = await testEnv.runJson("wait", "--batch", "night");
  expect(Object.fromEntries(lanes.map(({ name, state, reason }) => [name, reason ?? state]))).toEqual({
    ...{ left: "done", right: "done", both: "done" },
    ...{ costly: "budget", blocked: "blocked", orphan: "dependency" },
  });
  expect(testEnv.git("show", "squads/both:both.txt")).toMatch(/left.txt\nright.txt/);
  expect((await testEnv.show("both")).files.map(({ path }) => path)).toEqual(["both.txt"]);
  expect([(await testEnv.show("later")).state, (await testEnv.show("other")).state]).toEqual(["queued", "queued"]);
  expect(await testEnv.runJson("resume", "later")).toMatchObject({ state: "done" });
  expect(await testEnv.runJson("merge", "--batch", "night")).toMatchObject([
    { merged: true },
    { merged: true },
    { merged: true },
  ]);
});

test("has a worker resolve a conflict for merge --fix, with the target as it is now", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  const resolveConflict =
    "git merge main || true; git show main:README.md > README.md; echo lane >> README.md; git commit -qam Merge";
  testEnv.setAgentScript([
    [{ sh: "echo lane > README.md" }, DONE_STEP],
    [{ sh: resolveConflict }, DONE_STEP],
  ]);
  await cluster.startWorker("a");
  await cluster.submit("fix", "--verify", "grep lane README.md");
  await testEnv.runJson("wait", "fix");
  testEnv.sh("echo main > README.md; git commit -qam Main");

  expect(await testEnv.runJson("merge", "fix", "--fix")).toMatchObject({ merged: true });
  expect(testEnv.read("README.md")).toBe("main\nlane\n");
  expect(testEnv.getAgentCalls("fix").map(({ env }) => env.MACHINE)).toEqual(["a", "a"]);
});

test("refuses what cannot work remotely, and leaves no lane behind", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  const getError = async (flags, env = {}) => {
    const { code, stdout, stderr } = await testEnv.squads(["run", "-b", "--json", "--task", "Work", ...flags], { env });
    expect([code, `${stdout}${stderr}`]).toEqual([
      2,
      expect.not.stringMatching(new RegExp(`${DATABASE_PASSWORD}|hunter2`)),
    ]);
    return `${stdout}${stderr}`;
  };
  const closedPort = await findFreePort();
  expect(await getError(["--remote", "--merge"])).toMatch(/cannot use --merge/);
  expect(await getError(["--remote", "--notify", "true"])).toMatch(/cannot use --notify/);
  expect(await getError(["--remote"], { SQUADS_STORE_URL: "" })).toMatch(/Remote lanes need storeUrl/);
  expect(await getError(["--remote"], { SQUADS_DATABASE_URL: "postgres://u:hunter2/@host" })).toMatch(/invalid URL/);
  expect(
    await getError(["--remote"], { SQUADS_DATABASE_URL: `postgres://u:hunter2@127.0.0.1:${closedPort}/db` }),
  ).toMatch(/database-unavailable/);
  expect(await getError(["--remote"], { SQUADS_STORE_URL: `http://u:hunter2@127.0.0.1:${closedPort}/s.git` })).toMatch(
    /store-unavailable/,
  );
  testEnv.git("remote", "add", "origin", cluster.store);
  expect(await getError(["--remote"])).toMatch(/one of its remotes/);
  testEnv.git("remote", "remove", "origin");
  expect(existsSync(join(testEnv.stateDirectory, "lanes"))).toBe(false);

  await testEnv.runLane("here", "-b", "--at", "1h");
  await cluster.submit("there");
  expect(await getError(["--remote", "--after", "here"])).toMatch(/a worker cannot wait for/);
  expect(await getError(["--after", "there"])).toMatch(/Add --remote/);
  testEnv.write(".agents/squads.yaml", "storeUrl: /tmp/elsewhere.git\n");
  expect(await getError([])).toMatch(/can't choose the machines/);
});

test("names and keeps what cannot move, and follows a repository that moved while the lane ran", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  const script = "git init -q nested; echo inner > nested/inner.txt; echo stashed > README.md; git stash -q";
  testEnv.setAgentScript([[{ sh: script }, { answer: "STATUS: BLOCKED stuck" }]]);
  await cluster.submit("nest");
  const movedRepository = `${testEnv.repo}-moved`;
  testEnv.sh(`mv repo ${movedRepository}; mkdir repo`, testEnv.root);
  await cluster.startWorker("a");

  const [lane] = (await testEnv.squads(["wait", "--json", "nest"], { cwd: movedRepository })).json;
  expect(lane).toMatchObject({ state: "failed", reason: "blocked", repo: movedRepository });
  const [, retainedPath] = /nested repository in nested, which stays on worker a in (.*)/.exec(lane.kept[0]);
  await expect.poll(() => existsSync(join(retainedPath, "worktrees/nest/nested/inner.txt"))).toBe(true);
  const worktree = (await testEnv.squads(["open", "nest"], { cwd: movedRepository })).stdout.trim();
  expect(testEnv.sh("cat nested/inner.txt; git show stash:README.md", worktree)).toBe("inner\nstashed");
});

test("runs a local lane without the code for workers", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
  const bundle = join(testEnv.root, "dist");
  cpSync(DIST_DIRECTORY, bundle, { recursive: true });
  testEnv.sh("grep -l -e pg-boss -e refs/lanes/ -e 'still owns the lane' *.js | xargs rm --", bundle);
  const commands = ["run --name here --task Work", "resume here", "ls", "merge here", "rm --purge here"];
  expect(testEnv.sh(commands.map((command) => `node ${bundle}/cli.js ${command}`).join("\n"))).toContain("here done");
});

test("keeps the files of a lane whose earlier job failed on the same worker", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  await using cluster = await createCluster(testEnv, postgres);
  testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
  const { stateDirectory } = await cluster.startWorker("a");
  await cluster.submit("again", "--at", "1h");
  const { id } = findLastEvent(testEnv, "again", "created").metadata;
  testEnv.write(join(stateDirectory, "worker/lanes", id, "job.json"), "{}");
  testEnv.write(join(stateDirectory, "worker/lanes", id, "worktrees/again/work.txt"), "unreplicated");
  expect((await testEnv.squads(["resume", "again"])).code).toBe(0);
  expect(testEnv.sh("cat worker/retained/*/worktrees/again/work.txt", stateDirectory)).toBe("unreplicated");
});
