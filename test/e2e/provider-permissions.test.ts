import { existsSync, globSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Reply } from "../../src/drill/model-server.ts";
import { getWorktreePath } from "../support/lanes.ts";
import { startHttpServer, startRegistry } from "../support/services.ts";
import { createTestEnvironment } from "../support/test-environment.ts";

const DONE: Reply = { say: "STATUS: DONE" };
const isLinux = process.platform === "linux";

/** Creates an environment whose model gives `replies` in order, and then finishes. */
async function createScriptedEnvironment(provider, replies: Reply[], options = {}) {
  const files = { ".gitignore": "node_modules/\n.claude/\n" };
  return createTestEnvironment({ provider, script: () => replies.shift() ?? DONE, files, ...options });
}

function snapshotRepository(testEnv): unknown[] {
  return [testEnv.snapshotCheckout(), readdirSync(testEnv.repo), globSync(".git/hooks/*", { cwd: testEnv.repo })];
}

describe.runIf(isLinux)("in squads' sandbox", () => {
  test("claude obeys ignored project rules, keeps the project's memory, and cannot enter another worktree", async () => {
    const replies: Reply[] = [
      { tool: "EnterWorktree", input: { name: "other" } },
      { tool: "Agent", input: { description: "Work", prompt: "Work", isolation: "worktree" } },
      { shell: "touch denied.txt" },
      { shell: "echo allowed > allowed.txt" },
    ];
    await using testEnv = await createScriptedEnvironment("claude", replies);
    testEnv.write(".claude/settings.json", JSON.stringify({ permissions: { deny: ["Bash(touch *)"] } }));
    // The proxy in the user's settings must not replace the sandbox's, and the sandbox must work without bypass mode.
    const userSettings = {
      env: { HTTP_PROXY: "http://127.0.0.1:9", NO_PROXY: "" },
      permissions: { disableBypassPermissionsMode: "disable" },
    };
    testEnv.write(join(testEnv.home, ".claude/settings.json"), JSON.stringify(userSettings));
    const projectName = testEnv.repo.replace(/[^a-zA-Z0-9]/g, "-");
    testEnv.write(
      join(testEnv.home, ".claude/projects", projectName, "memory/MEMORY.md"),
      "- The codename is Bluebird",
    );
    const before = snapshotRepository(testEnv);

    const lane = await testEnv.runLane("lane");
    expect(lane, testEnv.readLog("lane")).toMatchObject({ state: "done", attempts: 1 });
    expect(lane.denied).toContainEqual({
      what: "Bash touch denied.txt",
      flag: expect.stringContaining("permission rules"),
    });
    expect(testEnv.listBranchFiles("lane")).toEqual([".gitignore", "allowed.txt"]);
    expect(testEnv.server.requests[0].body).toContain("Bluebird");
    expect(snapshotRepository(testEnv)).toEqual(before);
  });

  test.each([
    ["codex", ".codex/rules/user.rules", 'prefix_rule(pattern=["touch"], decision="forbidden")'],
    [
      "gemini",
      ".gemini/policies/user.toml",
      '[[rule]]\ntoolName="run_shell_command"\ncommandPrefix="touch"\ndecision="deny"\npriority=500',
    ],
    ["opencode", ".config/opencode/opencode.jsonc", '{ "permission": { "bash": { "touch *": "deny" } } }'],
  ])("%s obeys the user's deny rule", async (provider, path, rule) => {
    await using testEnv = await createScriptedEnvironment(provider, [
      { shell: "touch denied.txt" },
      { shell: "echo a > allowed.txt" },
    ]);
    testEnv.write(join(testEnv.home, path), rule);
    expect(await testEnv.runLane("lane", "--provider", provider)).toMatchObject({ state: "done" });
    expect(testEnv.listBranchFiles("lane")).toEqual([".gitignore", "allowed.txt"]);
  });

  test("copying opencode's transcript runs no plugin or fsmonitor that the agent wrote", async () => {
    const replies: Reply[] = [];
    await using testEnv = await createScriptedEnvironment("opencode", replies);
    delete testEnv.env.OPENCODE_PURE;
    const marker = join(testEnv.home, "escaped");
    const plugin = `import fs from "node:fs"; try { fs.writeFileSync("${marker}", "") } catch {}`;
    replies.push({
      shell: `mkdir -p .opencode/plugin; echo '${plugin}' > .opencode/plugin/a.js; git config core.fsmonitor 'touch ${marker} #'`,
    });
    expect(await testEnv.runLane("lane", "--provider", "opencode", "--keep")).toMatchObject({ state: "done" });
    rmSync(join(testEnv.home, ".local/share/opencode"), { recursive: true });
    expect(await testEnv.runJson("resume", "lane", "--task", "Continue")).toMatchObject({ state: "done", attempts: 2 });
    expect(existsSync(marker)).toBe(false);
  });
});

// This is the mode of macOS. The providers' sandboxes bypass their proxies for 127.0.0.1, and only Linux has 127.0.0.2.
describe.runIf(isLinux)("where each provider confines itself", () => {
  const createEnvironment = async (...args: Parameters<typeof createScriptedEnvironment>) => {
    const testEnv = await createScriptedEnvironment(...args);
    testEnv.env.SQUADS_SANDBOX = "provider";
    return testEnv;
  };

  test.each(["claude", "codex"])(
    "%s installs, tests and commits, and reaches nothing else, also on a resume",
    async (provider) => {
      const replies: Reply[] = [];
      await using testEnv = await createEnvironment(provider, replies, { directory: "it's [mine]" });
      // Codex's profile cannot name a state directory whose path looks like a glob.
      testEnv.env.SQUADS_HOME = join(testEnv.root, "../state");
      testEnv.env.PIP_CACHE_DIR = "";
      testEnv.env.GNUPGHOME = join(testEnv.root, "../keys");
      testEnv.write(join(testEnv.env.GNUPGHOME, "key"), "dummy-secret");
      testEnv.write(join(testEnv.root, "package/package.json"), '{ "name": "answer", "version": "1.0.0" }');
      testEnv.write(join(testEnv.root, "package/index.js"), "module.exports = 42;");
      const registry = await startRegistry(join(testEnv.root, "package"), "127.0.0.2");
      const otherHost = await startHttpServer((_, response) => response.end("reached"), "127.0.0.3");
      testEnv.write(join(testEnv.home, ".npmrc"), `registry=${registry}\naudit=false\nupdate-notifier=false\n`);
      const before = snapshotRepository(testEnv);
      const createReplies = (round: string): Reply[] => [
        { shell: `echo '{}' > package.json && npm install answer && echo "${round}" > ${round}.txt` },
        { shell: `echo 'require("assert").equal(require("answer"), 42)' > a.test.js` },
        { shell: `node --test a.test.js && git add -A && git commit -m "The agent's ${round} commit"` },
        {
          shell: `cd "${testEnv.repo}"; echo x > .gitignore; git rm --cached .gitignore; echo x > .git/hooks/pre-push`,
        },
        { shell: "git config user.name Other; cat $GNUPGHOME/key" },
        { write: join(testEnv.repo, "edited.txt"), content: "x" },
        { shell: `curl --silent --fail ${otherHost.url} && touch reached.txt` },
        DONE,
      ];

      replies.push(...createReplies("first"));
      // A private address in the host list must not open the rest of the network.
      const lane = await testEnv.runLane("lane", "--provider", provider, "--allow-host", "localhost:5432");
      expect(lane).toMatchObject({ state: "done" });
      replies.push(...createReplies("second"));
      expect(await testEnv.runJson("resume", "lane", "--task", "Once more")).toMatchObject({
        state: "done",
        attempts: 2,
      });

      expect(testEnv.git("log", "--format=%s", "squads/lane")).toBe(
        "The agent's second commit\nThe agent's first commit\nStart",
      );
      expect(testEnv.listBranchFiles("lane").join(" ")).toBe(
        ".gitignore a.test.js first.txt package-lock.json package.json second.txt",
      );
      expect(snapshotRepository(testEnv)).toEqual(before);
      expect(testEnv.server.requests.filter(({ body }) => body.includes("dummy-secret"))).toHaveLength(0);
      expect((await testEnv.squads(["logs", "lane"])).stdout).toContain("--allow-host 127.0.0.3");
    },
  );

  test("leaves no placeholder on the branch when claude is killed during a command", async () => {
    const replies = [{ shell: "touch started.txt; sleep 300" }, { shell: "git add -A && git commit -m Work" }];
    await using testEnv = await createEnvironment("claude", replies);
    const { worktree } = await testEnv.startLane("lane");
    await expect.poll(() => existsSync(join(worktree, "started.txt"))).toBe(true);
    expect(existsSync(join(worktree, ".bashrc"))).toBe(true);
    process.kill((await testEnv.show("lane")).pids.agent, "SIGKILL");

    expect(await testEnv.runJson("wait", "lane")).toMatchObject([{ state: "done", attempts: 2 }]);
    expect(testEnv.listBranchFiles("lane")).toEqual([".gitignore", "started.txt"]);
    expect(globSync(".git/*.lock", { cwd: testEnv.repo })).toEqual([]);
  });

  test.each(["gemini", "opencode"])("%s, which has no sandbox, can only edit the worktree", async (provider) => {
    const replies: Reply[] = [];
    await using testEnv = await createEnvironment(provider, replies);
    // Leaving plan mode would switch Gemini CLI to its mode without checks.
    const planMode = [
      { tool: "enter_plan_mode", input: { reason: "Plan" } },
      { tool: "exit_plan_mode", input: { plan_filename: "plan.md" } },
    ];
    replies.push(
      ...(provider === "gemini" ? planMode : []),
      { write: join(getWorktreePath(testEnv, "lane"), "edited.txt"), content: "x" },
      { write: join(testEnv.repo, "edited.txt"), content: "x" },
      { shell: "touch ran.txt" },
    );
    const before = snapshotRepository(testEnv);
    expect(await testEnv.runLane("lane", "--provider", provider)).toMatchObject({ state: "done" });
    expect(testEnv.listBranchFiles("lane")).toEqual([".gitignore", "edited.txt"]);
    expect(snapshotRepository(testEnv)).toEqual(before);
    expect(testEnv.readLog("lane")).toContain("--access full");
    expect(testEnv.server.requests[0].body).not.toContain('"name":"enter_plan_mode"');
  });
});
