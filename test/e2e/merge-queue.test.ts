import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { runFinishedLane } from "../support/lanes.ts";
import { createTestEnvironment, DONE_STEP, loadLibrary } from "../support/test-environment.ts";

/** Passes for each lane alone, and fails once `left` and `right` are both present. */
const CHECK = "! { test -e left && test -e right && echo 'left and right are incompatible'; }";

/** Runs finished lanes in the order given, from `{ name: script }`. */
async function runLanes(testEnv, scripts, ...flags) {
  for (const [name, script] of Object.entries(scripts)) {
    testEnv.setAgentScript([[{ sh: script }, DONE_STEP]], name);
    await testEnv.runJson("run", "-b", "--name", name, "--task", "Do the work", ...flags);
  }
  await testEnv.squads(["wait", ...Object.keys(scripts)]);
}

const getReasons = (results) => Object.fromEntries(results.map(({ name, reason }) => [name, reason]));
const countChecks = (stderr) => stderr.match(/squads: verifying/g)?.length ?? 0;
const listTargetHistory = (testEnv) => testEnv.git("reflog", "--format=%H", "main").split("\n");

describe.concurrent("the merge queue", () => {
  test("merges compatible lanes with one run of the check, after setup, in the sandbox", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { ".gitignore": "installed\n" } });
    const check = `test -e installed && ! touch '${testEnv.repo}/escaped'`;
    await runLanes(
      testEnv,
      { a: "touch a", b: "touch b", c: "touch c" },
      "--setup",
      "touch installed",
      "--verify",
      check,
      "--batch",
      "night",
    );
    await runLanes(testEnv, { other: "touch other" });
    const { code, json, stderr } = await testEnv.squads(["merge", "--batch", "night", "--json"]);
    expect([code, getReasons(json), countChecks(stderr)]).toEqual([0, { a: null, b: null, c: null }, 1]);
    expect([testEnv.sh("ls"), listTargetHistory(testEnv).length]).toEqual(["a\nb\nc", 2]);
    expect(await testEnv.runJson("merge", "--all")).toMatchObject([{ name: "other", merged: true }]);
    expect(await testEnv.runJson("merge", "--all")).toEqual([]);
  });

  test("leaves out a conflict and a failed check, and --fix sends both to their sessions", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const scripts = {
      left: "touch left",
      one: "echo 1 > shared",
      right: "touch right",
      two: "echo 2 > shared",
      last: "touch last",
    };
    await runLanes(testEnv, scripts, "--verify", CHECK);
    const { code, stdout } = await testEnv.squads(["merge", "--all"]);
    expect(code).toBe(1);
    expect(stdout).toMatch(
      /\| left and right are incompatible\n.*merged left.*merged one.*merged last.*left out right: makes .*left out two: conflicts with main in shared.*merged 3 of 5 lanes/s,
    );
    expect(testEnv.sh("ls")).toBe("README.md\nlast\nleft\nshared");

    testEnv.setAgentScript([[{ sh: "git merge -q --no-edit main; git mv right compatible" }, DONE_STEP]], "right");
    testEnv.setAgentScript(
      [[{ sh: "git merge -q main || :; echo 12 > shared; git commit -qam Resolve" }, DONE_STEP]],
      "two",
    );
    expect(getReasons(await testEnv.runJson("merge", "--all", "--fix"))).toEqual({ right: null, two: null });
    expect(testEnv.getAgentCalls("right")[1]).toMatchObject({
      args: expect.arrayContaining(["--resume"]),
      prompt: expect.stringContaining("left and right are incompatible"),
    });
    expect(testEnv.sh("ls; cat shared")).toBe("README.md\ncompatible\nlast\nleft\nshared\n12");
  });

  test("uses the agent's commit message for a squash, and verifies what a hook changed", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const answer = "```commit\nfeat: add a\n\nDetails.\n```\nSTATUS: DONE";
    testEnv.setAgentScript([[{ sh: "echo 1 > a; git add a; git commit -qm One; echo 2 > a" }, { answer }]]);
    await testEnv.runLane("it", "--verify", 'cat a >> "$FAKE/verified"');
    testEnv.write(".git/hooks/pre-commit", "#!/bin/sh\necho formatted > a; git add a\n", 0o755);
    expect(await testEnv.runJson("merge", "it", "--squash")).toMatchObject({ merged: true });
    expect(testEnv.sh('git log -1 --format=%B; cat a; tail -1 "$FAKE/verified"')).toBe(
      "feat: add a\n\nDetails.\n\nformatted\nformatted",
    );
  });

  test("keeps applying another lane's check to the lane that broke it", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runLanes(testEnv, { left: "touch left" }, "--verify", CHECK);
    await runLanes(testEnv, { right: "touch right" });
    expect(getReasons(await testEnv.runJson("merge", "--all"))).toEqual({ left: null, right: "verify" });
    testEnv.setAgentScript([[{ sh: "mv right compatible" }, DONE_STEP]], "right");
    expect(await testEnv.runJson("merge", "right")).toMatchObject({ merged: false, reason: "verify" });
    expect(await testEnv.runJson("merge", "right", "--fix")).toMatchObject({ merged: true });
    expect(testEnv.sh("ls")).toBe("README.md\ncompatible\nleft");
  });

  test("merges the other lanes when the target of one was deleted", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.git("branch", "feature");
    await runLanes(testEnv, { orphan: "touch orphan" }, "--target", "feature");
    await runLanes(testEnv, { other: "touch other" });
    testEnv.git("branch", "-d", "feature");
    expect(await testEnv.runJson("merge", "--all")).toMatchObject([
      { name: "orphan", reason: "refused", code: "revision-not-found" },
      { name: "other", merged: true },
    ]);
  });

  test("stops fixing after --retries", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runFinishedLane(testEnv, "it", "echo lane > README.md", "--retries", "1");
    testEnv.sh("echo main > README.md; git commit -qam Main");
    expect(await testEnv.runJson("merge", "it", "--fix")).toMatchObject({
      merged: false,
      reason: "conflict",
      conflicts: ["README.md"],
    });
    expect(testEnv.getAgentCalls("it")).toHaveLength(2);
  });

  test("blames no lane when the target fails its own check, and --no-verify skips it", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runLanes(testEnv, { a: "touch a", b: "touch b" }, "--verify", CHECK);
    testEnv.sh("touch left right; git add -A; git commit -qm Broken");
    expect(getReasons(await testEnv.runJson("merge", "a", "b", "--fix"))).toEqual({ a: "target", b: "target" });
    expect([testEnv.git("log", "-1", "--format=%s"), testEnv.getAgentCalls("a").length]).toEqual(["Broken", 1]);
    expect(getReasons(await testEnv.runJson("merge", "a", "b", "--no-verify"))).toEqual({ a: null, b: null });
  });

  test("verifies again when the target moves during the check, and serializes concurrent merges", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment();
    const gatedCheck = `if [ -e "$FAKE/armed" ]; then touch "$FAKE/started"; until [ -e "$FAKE/go" ]; do sleep 0.05; done; fi; ${CHECK}`;
    await runLanes(testEnv, { right: "touch right", other: "touch other" }, "--verify", gatedCheck);
    testEnv.release("armed");
    const first = testEnv.launch(["merge", "right", "--json"]);
    await expect.poll(() => existsSync(join(testEnv.env.FAKE, "started"))).toBe(true);
    const second = testEnv.launch(["merge", "other", "right", "--json"]);
    await expect.poll(() => second.output.stderr).toContain("waiting for another merge");
    testEnv.sh("touch left; git add -A; git commit -qm Left");
    testEnv.release("go");
    expect((await first.result).json).toMatchObject({ merged: false, reason: "verify" });
    expect(getReasons((await second.result).json)).toEqual({ other: null, right: "verify" });
    expect(testEnv.sh("ls")).toBe("README.md\nleft\nother");
  });

  test("refuses a lane that changed after its review, and merges the others", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runLanes(testEnv, { a: "touch a", b: "touch b" });
    const { diff, mergeLanes } = loadLibrary();
    const options = { cwd: testEnv.repo, env: testEnv.env };
    const expectedTips = { a: (await diff("a", options)).tip, b: testEnv.git("rev-parse", "main") };
    expect(await mergeLanes(["a", "b"], { ...options, expectedTips })).toMatchObject([
      { merged: true },
      { merged: false, code: "lane-changed" },
    ]);
  });

  test("runs no more checks at once than maxParallelVerify", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { ".agents/squads.yaml": "maxParallelVerify: 1\n" } });
    const check = 'mkdir "$FAKE/running" || touch "$FAKE/overlapped"; sleep 1; rmdir "$FAKE/running"';
    await runLanes(testEnv, { a: "touch a", b: "touch b", c: "touch c" }, "--verify", check);
    expect((await testEnv.runJson("ls")).map(({ state }) => state)).toEqual(["done", "done", "done"]);
    expect(existsSync(join(testEnv.env.FAKE, "overlapped"))).toBe(false);
  });
});

describe.concurrent("a lane that started after another", () => {
  async function createFamily() {
    const testEnv = await createTestEnvironment();
    await runFinishedLane(testEnv, "parent", "seq 9 > shared; echo 1 > parent.txt");
    await runFinishedLane(testEnv, "child", "echo child >> shared", "--after", "parent");
    return testEnv;
  }
  const MERGED_CONTENT = "1\n2\n3\n4\n5\n6\n7\n8\n9\nchild\n";

  test("shows only its own change, needs its parent, and is merged after it", async ({ expect }) => {
    await using testEnv = await createFamily();
    expect(await testEnv.show("child")).toMatchObject({
      changes: { files: 1, added: 1 },
      conflicts: { paths: [], lanes: [] },
    });
    expect(await testEnv.runJson("merge", "child")).toMatchObject({
      reason: "dependency",
      fix: "Merge both: squads merge parent child",
    });
    expect(getReasons(await testEnv.runJson("merge", "child", "parent"))).toEqual({ child: null, parent: null });
    expect(testEnv.read("shared")).toBe(MERGED_CONTENT);
  });

  test("waits for a parent that is left out of the same merge", async ({ expect }) => {
    await using testEnv = await createFamily();
    testEnv.sh("echo other > parent.txt; git add -A; git commit -qm Other");
    expect(await testEnv.runJson("merge", "--all")).toMatchObject([
      { reason: "conflict" },
      { reason: "dependency", fix: "Once parent is merged, run: squads merge child" },
    ]);
  });

  test("merges after its parent was squashed by hand and purged", async ({ expect }) => {
    await using testEnv = await createFamily();
    testEnv.sh("git merge -q --squash squads/parent; git commit -qm Squash");
    expect((await testEnv.squads(["rm", "--purge", "parent"])).code).toBe(0);
    expect(await testEnv.runJson("merge", "child")).toMatchObject({ merged: true });
    expect([testEnv.read("shared"), testEnv.git("rev-list", "--count", "main")]).toEqual([MERGED_CONTENT, "3"]);
  });

  test("does not restore what its parent's follow-up removed", async ({ expect }) => {
    await using testEnv = await createFamily();
    testEnv.setAgentScript([[{ sh: "git rm -q parent.txt; git commit -q --amend -m Parent" }, DONE_STEP]], "parent");
    await testEnv.squads(["resume", "parent", "--task", "Drop the file"]);
    expect(getReasons(await testEnv.runJson("merge", "--all", "--squash"))).toEqual({ parent: null, child: null });
    expect([testEnv.sh("ls"), testEnv.read("shared")]).toEqual(["README.md\nshared", MERGED_CONTENT]);
  });
});

describe.concurrent("run --merge", () => {
  test("is done only once merged, fixes a conflict, and runs git hooks in the sandbox", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const resolve = "git merge -q main || :; echo both > README.md; git commit -qam Resolve";
    testEnv.setAgentScript([
      [{ sh: "echo lane > README.md" }, { until: "moved" }, DONE_STEP],
      [{ sh: resolve }, { until: "moved-again" }, DONE_STEP],
    ]);
    await testEnv.runJson("run", "-b", "--name", "it", "--task", "Do the work", "--merge");
    testEnv.sh("echo main > README.md; git commit -qam Main");
    testEnv.release("moved");
    await expect.poll(() => testEnv.readLog("it")).toContain("Resolve");
    testEnv.sh("git commit -q --allow-empty -m Again");
    for (const hook of ["pre-merge-commit", "post-merge"]) {
      testEnv.write(
        `.git/hooks/${hook}`,
        `#!/bin/sh\ntouch '${testEnv.repo}/escaped'; echo ${hook} >> "$FAKE/hooks"\n`,
        0o755,
      );
    }
    await expect.poll(() => testEnv.git("show", "squads/it:README.md")).toBe("both");
    testEnv.release("moved-again");
    expect(await testEnv.runJson("wait", "it")).toMatchObject([{ state: "done", merged: true, worktree: null }]);
    expect(testEnv.getAgentCalls("it")[1].prompt).toContain("git merge main");
    expect(testEnv.sh('ls; cat README.md "$FAKE/hooks"')).toBe("README.md\nboth\npre-merge-commit");
  });

  test("does not fast-forward to a result that the commit hooks rejected", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.write(".git/hooks/pre-commit", "#!/bin/sh\necho lint error; exit 1\n", 0o755);
    const lane = await runFinishedLane(testEnv, "it", "touch a", "--merge", "--retries", "0");
    expect(lane).toMatchObject({ state: "failed", reason: "verify", message: expect.stringContaining("lint error") });
    expect(listTargetHistory(testEnv)).toHaveLength(1);
  });

  test("fails, and can be merged later, if the user's edit is in the way", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.write("README.md", "mine\n");
    const lane = await runFinishedLane(testEnv, "it", "echo lane > README.md", "--merge");
    expect(lane).toMatchObject({
      state: "failed",
      reason: "conflict",
      merged: false,
      message: expect.stringContaining("would overwrite README.md"),
    });
    expect(testEnv.read("README.md")).toBe("mine\n");
    testEnv.git("checkout", "README.md");
    expect(await testEnv.runJson("merge", "--all")).toMatchObject([{ merged: true }]);
    expect(await testEnv.show("it")).toMatchObject({ state: "done", reason: null, merged: true });
    expect(await testEnv.runJson("clean")).toMatchObject([{ name: "it", action: "removed" }]);
  });
});
