import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { getLaneDirectory, runFailedLane, runFinishedLane, startHangingLane } from "../support/lanes.ts";
import { createTestEnvironment, createWriteStep, HANG_STEP } from "../support/test-environment.ts";

describe.concurrent("worktree removal", () => {
  test("keeps the worktree of a live lane", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    await startHangingLane(testEnv, expect, "lane", [[createWriteStep(), HANG_STEP]]);
    expect(await testEnv.squads(["rm", "--force", "--purge", "lane"])).toMatchObject({ code: 2 });
    expect(await testEnv.runJson("clean", "--purge")).toEqual([]);
    expect(await testEnv.show("lane")).toMatchObject({ state: "running", attempts: 1 });
  });

  test("keeps a worktree that another process is using, and never signals that process", async ({
    expect,
    onTestFinished,
  }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
    const editor = spawn("sleep", ["600"], { cwd: worktree, env: { PATH: "/usr/bin:/bin" } });
    onTestFinished(() => void editor.kill());
    const expectedReason = `process ${editor.pid} has its working directory there`;
    expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "done", worktree, kept: [expectedReason] });
    expect(await testEnv.squads(["rm", "--force", "lane"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(expectedReason),
    });
    editor.kill("SIGUSR1");
    expect(await once(editor, "exit")).toEqual([null, "SIGUSR1"]);
    expect(await testEnv.runJson("rm", "lane")).toMatchObject([{ worktree: null }]);
  });

  test.for([
    ["can't be written", "mv checkpoints.git/objects objects; touch checkpoints.git/objects"],
    ["can't be read back", 'for pack in checkpoints.git/objects/pack/*.pack; do chmod u+w "$pack"; : > "$pack"; done'],
  ])("keeps a worktree whose checkpoint %s, even with --force", async ([, corruptionScript], { expect }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFailedLane(testEnv, "lane", "echo precious > x");
    testEnv.sh(corruptionScript, getLaneDirectory(testEnv, "lane"));
    expect(await testEnv.squads(["rm", "--force", "lane"])).toMatchObject({ code: 2 });
    expect(testEnv.read(join(worktree, "x"))).toBe("precious\n");
  });

  test("refuses to remove a path that is no longer the lane's worktree", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
    const checkoutSnapshot = testEnv.snapshotCheckout();
    testEnv.sh(`mv '${worktree}' ../away; ln -s "$PWD" '${worktree}'`);
    expect(await testEnv.squads(["rm", "--force", "lane"])).toMatchObject({ code: 2 });
    expect(testEnv.snapshotCheckout()).toBe(checkoutSnapshot);
  });

  test("keeps a temporarily moved worktree usable after git worktree prune", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
    testEnv.sh(`mv '${worktree}' ../away; git worktree prune; mv ../away '${worktree}'`);
    expect(testEnv.sh("git status --porcelain", worktree)).toBe("?? x");
  });
});

test("keeps the worktree if refs can't be created for its commits, or its git directory with --force", async ({
  expect,
}) => {
  await using testEnv = await createTestEnvironment();
  const dropCommitScript = "echo precious > x; git add x; git commit -qm Dropped; git reset -q --hard HEAD~";
  const { worktree } = await runFailedLane(testEnv, "lane", dropCommitScript);
  // A ref with this name prevents the creation of any ref under it.
  testEnv.sh("git for-each-ref --format='delete %(refname)' refs/squads | git update-ref --stdin");
  testEnv.git("update-ref", "refs/squads", "HEAD");
  expect(await testEnv.squads(["rm", "lane"])).toMatchObject({ code: 2 });
  expect(existsSync(worktree)).toBe(true);
  expect(await testEnv.runJson("rm", "--force", "lane")).toMatchObject([{ worktree: null }]);
  const commit = testEnv.sh(`awk '/Dropped/ { print $2 }' git-folder-*/logs/HEAD`, getLaneDirectory(testEnv, "lane"));
  expect(testEnv.git("show", `${commit}:x`)).toBe("precious");
});

test("follows no symbolic link out of the worktree when removing it", async ({ expect }) => {
  await using testEnv = await createTestEnvironment({ files: { ".gitignore": "node_modules\n", "src/a.txt": "mine" } });
  const checkoutSnapshot = testEnv.snapshotCheckout();
  const lane = await runFinishedLane(
    testEnv,
    "lane",
    `ln -s '${testEnv.repo}/src' out; ln -s '${testEnv.repo}' node_modules`,
  );
  expect(lane).toMatchObject({ state: "done", worktree: null });
  await expect.poll(() => testEnv.sh('ls "$SQUADS_HOME/trash"')).toBe("");
  expect(testEnv.snapshotCheckout()).toBe(checkoutSnapshot);
});

/** Runs `squads rm lane` after `patch`, a script that replaces functions of `fs` to inject a concurrent write. */
function removeWithPatchedFs(testEnv, patch) {
  const preloadPath = join(testEnv.root, "preload.cjs");
  testEnv.write(preloadPath, `const fs = require("node:fs");\n${patch}`);
  return testEnv.squads(["rm", "lane"], { env: { NODE_OPTIONS: `--require ${preloadPath}` } });
}

/** Runs `squads rm lane`, and writes the file `late` after every check before the rename. Then runs `afterRename`. */
function removeWithLateWrite(testEnv, worktree, afterRename = "") {
  return removeWithPatchedFs(
    testEnv,
    `const { renameSync } = fs;
    fs.renameSync = (from, to) => {
      if (from !== ${JSON.stringify(worktree)} || !to.endsWith("/removing")) return renameSync(from, to);
      fs.writeFileSync(from + "/late", "precious");
      renameSync(from, to);
      ${afterRename}
    };`,
  );
}

test.runIf(process.platform === "linux")(
  "keeps a worktree in which an editor writes a file just before it is renamed",
  async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
    const result = await removeWithLateWrite(testEnv, worktree);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("still changing") });
    expect(await testEnv.runJson("rm", "lane")).toMatchObject([{ worktree: null }]);
    expect(testEnv.sh("cat late", (await testEnv.runJson("open", "lane")).worktree)).toBe("precious");
  },
);

test.runIf(process.platform === "linux")(
  "keeps a changed worktree, and the files of a process that recreates its path after the rename",
  async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
    const recreatePath = 'fs.mkdirSync(from); fs.writeFileSync(from + "/after", "after");';
    const result = await removeWithLateWrite(testEnv, worktree, recreatePath);
    expect(result.code).toBe(2);
    const [, otherPath] = /those files are now in (.*)/.exec(result.stderr);
    expect(await testEnv.runJson("rm", "lane")).toMatchObject([{ worktree: null }]);
    await testEnv.runJson("open", "lane");
    expect(testEnv.sh(`cat x late '${otherPath}/after'`, worktree)).toBe("x\npreciousafter");
  },
);

test.for(["rm", "open"])(
  "%s keeps a file that was written just before the rename of a removal that then crashed",
  async (command, { expect }) => {
    await using testEnv = await createTestEnvironment();
    const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
    const result = await removeWithLateWrite(testEnv, worktree, 'process.kill(process.pid, "SIGKILL");');
    expect([result.code, existsSync(worktree)]).toEqual([null, false]);
    expect(await testEnv.squads([command, "lane"])).toMatchObject({ code: 0 });
    await testEnv.runJson("open", "lane");
    expect(testEnv.sh("cat x late", worktree)).toBe("x\nprecious");
  },
);

test("keeps a commit that is made and dropped just before its worktree is renamed", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
  // Afterwards the files are as they were, and only the reflog has the commit.
  const script = "echo precious > late; git add late; git commit -qm Late; git reset -q --keep HEAD~";
  const result = await removeWithPatchedFs(
    testEnv,
    `const { renameSync } = fs;
    fs.renameSync = (from, to) => {
      if (from === ${JSON.stringify(worktree)}) require("node:child_process").execSync("${script}", { cwd: from });
      renameSync(from, to);
    };`,
  );
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("still changing") });
  expect(await testEnv.runJson("rm", "lane")).toMatchObject([{ worktree: null }]);
  expect(testEnv.git("log", "--all", "-p")).toContain("+precious");
});

test("keeps a commit that is published and then dropped during its worktree's removal", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  const { worktree } = await runFailedLane(testEnv, "lane", "echo x > x");
  testEnv.sh("echo precious > late; git add late; git commit -qm Late", worktree);
  // The checkpoint's scan writes a file named `tick`, after the commit is published and before the reflog is read.
  const result = await removeWithPatchedFs(
    testEnv,
    `const { writeFileSync } = fs;
    const cwd = ${JSON.stringify(worktree)};
    fs.writeFileSync = (path, ...args) => {
      if (String(path).endsWith("/tick") && fs.existsSync(cwd + "/late"))
        require("node:child_process").execSync("git reset -q --keep HEAD~", { cwd });
      writeFileSync(path, ...args);
    };`,
  );
  expect(result).toMatchObject({ code: 0 });
  expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "done" });
  expect(testEnv.git("log", "--all", "-p")).toContain("+precious");
});
