import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { findExecutable } from "../../src/system/env.ts";
import { DONE_STEP } from "./test-environment.ts";

export const isRoot = process.getuid() === 0;
export const hasLfs = findExecutable("git-lfs", { PATH: "/usr/bin:/bin" }) !== null;

/** Runs a lane whose agent runs `script` and finishes. */
export function runFinishedLane(testEnv, name, script, ...flags) {
  testEnv.setAgentScript([[{ sh: script }, DONE_STEP]], name);
  return testEnv.runLane(name, ...flags);
}

/** Runs a lane whose agent runs `script` and reports that it is blocked. The agent finishes if it is resumed. */
export function runFailedLane(testEnv, name, script, ...flags) {
  testEnv.setAgentScript([[{ sh: script }, { answer: "STATUS: BLOCKED stuck" }], [DONE_STEP]], name);
  return testEnv.runLane(name, ...flags);
}

/** Starts a lane in the background, and returns it once its agent is running. */
export async function startHangingLane(testEnv, expect, name, attempts, ...flags) {
  testEnv.setAgentScript(attempts, name);
  await (flags.length > 0 ? testEnv.runLane(name, "-b", ...flags) : testEnv.startLane(name));
  await expect
    .poll(() => testEnv.getAgentCalls(name).length > 0 && findLastEvent(testEnv, name, "agent-spawned"))
    .toBeTruthy();
  return testEnv.show(name);
}

export const getLaneDirectory = (testEnv, name) => join(testEnv.stateDirectory, "lanes", name);
export const getWorktreePath = (testEnv, name) => join(testEnv.stateDirectory, "worktrees", name);

export function findLastEvent(testEnv, name, type) {
  const lines = readFileSync(join(getLaneDirectory(testEnv, name), "journal.jsonl"), "utf8").split("\n");
  return lines
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .findLast((event) => event.type === type);
}

/** Runs git in a lane's checkpoint repository. */
export function runStoreGit(testEnv, name, ...args) {
  return testEnv.git(`--git-dir=${join(getLaneDirectory(testEnv, name), "checkpoints.git")}`, ...args);
}

/** Returns the paths in a lane's newest checkpoint. */
export function listCheckpointFiles(testEnv, name) {
  if (!existsSync(join(getLaneDirectory(testEnv, name), "checkpoints.git/refs/heads/main"))) return [];
  const paths = runStoreGit(testEnv, name, "ls-tree", "-r", "--name-only", "main").split("\n");
  return paths.flatMap((path) => /^files\/(.*)/.exec(path)?.[1] ?? []);
}

/** Shell script that adds a submodule `sub`, containing `s.txt`, to the repository. */
export const ADD_SUBMODULE_SCRIPT = `git init -q ../upstream; echo upstream > ../upstream/s.txt
  git -C ../upstream add -A; git -C ../upstream commit -qm Upstream
  git config --global protocol.file.allow always
  git submodule --quiet add "$PWD/../upstream" sub; git commit -qm Submodule`;

/** Replaces the path `from` with `to` in every file of the repository and the state directory. */
export function replaceRootPath(testEnv, from, to) {
  const files = testEnv.sh(`grep -rlF '${from}' repo state`, testEnv.root).split("\n");
  for (const path of files.map((file) => join(testEnv.root, file)))
    testEnv.write(path, testEnv.read(path).replaceAll(from, to));
}
