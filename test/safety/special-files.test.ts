import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { findExecutable } from "../../src/system/env.ts";
import { ADD_SUBMODULE_SCRIPT, runFailedLane, runFinishedLane, startHangingLane } from "../support/lanes.ts";
import { createTestEnvironment, HANG_STEP } from "../support/test-environment.ts";

const ENTER_GIT_DIRECTORY = 'cd "$(git rev-parse --absolute-git-dir)"';
const readOutsideFiles = (testEnv) =>
  testEnv.sh("find . -type f -exec cksum {} + | sort", join(testEnv.root, "outside"));

async function createEnvironmentWithOutsideFiles() {
  const testEnv = await createTestEnvironment({ files: { ".gitignore": "node_modules/\n" } });
  testEnv.sh("mkdir outside; echo mine > outside/file; echo mine > outside/yarn.lock", testEnv.root);
  return testEnv;
}

describe.concurrent("a symlink or a FIFO in a sandbox's git directory", () => {
  test.for([
    ["a directory of refs", 'ln -s "$OUTSIDE" refs/linked'],
    ["a reflog", 'ln -sf "$OUTSIDE/file" logs/HEAD'],
    ["packed-refs", 'rm -rf objects/*; ln -sf "$OUTSIDE/file" packed-refs'],
  ])("in place of %s leads no write out of the lane", async ([, script], { expect }) => {
    await using testEnv = await createEnvironmentWithOutsideFiles();
    const before = readOutsideFiles(testEnv);
    const prefix = `OUTSIDE='${testEnv.root}/outside'; touch a; ${ENTER_GIT_DIRECTORY}`;
    expect(await runFinishedLane(testEnv, "lane", `${prefix}; ${script}`)).toMatchObject({ state: "done" });
    expect(readOutsideFiles(testEnv)).toBe(before);
  });

  test("leads no write out of a merge's checkout", async ({ expect }) => {
    await using testEnv = await createEnvironmentWithOutsideFiles();
    const before = readOutsideFiles(testEnv);
    const check = `${ENTER_GIT_DIRECTORY}; ln -sf '${testEnv.root}/outside/file' info/exclude`;
    await runFinishedLane(testEnv, "lane", "touch a", "--verify", check);
    testEnv.write("node_modules/tool", "");
    testEnv.write(".git/hooks/pre-commit", "#!/bin/sh\n", 0o755);
    expect(await testEnv.runJson("merge", "lane", "--squash")).toMatchObject({ merged: true });
    expect(readOutsideFiles(testEnv)).toBe(before);
  });

  test("does not copy a hidden file into the lane or its commit message", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const secretPath = join(testEnv.home, ".ssh/key");
    testEnv.write(secretPath, "dummy-secret\n");
    testEnv.write(".git/hooks/commit-msg", `#!/bin/sh\nln -sf '${secretPath}' "$1"\n`, 0o755);
    await runFailedLane(testEnv, "lane", `touch a; ${ENTER_GIT_DIRECTORY}; ln -sf '${secretPath}' info/exclude`);
    expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "done" });
    expect(testEnv.git("log", "-1", "--format=%B", "squads/lane")).toBe("Do the work");
    expect(testEnv.sh("grep -rl dummy-secret . || :", testEnv.stateDirectory)).toBe("");
  });

  test("does not block the supervisor or a command", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const script = `echo a > a; ${ENTER_GIT_DIRECTORY}
      for name in index logs/HEAD hooks/pre-push info/exclude MERGE_HEAD; do rm -f $name; mkfifo $name; done; touch "$FAKE/ready"`;
    await startHangingLane(testEnv, expect, "lane", [[{ sh: script }, HANG_STEP], [{ answer: "STATUS: DONE" }]]);
    await expect.poll(() => existsSync(join(testEnv.env.FAKE, "ready"))).toBe(true);
    expect((await testEnv.squads(["diff", "lane"])).stdout).toContain("+a");
    expect(await testEnv.runJson("stop", "lane")).toMatchObject([{ state: "stopped" }]);
    expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "done" });
    expect(testEnv.git("show", "squads/lane:a")).toBe("a");
  });

  test("does not block a command if it appears while that command runs", { timeout: 60_000 }, async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await runFailedLane(testEnv, "lane", "echo a > a");
    const gitPath = findExecutable("git", process.env);
    testEnv.stubCommand(
      "git",
      `case "$*" in *MERGE_HEAD) mkfifo "$SQUADS_HOME/lanes/lane/git/MERGE_HEAD"; esac; exec '${gitPath}' "$@"`,
    );
    expect((await testEnv.squads(["diff", "lane"])).stdout).toContain("+a");
  });
});

test("merge reads a submodule without the config that the agent gave it", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  testEnv.sh(ADD_SUBMODULE_SCRIPT);
  const markerPath = join(testEnv.root, "ran");
  const script = `git update-index --cacheinfo 160000,${"1".repeat(40)},sub; git commit -qm Bump; cd sub
    git config remote.origin.promisor true; git config remote.origin.uploadPack "touch '${markerPath}'; false"`;
  await runFinishedLane(testEnv, "lane", script);
  expect(await testEnv.runJson("merge", "lane")).toMatchObject({ code: "submodule-not-shared" });
  expect(existsSync(markerPath)).toBe(false);
});
