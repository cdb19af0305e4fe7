import { describe, test } from "vitest";
import { runFailedLane, runFinishedLane } from "../support/lanes.ts";
import { createTestEnvironment, DONE_STEP } from "../support/test-environment.ts";

const listDiffPaths = async (testEnv, ...args) =>
  Array.from(
    (await testEnv.squads(["diff", ...args])).stdout.matchAll(/^diff --git \S+ b\/(.*)/gm),
    ([, path]) => path,
  );

describe.concurrent("a lane's change", () => {
  test.for(["merge --no-edit", "rebase"])("excludes what git %s took from the target", async (command, { expect }) => {
    await using testEnv = await createTestEnvironment();
    await runFinishedLane(testEnv, "lane", "echo own > own.txt");
    testEnv.sh("echo theirs > theirs.txt; git add -A; git commit -qm Theirs");
    testEnv.setAgentScript([[{ sh: `git ${command} -q main` }, DONE_STEP]], "lane");
    await testEnv.squads(["resume", "lane", "--task", "Update"]);
    expect(testEnv.listBranchFiles("lane")).toContain("theirs.txt");

    const expectOwnChange = async (merged) => {
      const changes = { files: 1, added: 1, removed: 0 };
      expect(await listDiffPaths(testEnv, "lane")).toEqual(["own.txt"]);
      expect(await testEnv.runJson("ls")).toMatchObject([{ changes, merged }]);
      expect(await testEnv.show("lane")).toMatchObject({ changes, merged, files: [{ path: "own.txt" }] });
    };
    await expectOwnChange(false);
    testEnv.git("merge", "--quiet", "squads/lane");
    await expectOwnChange(true);
  });

  test("includes the user's commit on the branch while the worktree is kept", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFinishedLane(testEnv, "lane", "echo own > own.txt", "--keep");
    testEnv.sh("git switch -q squads/lane; echo user > user.txt; git add -A; git commit -qm User; git switch -q main");
    testEnv.sh("echo draft > draft.txt", worktree);
    expect(await listDiffPaths(testEnv, "lane")).toEqual(["draft.txt", "own.txt", "user.txt"]);
    expect(await testEnv.runJson("merge", "lane")).toMatchObject({
      merged: true,
      notices: ["changed in the worktree, and not on squads/lane: draft.txt"],
    });
  });

  test("names a file that the target has renamed", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runFinishedLane(testEnv, "lane", "echo more >> README.md");
    testEnv.sh("git mv README.md GUIDE.md; git commit -qm Rename");
    for (const command of ["diff", "merge"])
      expect((await testEnv.squads([command, "lane"])).stderr).toContain("README.md -> GUIDE.md");
    expect(testEnv.read("GUIDE.md")).toContain("more");
  });

  test("takes the target's version where the base and the target that it merged conflict", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.sh("echo first > file; git add -A; git commit -qm First");
    await runFinishedLane(testEnv, "lane", "echo own > own.txt");
    testEnv.sh("echo amended > file; git commit -qa --amend -m Amended");
    testEnv.setAgentScript(
      [[{ sh: "git merge -q main || :; echo amended > file; git commit -qam Resolve" }, DONE_STEP]],
      "lane",
    );
    await testEnv.squads(["resume", "lane", "--task", "Update"]);
    expect(await listDiffPaths(testEnv, "lane")).toEqual(["own.txt"]);
    expect(await testEnv.runJson("merge", "lane")).toMatchObject({ merged: true });
    expect(testEnv.sh("cat file own.txt")).toBe("amended\nown");
  });

  test("counts a rename once, and diff takes paths relative to the current directory", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { "src/old.txt": "one\ntwo\n", "top.txt": "one\n" } });
    const script = "git mv src/old.txt src/new.txt; echo two >> top.txt";
    await Promise.all([runFinishedLane(testEnv, "lane", script), runFailedLane(testEnv, "failed", script)]);
    expect(await testEnv.runJson("ls")).toMatchObject(Array(2).fill({ changes: { files: 2, added: 1, removed: 0 } }));
    expect((await testEnv.squads(["diff", "lane", "--stat"])).stdout).toContain("2 files changed, 1 insertion(+)");
    expect(await listDiffPaths(testEnv, "lane", "--", "top.txt")).toEqual(["top.txt"]);
    const inSubdirectory = await testEnv.squads(["diff", "lane", "--stat", "--", "."], { cwd: `${testEnv.repo}/src` });
    expect(inSubdirectory.stdout).toMatch(/^ src\/\{old.txt => new.txt\} \| 0\n 1 file changed/);
    expect((await testEnv.squads(["diff", "lane", "--", "../outside"])).code).toBe(2);
  });

  test("show lists a failed lane's change before its build output, with the status of each file", async ({
    expect,
  }) => {
    await using testEnv = await createTestEnvironment({
      files: { ".gitignore": "build\nCLAUDE.local.md\n", edited: "1\n", gone: "2\n" },
    });
    // A file that squads copies in is not listed.
    testEnv.write("CLAUDE.local.md", "Notes\n");
    await runFailedLane(
      testEnv,
      "lane",
      "mkdir build; for n in $(seq 30); do echo $n > build/$n; done; echo 3 > edited; rm gone; echo 4 > new",
    );
    const { files, changes } = await testEnv.show("lane");
    expect([changes.files, ...files.map(({ status }) => status)]).toEqual([
      3,
      "modified",
      "deleted",
      "added",
      ...Array(30).fill("saved"),
    ]);
    expect((await testEnv.squads(["show", "lane"])).stdout).toContain(
      "  ~ edited\n  - gone\n  + new\n  also in the checkpoint: build/1,",
    );
  });

  test("merged and conflicts follow git", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { shared: "1\n2\n3\n4\n5\n6\n7\n8\n" } });
    const buildEditCommand = (line, text) => `sed '${line}s/.*/${text}/' shared > edited; mv edited shared`;
    await Promise.all([
      runFinishedLane(testEnv, "a", buildEditCommand(1, "a")),
      runFinishedLane(testEnv, "b", buildEditCommand(1, "b")),
      runFinishedLane(testEnv, "c", `git checkout -qb fix/c; ${buildEditCommand(8, "c")}; git commit -qam C`),
    ]);
    const readStatuses = async () =>
      Object.fromEntries(
        (await testEnv.runJson("ls")).map(({ name, merged, conflicts }) => [name, merged || conflicts]),
      );
    const clean = { paths: [], lanes: [] };
    const unmerged = { a: { paths: [], lanes: ["b"] }, b: { paths: [], lanes: ["a"] }, c: clean };
    expect(await readStatuses()).toEqual(unmerged);
    expect((await testEnv.show("a")).conflicts).toEqual(unmerged.a);
    expect(await testEnv.runJson("clean")).toEqual([]);

    testEnv.sh("git merge -q --squash squads/a; git commit -qm Squash");
    expect(await readStatuses()).toEqual({ a: true, b: { paths: ["shared"], lanes: [] }, c: clean });
    testEnv.git("reset", "--quiet", "--hard", "HEAD~");
    await testEnv.squads(["merge", "c"]);
    expect(await readStatuses()).toEqual({ ...unmerged, c: true });
    testEnv.git("reset", "--quiet", "--hard", "HEAD~");
    expect(await readStatuses()).toEqual(unmerged);
  });
});
