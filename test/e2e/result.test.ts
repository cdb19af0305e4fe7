import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { findExecutable } from "../../src/system/env.ts";
import { runFailedLane, runFinishedLane, startHangingLane } from "../support/lanes.ts";
import { recreateRepository } from "../support/new-git.ts";
import { createTestEnvironment, DONE_STEP } from "../support/test-environment.ts";

const commitFile = (name, content = name) => `echo ${content} > ${name}; git add ${name}; git commit -qm ${name}`;
const answerWith = (message) => ({ answer: `Done.\n\n\`\`\`commit\n${message}\n\`\`\`\n\nSTATUS: DONE` });

describe.concurrent("an unresolved conflict", () => {
  async function createDivergedEnvironment() {
    const testEnv = await createTestEnvironment({ files: { a: "base\n" } });
    testEnv.sh(`git switch -qc other; ${commitFile("a", "theirs")}; git switch -q main`);
    return testEnv;
  }
  const ours = commitFile("a", "ours");

  test.for([
    ["a merge", "! git merge other", "git merge"],
    ["a rebase", "! git rebase other", "git rebase"],
    ["a cherry-pick", "! git cherry-pick other", "git cherry-pick"],
    ["a revert", `${commitFile("a", "later")}; ! git revert HEAD~`, "git revert"],
    ["a modify/delete merge", "git rm -q a; git commit -qm Delete; ! git merge other", "git merge"],
    ["committed markers", "! git merge other; git commit -qam Merge", "unresolved conflicts in a"],
  ])("in %s goes back to the agent, and fails the lane if it stays", async ([, command, text], { expect }) => {
    await using testEnv = await createDivergedEnvironment();
    testEnv.setAgentScript([[{ sh: `${ours}; ${command}` }, DONE_STEP], [DONE_STEP]]);
    const lane = await testEnv.runLane("lane", "--retries", "1");
    expect(lane).toMatchObject({ state: "failed", reason: "conflict", attempts: 2 });
    expect([lane.message, testEnv.getAgentCalls("lane")[1].prompt]).toEqual(
      Array(2).fill(expect.stringContaining(text)),
    );
  });

  test("is found before verify, and a resolution that lacks only its commit is delivered", async ({ expect }) => {
    await using testEnv = await createDivergedEnvironment();
    const documentation = String.raw`printf '<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n' > markers.md`;
    testEnv.setAgentScript([
      [{ sh: `${ours}; ! git merge other; git add -A` }, DONE_STEP],
      [{ sh: `echo both > a; ${documentation}` }, DONE_STEP],
    ]);
    const lane = await testEnv.runLane("lane", "--verify", 'cat a >> "$FAKE/verified"');
    expect(lane).toMatchObject({ state: "done", attempts: 2, worktree: null });
    expect(testEnv.sh('git merge-base --is-ancestor other squads/lane; cat "$FAKE/verified"')).toBe("both");
    expect(testEnv.listBranchFiles("lane")).toEqual(["a", "markers.md"]);
  });
});

describe.concurrent("a commit off the lane's branch", () => {
  test("is delivered if the agent only left the branch, or worked on another", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const scripts = {
      detached: `${commitFile("x")}; git switch -qd HEAD~`,
      "on-main": `${commitFile("x")}; git switch -q main`,
      branched: `git switch -qc fix/x; ${commitFile("x")}`,
      rewritten: `${commitFile("x", "draft")}; echo x > x; git commit -qa --amend -m Amended; git rebase -qf --signoff main`,
    };
    for (const [name, script] of Object.entries(scripts)) {
      expect(await runFinishedLane(testEnv, name, script), name).toMatchObject({ state: "done", strayCommits: [] });
      expect(testEnv.git("show", `squads/${name}:x`)).toBe("x");
    }
    expect(await testEnv.runJson("clean")).toEqual([]);
  });

  test("is otherwise named with a command that gets it", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    const script = `${commitFile("dropped")}; git reset -q --hard HEAD~; git switch -qc side; ${commitFile("side")}
      git switch -q -; echo stashed > README.md; git stash push -qm Idea`;
    const lane = await runFinishedLane(testEnv, "lane", script);
    expect(lane).toMatchObject({
      state: "empty",
      strayCommits: [
        { type: "branch", description: "side" },
        { type: "commit", description: "dropped" },
        { type: "stash", description: expect.stringContaining("Idea") },
      ],
    });
    const listCommands = (text) => text.match(/(?<=Get it with: ).*/g);
    const commands = listCommands((await testEnv.squads(["show", "lane"])).stdout);
    expect(listCommands(testEnv.readLog("lane"))).toEqual(commands);
    testEnv.sh(`git gc -q --prune=now; ${commands.join("; ")}`);
    expect(testEnv.sh("git branch --format='%(subject)' --list 'lane-*' | sort; cat README.md")).toBe(
      "dropped\nside\nstashed",
    );
  });
});

describe.concurrent("the result", () => {
  test("omits what setup created unless the agent changed it, after a rebuild too", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({
      files: { lock: "old\n", stale: "x", ".gitignore": "node_modules/\n" },
    });
    const setup = "ln -s /usr node_modules; echo churn > lock; rm -f stale; [ -e edited ] || echo generated > edited";
    const script = "echo x > x; git add -A -- . ':!lock' ':!stale'; git commit -qm X; echo agent > edited";
    await runFailedLane(testEnv, "lane", script, "--setup", `set -e; ${setup}`);
    await testEnv.squads(["rm", "lane"]);
    expect(await testEnv.runJson("resume", "lane")).toMatchObject({ state: "done", heldBack: [], worktree: null });
    expect(testEnv.git("log", "--format=", "--name-only", "main..squads/lane")).toBe("edited\nx");
  });

  test("counts no change for a touched file in a SHA-256 repository", async ({ expect }) => {
    await using testEnv = await createTestEnvironment();
    testEnv.sh(recreateRepository("--object-format=sha256"));
    await runFailedLane(testEnv, "lane", "touch README.md");
    expect(await testEnv.runJson("checkpoints", "lane")).toMatchObject([{ files: 0 }]);
    expect(await testEnv.show("lane")).toMatchObject({ changes: { files: 0 } });
  });
});

describe.concurrent("the repository's commit hooks", () => {
  /** Installs hooks the way husky does: tracked scripts, and an ignored directory that calls them. */
  async function createHookEnvironment(hooks) {
    const files = Object.fromEntries(Object.entries(hooks).map(([name, script]) => [`.husky/${name}`, script]));
    const testEnv = await createTestEnvironment({ files });
    testEnv.write(".husky/_/.gitignore", "*\n");
    for (const name of Object.keys(hooks))
      testEnv.write(`.husky/_/${name}`, `#!/bin/sh\nexec sh -e "$(dirname "$0")/../${name}" "$@"\n`, 0o755);
    testEnv.git("config", "core.hooksPath", ".husky/_");
    return testEnv;
  }

  test("return a rejected message to the agent, and run in the sandbox", async ({ expect }) => {
    await using testEnv = await createHookEnvironment({
      "commit-msg":
        'touch "$HOME/escaped" 2>/dev/null || :; grep -q "^feat: " "$1" || { echo "type is missing"; exit 1; }',
    });
    testEnv.setAgentScript([
      [{ sh: "echo x > x" }, answerWith("Add x")],
      [answerWith("feat: add x\n\n# Why\nIt was missing.")],
    ]);
    expect(await testEnv.runLane("lane")).toMatchObject({ state: "done", attempts: 2, hookError: null });
    const [first, second] = testEnv.getAgentCalls("lane");
    expect(first.prompt).toContain("commit message");
    expect(second.prompt).toContain("type is missing");
    expect(testEnv.git("log", "--format=%B", "main..squads/lane")).toBe("feat: add x\n\n# Why\nIt was missing.");
    expect(existsSync(join(testEnv.home, "escaped"))).toBe(false);
  });

  test("do not prevent the commit if they keep rejecting it, and the lane says so", async ({ expect }) => {
    await using testEnv = await createHookEnvironment({ "pre-commit": "echo lint failed; exit 1" });
    const lane = await runFinishedLane(testEnv, "lane", "echo x > x");
    expect(lane).toMatchObject({ state: "done", attempts: 3, hookError: "lint failed" });
    expect(testEnv.git("show", "squads/lane:x")).toBe("x");
    expect((await testEnv.squads(["show", "lane"])).stdout).toContain("committed anyway");
  });

  test("may reformat files, which are verified again, but cannot add held-back files", async ({ expect }) => {
    await using testEnv = await createHookEnvironment({
      "pre-commit": "git add -A; grep -q formatted x || { echo formatted > x; exit 1; }",
    });
    const lane = await runFinishedLane(
      testEnv,
      "lane",
      "echo x > x; echo secret > .env",
      "--verify",
      'cat x >> "$FAKE/verified"',
    );
    expect(lane).toMatchObject({ state: "done", attempts: 1, hookError: null, heldBack: [".env"] });
    expect(testEnv.git("diff", "--name-only", "main", "squads/lane")).toBe("x");
    expect(testEnv.sh('git show squads/lane:x; cat "$FAKE/verified"')).toBe("formatted\nx\nformatted");
  });

  test("are terminated by stop", async ({ expect }) => {
    await using testEnv = await createHookEnvironment({ "pre-commit": 'touch "$FAKE/started"; sleep 600' });
    await startHangingLane(testEnv, expect, "lane", [[{ sh: "echo x > x" }, DONE_STEP]]);
    await expect.poll(() => existsSync(join(testEnv.env.FAKE, "started"))).toBe(true);
    expect(await testEnv.runJson("stop", "lane")).toMatchObject([{ state: "stopped" }]);
    expect(testEnv.readLog("lane")).not.toContain("supervisor died");
    await expect.poll(testEnv.listProcesses).toEqual([]);
  });
});

test.concurrent.for([
  ["while the result is published", "squads: publish", 1],
  ["just before the result is published, and verifies it", "reset --quiet", 2],
])("keeps a commit that the user makes in the worktree %s", async ([, trigger, verifyCount], { expect }) => {
  await using testEnv = await createTestEnvironment();
  testEnv.stubCommand(
    "git",
    `git='${findExecutable("git", process.env)}'
    "$git" "$@" || exit
    case "$*" in *"${trigger}"*) [ ! -e "$FAKE/committed" ] || exit 0 ;; *) exit 0 ;; esac
    : > "$FAKE/committed"; unset GIT_DIR GIT_WORK_TREE; cd "$SQUADS_HOME/worktrees/lane"
    echo mine > mine; "$git" add mine; "$git" commit -qm Mine`,
  );
  const lane = await runFinishedLane(testEnv, "lane", "echo a > a", "--verify", 'echo run >> "$FAKE/verified"');
  expect(lane.state, testEnv.readLog("lane")).toBe("done");
  expect(testEnv.listBranchFiles("lane")).toEqual(["README.md", "a", "mine"]);
  expect(testEnv.sh('cat "$FAKE/verified"').split("\n")).toHaveLength(verifyCount);
  expect(lane.verifiedCommit).toBe(testEnv.git("rev-parse", verifyCount === 2 ? "squads/lane" : "squads/lane^"));
});
