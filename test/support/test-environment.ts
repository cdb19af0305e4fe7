import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type Script, startModelServer } from "../../src/drill/model-server.ts";
import { createScratchEnv } from "../../src/drill/scratch-env.ts";
import { findExecutable } from "../../src/system/env.ts";
import { buildAgentScript, FAKE_AGENT_PATH, readAgentCalls } from "./fake-agent.ts";
import { getPinnedBinDirectory, type PinnedName } from "./pinned.ts";

export const DIST_DIRECTORY = process.env.SQUADS_TEST_DIST ?? join(import.meta.dirname, "../../dist");
export const CLI_PATH = join(DIST_DIRECTORY, "cli.js");
/** The processes of one test run share their compiled code. */
const SHARED_CODE_CACHE = process.env.SQUADS_TEST_CODE_CACHE;

/** Loads the bundle with Node's own loader, because Vitest would transform it first. */
export const loadLibrary = () => createRequire(import.meta.url)(join(DIST_DIRECTORY, "index.js"));

const TASK = "Do the work";

/** Steps for the fake provider. See fake-agent.ts. */
export const DONE_STEP = { answer: "All set.\nSTATUS: DONE" };
export const DROPPED_CONNECTION_STEP = {
  error: "API Error: Connection lost mid-response. The response above may be incomplete.",
};
export const HANG_STEP = { hang: true };
export const createWriteStep = (file = "a.txt") => ({ sh: `echo ${file} > ${file}` });

interface TestEnvironmentOptions {
  /** The real provider to run. By default, `claude` is the fake. */
  provider?: PinnedName;
  /** The scripted model's replies to a real provider. */
  script?: Script;
  /** The files of the first commit. */
  files?: Record<string, string>;
  /** The name of the directory that contains the repository and the state directory. */
  directory?: string;
}

/** Returns false if every lane has ended by itself, which saves most tests the cost of a listing. */
function mayHaveProcesses(stateDirectory) {
  return globSync("lanes/*/journal.jsonl", { cwd: stateDirectory }).some((path) => {
    const states = readFileSync(join(stateDirectory, path), "utf8").match(/"type":"(submitted"|ended","state":"\w+)/g);
    return !/(done|empty|failed|stopped)$/.test(states?.at(-1));
  });
}

/** Creates a temporary home directory, a repository and a loopback model server. Inherits no environment variables. */
export async function createTestEnvironment(options: TestEnvironmentOptions = {}) {
  const temporaryDirectory = realpathSync(mkdtempSync(join(tmpdir(), "squads-test-")));
  const root = join(temporaryDirectory, options.directory ?? "w");
  const [repo, home, stateDirectory, bin, fakeDirectory] = ["repo", "home", "state", "bin", "fakes"].map((name) =>
    join(name === "bin" ? temporaryDirectory : root, name),
  );
  for (const directory of [repo, home, bin, fakeDirectory]) mkdirSync(directory, { recursive: true });

  const write = (path, content, mode = 0o644) => {
    const absolutePath = path.startsWith("/") ? path : join(repo, path);
    mkdirSync(dirname(absolutePath), { recursive: true });
    writeFileSync(absolutePath, content, { mode });
  };
  /** Puts a shell script on the PATH. Deletes an existing symlink first, or the write would overwrite its target. */
  const stubCommand = (name, body) => {
    rmSync(join(bin, name), { force: true });
    write(join(bin, name), `#!/bin/sh\n${body}\n`, 0o755);
  };
  for (const name of ["node", "npm", "npx", "git"]) symlinkSync(findExecutable(name, process.env), join(bin, name));
  // Keep tests away from the machine's power management.
  stubCommand("caffeinate", 'echo "$@" > "$FAKE/caffeinated"; exec cat');
  if (!options.provider) write(join(bin, "claude"), readFileSync(FAKE_AGENT_PATH), 0o755);

  const server = await startModelServer(options.script ?? (() => ({ say: "STATUS: DONE" })));
  const path = [bin, options.provider && getPinnedBinDirectory(options.provider), "/usr/bin", "/bin"]
    .filter(Boolean)
    .join(":");
  const provider = (options.provider ?? "claude").replace("-old", "");
  const env = {
    ...createScratchEnv(provider, { home, url: server.url, path }),
    SQUADS_HOME: stateDirectory,
    FAKE: fakeDirectory,
    // A package cache is writable in the sandbox, which lets the fake provider and hooks write to $FAKE.
    PIP_CACHE_DIR: fakeDirectory,
    GIT_CONFIG_NOSYSTEM: "1",
    ...(SHARED_CODE_CACHE && { SQUADS_CODE_CACHE: SHARED_CODE_CACHE, NODE_COMPILE_CACHE: SHARED_CODE_CACHE }),
  };
  write(join(home, ".gitconfig"), "[user]\nname = test\nemail = test@localhost\n[init]\ndefaultBranch = main\n");

  const runCommand = (command, args, cwd) =>
    execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: "pipe" }).trimEnd();
  const git = (...args) => runCommand("git", args, repo);
  const sh = (script, cwd = repo) => runCommand("/bin/sh", ["-ec", script], cwd);
  for (const [name, content] of Object.entries(options.files ?? { "README.md": "# Test\n" })) write(name, content);
  sh("git init --quiet; git add -A; git -c maintenance.auto=false commit --quiet --allow-empty -m Start");

  /** Starts the CLI. `result` resolves when it exits. */
  function launch(args, { cwd = repo, env: overrides = {}, input = undefined } = {}) {
    const child = spawn(process.execPath, [CLI_PATH, ...args], { cwd, env: { ...env, ...overrides } });
    child.stdin.on("error", () => child.stdin.destroy()).end(input);
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) {
      child[name].setEncoding("utf8").on("data", (text) => {
        output[name] += text;
      });
    }
    const result = once(child, "close").then(([code]) => ({
      code,
      ...output,
      json: args.includes("--json") && output.stdout ? JSON.parse(output.stdout) : undefined,
    }));
    return { child, output, result };
  }
  const squads = (args, overrides = undefined) => launch(args, overrides).result;
  /** Runs a command with --json, and returns the parsed output. */
  const runJson = async (command, ...args) => (await squads([command, "--json", ...args])).json;
  /** Calls a function of the library in this process, which saves a start of Node.js. */
  const callLibrary = (name, argument, options = {}) => loadLibrary()[name](argument, { ...options, env, cwd: repo });
  const listLanes = (options = {}) => loadLibrary().list({ env, cwd: repo, ...options });

  const startLane = (name) => loadLibrary().start({ name, task: TASK, env, cwd: repo });

  return {
    root,
    repo,
    home,
    stateDirectory,
    bin,
    env,
    server,
    write,
    stubCommand,
    git,
    sh,
    launch,
    squads,
    runJson,
    callLibrary,
    startLane,
    /** Runs a lane until it ends, and returns it. Without `flags` it uses the library, and otherwise the CLI. */
    async runLane(name, ...flags) {
      if (flags.length > 0) return runJson("run", "--name", name, "--task", TASK, ...flags);
      await startLane(name);
      return (await Array.fromAsync(callLibrary("follow", name))).at(-1).lane;
    },
    listLanes,
    show: (name) => callLibrary("show", name),
    readLog: (name) => readFileSync(join(stateDirectory, "lanes", name, "log"), "utf8"),
    read: (path) => readFileSync(path.startsWith("/") ? path : join(repo, path), "utf8"),
    /** Returns the paths of the files on a lane's branch. */
    listBranchFiles: (name) => git("ls-tree", "-r", "--name-only", `squads/${name}`).split("\n"),
    writeUserSettings: (yaml) => write(join(home, ".config/squads/config.yaml"), yaml),

    /** Sets the fake agent's steps, as one array per attempt. The last array is reused for later attempts. */
    setAgentScript: (attempts, lane = "any") => write(join(fakeDirectory, `${lane}.steps`), buildAgentScript(attempts)),
    /** Unblocks the step `{ until: name }`. */
    release: (name) => write(join(fakeDirectory, name), ""),
    /** Returns the recorded invocations of the fake agent for `lane`. */
    getAgentCalls: (lane) => readAgentCalls(fakeDirectory, lane),
    /** Returns a fingerprint of everything in the user's checkout that a lane must not change. */
    snapshotCheckout: () =>
      sh(`GIT_OPTIONAL_LOCKS=0 git status --porcelain --ignored --branch; git rev-parse HEAD; git stash list
          cksum .git/index .git/config "$HOME/.gitconfig"; find . -name .git -prune -o -type f -exec cksum {} + | sort`),
    /** Returns the command lines of the running processes that were started in this environment. */
    listProcesses: () =>
      execFileSync("ps", ["axeww", "-o", "stat=,pid=,command="], { encoding: "utf8", maxBuffer: Infinity })
        .split("\n")
        .filter((line) => line.includes(temporaryDirectory) && !line.startsWith("Z"))
        .map((line) => line.slice(0, 200)),

    async [Symbol.asyncDispose]() {
      const lanes = mayHaveProcesses(stateDirectory) ? await listLanes({ all: true, cwd: root }) : [];
      const unfinishedLanes = lanes.filter((lane) => lane.endedAt === null || lane.state === "interrupted");
      if (unfinishedLanes.length > 0) await squads(["stop", ...unfinishedLanes.map(({ name }) => name)], { cwd: root });
      await server[Symbol.asyncDispose]();
      const failures =
        existsSync(fakeDirectory) &&
        readdirSync(fakeDirectory).includes("failures") &&
        readFileSync(join(fakeDirectory, "failures"), "utf8");
      // Retry, because a supervisor or a background deletion may still be running.
      runCommand(
        "/bin/sh",
        ["-c", 'for try in 1 2 3 4 5; do chmod -R u+rwx "$0"; rm -rf "$0" && break; sleep 1; done', temporaryDirectory],
        "/",
      );
      if (failures) throw new Error(`Commands of the fake agent failed:\n${failures}`);
    },
  };
}
