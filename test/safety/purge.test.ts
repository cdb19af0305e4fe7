import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { remove } from "../../src/api/remove.ts";
import { acquireLock } from "../../src/system/lock.ts";
import { getLaneDirectory, runFailedLane, runFinishedLane } from "../support/lanes.ts";
import { createTestEnvironment } from "../support/test-environment.ts";

const matchSubstring = (text) => expect.stringContaining(text);
const listNames = async (testEnv) => (await testEnv.runJson("ls", "--all", "--removed")).map(({ name }) => name).sort();

/** Backdates a lane's removal, so that its retention period has ended. */
function expireRetention(testEnv, name) {
  const path = join(getLaneDirectory(testEnv, name), "journal.jsonl");
  testEnv.write(path, testEnv.read(path).replace(/\d+(?=,"type":"removed")/g, `${Date.now() - 31 * 86_400_000}`));
}

describe.concurrent("purge", () => {
  test("leaves every lane restorable after concurrent clean and rm commands", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const names = ["a", "b", "c", "d"];
    await Promise.all(names.map((name) => runFinishedLane(testEnv, name, `echo x > ${name}`)));
    testEnv.git("merge", "--quiet", "--no-edit", ...names.map((name) => `squads/${name}`));
    await Promise.all([testEnv.squads(["clean"]), testEnv.squads(["clean"]), testEnv.squads(["rm", "d"])]);
    expect([await testEnv.runJson("ls"), await listNames(testEnv)]).toEqual([[], names]);
  });

  test("does not match another lane by prefix on a repeated rm --purge", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await Promise.all(["fix-login", "fix-login-2"].map((name) => runFinishedLane(testEnv, name, "echo x > x")));
    expect(await testEnv.squads(["rm", "--purge", "fix-login"])).toMatchObject({
      code: 0,
      stdout: "squads: purged fix-login. Its branch stays: git branch -D squads/fix-login deletes it\n",
    });
    expect(await testEnv.squads(["rm", "--purge", "fix-login"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("No lane named"),
    });
    expect(await listNames(testEnv)).toEqual(["fix-login-2"]);
  });

  test("keeps and lists files written after the merge, even after the retention period", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { ".gitignore": "*.local\n" } });
    await runFinishedLane(testEnv, "lane", "echo x > x; echo x > build.local");
    testEnv.git("merge", "--quiet", "squads/lane");
    const { worktree } = await testEnv.runJson("open", "lane");
    testEnv.sh("echo mine > notes.txt; echo mine > notes.local", worktree);
    expect(await testEnv.runJson("clean", "--purge")).toMatchObject([
      { action: "kept", kept: [matchSubstring("notes.txt")] },
    ]);

    await testEnv.squads(["rm", "lane"]);
    expireRetention(testEnv, "lane");
    expect(await testEnv.runJson("clean")).toMatchObject([
      { action: "kept", kept: [matchSubstring("only copy of notes.local, notes.txt.")] },
    ]);
    await testEnv.squads(["restore", "lane", "--to", "../out"]);
    expect(testEnv.read(join(testEnv.root, "out/notes.txt"))).toBe("mine\n");
  });

  test("before the end of the retention period takes only lanes that have no unique file", async ({ expect }) => {
    const files = { ".gitignore": "*.local\n", ".worktreeinclude": "copied.local\n" };
    await using testEnv = await createTestEnvironment({ files });
    testEnv.write("copied.local", "mine");
    await Promise.all([
      runFinishedLane(testEnv, "delivered", "echo x > a"),
      runFinishedLane(testEnv, "ignored", "echo x > b; echo x > notes.local"),
      runFinishedLane(testEnv, "unmerged", "echo x > c"),
      runFailedLane(testEnv, "failed", "echo x > draft"),
    ]);
    testEnv.git("merge", "--quiet", "--no-edit", "squads/delivered", "squads/ignored");
    await testEnv.squads(["rm", "unmerged", "failed"]);
    const results = await testEnv.runJson("clean", "--purge");
    expect(Object.fromEntries(results.map((result) => [result.name, result]))).toMatchObject({
      delivered: { action: "purged" },
      ignored: { action: "removed", kept: [matchSubstring("only copy of notes.local.")] },
      unmerged: { action: "kept", kept: [matchSubstring("commits that its target lacks")] },
      failed: { action: "kept", kept: [matchSubstring("only copy of draft.")] },
    });

    for (const name of ["ignored", "unmerged", "failed"]) expireRetention(testEnv, name);
    await testEnv.squads(["clean"]);
    expect([await listNames(testEnv), testEnv.listBranchFiles("unmerged")]).toEqual([
      [],
      expect.arrayContaining(["c"]),
    ]);
  });

  test("keeps a lane whose merge was undone after clean deleted its branch", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runFinishedLane(testEnv, "lane", "echo x > x");
    testEnv.git("merge", "--quiet", "squads/lane");
    expect(await testEnv.runJson("clean")).toMatchObject([{ action: "removed" }]);
    testEnv.git("reset", "--quiet", "--hard", "HEAD~");
    expireRetention(testEnv, "lane");
    expect(await testEnv.runJson("clean")).toMatchObject([
      { action: "kept", kept: [matchSubstring("its target lacks")] },
    ]);
  });

  test("does not take a new lane that got the name while the command waited for the lock", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runFinishedLane(testEnv, "lane", "echo old > x");
    const directory = getLaneDirectory(testEnv, "lane");
    const lock = await acquireLock(join(directory, "lock"));
    const purge = remove(["lane"], { cwd: testEnv.repo, env: testEnv.env, purge: true }).catch((error) => error);
    await setImmediate();
    // A copy with another id stands for the new lane, because running one could outlast the lock's timeout.
    testEnv.sh(`mv '${directory}' ../purged; cp -R ../purged '${directory}'`);
    const journalPath = join(directory, "journal.jsonl");
    testEnv.write(journalPath, testEnv.read(journalPath).replace('"id":"', '"id":"new-'));
    lock[Symbol.dispose]();
    expect(await purge).toMatchObject({ code: "lane-not-found" });
    expect(await listNames(testEnv)).toEqual(["lane"]);
  });

  test("requires --all for clean outside a repository", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runFinishedLane(testEnv, "lane", ":");
    expect((await testEnv.squads(["clean", "--purge"], { cwd: testEnv.home })).code).toBe(2);
    expect(await listNames(testEnv)).toEqual(["lane"]);
    expect((await testEnv.squads(["clean", "--purge", "--all"], { cwd: testEnv.home })).code).toBe(0);
    expect(await listNames(testEnv)).toEqual([]);
  });
});
