import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { findExecutable } from "../../src/system/env.ts";
import { listSpares } from "../../src/worktree/spare.ts";
import { ADD_SUBMODULE_SCRIPT, findLastEvent, hasLfs, runFailedLane, runFinishedLane } from "../support/lanes.ts";
import { createTestEnvironment } from "../support/test-environment.ts";

describe.concurrent("a worktree", () => {
  test("has the checkout's submodules, and is removed if they are unchanged", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.sh(ADD_SUBMODULE_SCRIPT);
    const before = testEnv.snapshotCheckout();
    expect(await runFinishedLane(testEnv, "lane", "cp sub/s.txt x")).toMatchObject({
      state: "done",
      worktree: null,
      kept: [],
    });
    expect(testEnv.git("diff", "--name-only", "main", "squads/lane")).toBe("x");
    expect(testEnv.read(join((await testEnv.runJson("open", "lane")).worktree, "sub/s.txt"))).toBe("upstream\n");
    expect(testEnv.snapshotCheckout()).toBe(before);
  });

  test.runIf(hasLfs)("has the content of LFS files", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { ".gitattributes": "*.bin filter=lfs -text\n" } });
    testEnv.sh("git lfs install --local; echo content > a.bin; git add -A; git commit -qm Lfs");
    expect(await runFinishedLane(testEnv, "lane", "cp a.bin x")).toMatchObject({ state: "done", worktree: null });
    expect(testEnv.git("show", "squads/lane:x")).toBe("content");
  });

  test("starts no agent and leaves no branch if a required filter is missing", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({
      files: { ".gitattributes": "*.bin filter=gone\n", "a.bin": "x" },
    });
    testEnv.sh("git config filter.gone.process no-such-filter; git config filter.gone.required true");
    const lane = await runFinishedLane(testEnv, "lane", ":");
    expect(lane).toMatchObject({
      state: "failed",
      reason: "setup",
      message: expect.stringContaining("no-such-filter"),
    });
    expect([testEnv.getAgentCalls("lane"), testEnv.git("branch", "--list", "squads/*")]).toEqual([[], ""]);
    expect(testEnv.sh('ls "$SQUADS_HOME/worktrees"')).toBe("");
  });

  test("is built from its base after a failed checkout, a git gc and a move of the repository", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { ".gitattributes": "a filter=gone\n", a: "x" } });
    testEnv.sh("git config filter.gone.smudge no-such-filter; git config filter.gone.required true");
    const { base, state } = await runFinishedLane(testEnv, "lane", "echo x > x");
    expect(state).toBe("failed");
    testEnv.sh(`git config --remove-section filter.gone; git commit -q --amend -m Later
      git reflog expire --expire=now --all; git gc -q --prune=now; mv ../repo ../moved`);
    const cwd = `${testEnv.root}/moved`;
    expect(await testEnv.listLanes({ cwd })).toMatchObject([{ name: "lane", repo: cwd }]);
    expect((await testEnv.squads(["resume", "lane", "--json"], { cwd })).json).toMatchObject({ state: "done", base });
  });

  test("is rebuilt from a sparse checkout without deleting files outside the cone", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { "in/a": "a", "out/a": "a" } });
    testEnv.sh(
      "git switch -qc other; echo b > out/b; git add -A; git commit -qm B; git switch -q -; git sparse-checkout set in",
    );
    await runFailedLane(testEnv, "lane", "git merge -q other; echo x > in/x");
    await testEnv.squads(["rm", "lane"]);
    const gitPath = findExecutable("git", process.env);
    testEnv.stubCommand("git", `case "$*" in *reapply) [ -e "$FAKE/fixed" ] || exit 1; esac; exec '${gitPath}' "$@"`);
    expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "failed", reason: "setup" });
    testEnv.release("fixed");
    expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "done" });
    expect(testEnv.listBranchFiles("lane")).toEqual(["in/a", "in/x", "out/a", "out/b"]);
  });
});

describe.concurrent("a spare worktree", () => {
  const listCompleteSpares = (testEnv) =>
    listSpares(testEnv.stateDirectory, null).filter(({ isComplete }) => isComplete);
  async function createSlowCheckoutEnvironment() {
    const testEnv = await createTestEnvironment({
      files: { ".gitattributes": "slow filter=slow\n", slow: "x", a: "a\n", b: "b\n" },
    });
    testEnv.git("config", "filter.slow.smudge", "sleep 1.1; cat");
    return testEnv;
  }

  test("is created after a slow checkout, used once, updated to the base, and deleted by clean", async ({ expect }) => {
    await using testEnv = await createSlowCheckoutEnvironment();
    await runFinishedLane(testEnv, "first", "echo first > x");
    await expect.poll(() => listCompleteSpares(testEnv)).toHaveLength(1);
    const [{ worktree }] = listCompleteSpares(testEnv);
    testEnv.sh("echo moved > a; git rm -q b; git commit -qam Move");

    await runFinishedLane(testEnv, "second", '[ ! -e x ]; [ ! -e b ]; [ -z "$(git status --porcelain)" ]; cp a y');
    expect(testEnv.getAgentCalls("second")[0].cwd).toBe(worktree);
    expect(testEnv.git("diff", "--name-only", "main", "squads/second")).toBe("y");
    expect(testEnv.git("show", "squads/second:y")).toBe("moved");
    await expect.poll(() => listCompleteSpares(testEnv)).toHaveLength(1);
    const [next] = listCompleteSpares(testEnv);
    expect(next.worktree).not.toBe(worktree);

    expect(await testEnv.runJson("clean")).toMatchObject([{ name: next.worktree, why: "spare" }]);
    expect(existsSync(next.worktree)).toBe(false);
  });

  test("is claimed by only one of several concurrent lanes", async ({ expect }) => {
    await using testEnv = await createSlowCheckoutEnvironment();
    await runFinishedLane(testEnv, "first", ":");
    await expect.poll(() => listCompleteSpares(testEnv)).toHaveLength(1);
    const names = ["a", "b", "c", "d"];
    await Promise.all(names.map((name) => runFinishedLane(testEnv, name, `echo x > ${name}.txt`)));
    expect(names.map((name) => testEnv.git("diff", "--name-only", "main", `squads/${name}`)).join()).toBe(
      "a.txt,b.txt,c.txt,d.txt",
    );
    await expect.poll(testEnv.listProcesses).toEqual([]);
    expect(listCompleteSpares(testEnv)).toHaveLength(1);
  });

  test("is not created for a small repository whose checkout is slow because git is", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const gitPath = findExecutable("git", process.env);
    testEnv.stubCommand("git", `case "$*" in *read-tree*) sleep 1.1; esac; exec '${gitPath}' "$@"`);
    await runFinishedLane(testEnv, "first", "echo x > x");
    expect(findLastEvent(testEnv, "first", "worktree-built").checkoutMs).toBeGreaterThan(1000);
    await expect.poll(testEnv.listProcesses).toEqual([]);
    expect(testEnv.sh('ls "$SQUADS_HOME/worktrees"')).toBe("");
  });

  test("is not created if the setting disables it", async ({ expect }) => {
    await using testEnv = await createSlowCheckoutEnvironment();
    testEnv.writeUserSettings("spare: false");
    await runFinishedLane(testEnv, "first", "echo x > x");
    await expect.poll(testEnv.listProcesses).toEqual([]);
    expect(testEnv.sh('ls "$SQUADS_HOME/worktrees"')).toBe("");
  });
});
