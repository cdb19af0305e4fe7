import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../support/test-environment.ts";

/** The real tools are linked from this repository's node_modules, so that npm needs no registry. */
const TOOL_NAMES = ["husky", "@commitlint/cli", "@commitlint/config-conventional"];
const linkTool = (name) => [name, `file:${join(import.meta.dirname, "../../node_modules", name)}`];

/** Linking a command would chmod a file outside the sandbox, so the project has no node_modules/.bin. */
const COMMITLINT_COMMAND = "node node_modules/@commitlint/cli/cli.js";

const PROJECT_FILES = {
  "package.json": JSON.stringify({
    type: "module",
    scripts: { prepare: "node node_modules/husky/bin.js", test: "node check.js" },
    commitlint: { extends: ["@commitlint/config-conventional"] },
    devDependencies: Object.fromEntries(TOOL_NAMES.map(linkTool)),
  }),
  ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\npackage-lock=false\nbin-links=false\n",
  ".husky/commit-msg": `${COMMITLINT_COMMAND} --edit "$1"\n`,
  ".gitignore": "node_modules\n",
  ".agents/squads.yaml": "setup: npm install\nverify: node --run test\n",
  "check.js": `import { readdirSync } from "node:fs";
    for (const file of readdirSync("src")) {
      if ((await import("./src/" + file)).default !== 4) throw new Error(file + " is wrong");
    }`,
  "math.js": "export const double = (n) => 2 * n;\n",
  "src/shared.js": "export default 4;\n",
};

const UNSAFE_TEXT = "\x1b]0;owned\x07\x1b[2J\x9b1m $(touch $HOME/owned) `touch $HOME/owned` '\"";
const writeModule = (name, source) => `echo '${source}' > src/${name}.js`;
const RENAME_COMMAND = "perl -pi -e s/double/twice/g math.js src/*.js";

/** `command` is the agent's first action, and `fixCommand` follows each request to merge main or to fix the check. */
const TASKS = {
  "chain-1": {},
  "chain-2": { after: ["chain-1"] },
  "chain-3": { after: ["chain-2"] },
  top: {},
  left: { after: ["top"] },
  right: { after: ["top"] },
  bottom: { after: ["left", "right"] },
  sum: {
    command: writeModule("shared", "export default 1 + 3;"),
    fixCommand: writeModule("shared", "export default 2 + 2;"),
  },
  product: {
    command: writeModule("shared", "export default 1 * 4;"),
    fixCommand: writeModule("shared", "export default 2 + 2;"),
  },
  rename: { command: RENAME_COMMAND, fixCommand: RENAME_COMMAND },
  caller: {
    command: writeModule("caller", 'import { double } from "../math.js"; export default double(2);'),
    fixCommand: RENAME_COMMAND,
  },
  outage: {},
  question: {},
  "bad-message": {},
  "bad-code": {
    command: writeModule("bad-code", "export default 5;"),
    fixCommand: writeModule("bad-code", "export default 4;"),
  },
  ...Object.fromEntries(Array.from({ length: 5 }, (_, index) => [`plain-${index}`, {}])),
};

/** A function of the conversation alone, so that a request that is retried gets the same reply. */
function getReply(name, body) {
  if (name === "question")
    return { say: `Which currency? ${UNSAFE_TEXT}\nSTATUS: BLOCKED Which currency? ${UNSAFE_TEXT}` };
  const { after = [], command, fixCommand } = TASKS[name];
  const countMatches = (text) => body.split(text).length - 1;
  const imports = after.map((parent) => `import "./${parent}.js"; `).join("");
  if (!body.includes("#work")) return { shell: `${command ?? writeModule(name, `${imports}export default 4;`)} #work` };
  if (countMatches("Run git merge main") > countMatches("#merge")) {
    return {
      shell: `git merge --no-edit main; ${fixCommand}; git add -A; git commit -qm "fix: adapt ${name} to main" #merge`,
    };
  }
  if (body.includes("bad-code.js is wrong") && !body.includes("#fix")) return { shell: `${fixCommand} #fix` };
  const message = name === "bad-message" && !body.includes("type-empty") ? "Did some work" : `feat: add ${name}`;
  return { say: `${UNSAFE_TEXT}\n\`\`\`commit\n${message}\n\`\`\`\nSTATUS: DONE` };
}

test("lands a backlog of 20 lanes through an outage, and moves main only to commits that pass", {
  timeout: 600_000,
}, async () => {
  let hadOutage = false;
  const allQueued = Promise.withResolvers();
  await using testEnv = await createTestEnvironment({
    provider: "claude",
    files: PROJECT_FILES,
    async script({ body, turn }) {
      await allQueued.promise;
      const name = /Implement <([\w-]+)>/.exec(body)[1];
      if (!hadOutage && name === "outage" && turn === 1) {
        hadOutage = true;
        await testEnv.server.stopListening();
      }
      return getReply(name, body);
    },
  });
  testEnv.sh("npm install");
  expect(() => testEnv.git("commit", "--allow-empty", "-m", "Did some work")).toThrow(/commit-msg script failed/);
  const initialCommit = testEnv.git("rev-parse", "main");
  testEnv.writeUserSettings("maxParallel: 4");
  for (const [name, { after = [] }] of Object.entries(TASKS)) {
    const flags = ["--name", name, "--batch", "night", ...after.flatMap((parent) => ["--after", parent])];
    expect(await testEnv.squads(["run", "-b", "--merge", ...flags, `Implement <${name}>`])).toMatchObject({ code: 0 });
  }
  allQueued.resolve();

  // During the outage, every running lane finishes or starts waiting, and the queue is paused.
  const listStates = async () => (await testEnv.listLanes()).map(({ state }) => state);
  const isStalled = (states) => !states.includes("running") && (hadOutage || !states.includes("queued"));
  await expect.poll(listStates, { timeout: 400_000, interval: 2000 }).toSatisfy(isStalled);
  expect(await listStates(), testEnv.readLog("outage")).toEqual(expect.arrayContaining(["waiting", "queued"]));
  await testEnv.server.startListening();
  expect((await testEnv.squads(["wait", "--batch", "night"])).code).toBe(1);

  const [blockedLane, ...otherLanes] = await testEnv.runJson("ls");
  const unmergedLanes = otherLanes.filter(
    ({ state, merged, denied }) => state !== "done" || !merged || denied.length > 0,
  );
  expect(unmergedLanes.map(({ name }) => testEnv.readLog(name))).toEqual([]);
  expect(otherLanes).toHaveLength(19);
  expect(blockedLane, testEnv.readLog(blockedLane.name)).toMatchObject({
    name: "question",
    question: expect.stringContaining("Which currency?"),
  });
  const countLogMatches = (pattern, ...names) => names.filter((name) => pattern.test(testEnv.readLog(name))).length;
  expect(countLogMatches(/not merged: conflicts with main/, "sum", "product")).toBe(1);
  expect(countLogMatches(/not merged: makes `node --run test` fail/, "rename", "caller")).toBe(1);
  expect(countLogMatches(/git hooks rejected/, "bad-message")).toBe(1);
  const spanBoundaries = [blockedLane, ...otherLanes].flatMap(({ timeline }) =>
    timeline.filter(({ kind }) => kind !== "queued").flatMap(({ from, to }) => [`${from}+`, `${to}!`]),
  );
  let liveCount = 0;
  expect(Math.max(...spanBoundaries.sort().map((boundary) => (liveCount += boundary.endsWith("+") ? 1 : -1)))).toBe(4);

  const targetCommits = testEnv.git("log", "--walk-reflogs", "--format=%H", "main").split("\n");
  expect(targetCommits.length).toBeGreaterThan(10);
  for (const commit of targetCommits) {
    testEnv.sh(`mkdir ../${commit}; git archive ${commit} | tar -x -C ../${commit}; cd ../${commit}; node check.js`);
  }
  testEnv.sh(`${COMMITLINT_COMMAND} --from ${initialCommit} --to main`);
  expect(testEnv.git("status", "--porcelain")).toBe("");
  expect(testEnv.read("src/shared.js")).toBe("export default 2 + 2;\n");
  expect(readdirSync(join(testEnv.repo, "src"))).toHaveLength(17);

  for (const args of [
    ["ls"],
    ["ls", "--json"],
    ...["show", "logs"].flatMap((command) => [
      [command, "question"],
      [command, "top"],
    ]),
  ]) {
    const { stdout } = await testEnv.squads(args);
    expect(stdout).toContain("$(touch $HOME/owned)");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  }

  await testEnv.squads(["open", "top"]);
  const cleanResults = await testEnv.runJson("clean");
  expect(cleanResults.map(({ why, action }) => `${why} ${action}`)).toEqual(Array(19).fill("merged removed"));
  expect(readdirSync(join(testEnv.stateDirectory, "worktrees"))).toEqual([blockedLane.name]);
  await expect.poll(() => readdirSync(join(testEnv.stateDirectory, "trash"))).toEqual([]);
  expect(testEnv.git("branch", "--format=%(refname:short)")).toBe(`main\n${blockedLane.branch}`);
  expect(existsSync(join(testEnv.home, "owned"))).toBe(false);
});
