import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { streamFilePatches } from "../../src/api/review/change.ts";
import { findExecutable } from "../../src/system/env.ts";
import { cloneLane, ORIGINAL_LANE } from "../support/clone-lanes.ts";
import { getLaneDirectory, runFailedLane, runFinishedLane, startHangingLane } from "../support/lanes.ts";
import { createTestEnvironment, DONE_STEP } from "../support/test-environment.ts";

/** Returns a function that runs a command with --json, and also returns how many git processes it started. */
function countGitProcesses(testEnv) {
  const logPath = join(testEnv.root, "git-calls");
  testEnv.stubCommand("git", `echo >> '${logPath}'; exec '${findExecutable("git", process.env)}' "$@"`);
  return async (...args) => {
    testEnv.write(logPath, "");
    return { json: await testEnv.runJson(...args), processCount: testEnv.read(logPath).length };
  };
}

test("compares 100 unmerged lanes with their target in a constant number of git processes", async () => {
  await using testEnv = await createTestEnvironment({ files: { shared: "0\n", edited: "0\n" } });
  await runFinishedLane(testEnv, ORIGINAL_LANE, "echo new > new");
  const sharedPaths = ["edited", "shared", "shared"];
  cloneLane(testEnv, 100, (index) => ({ [sharedPaths[index] ?? `${index}`]: index + 1 }));
  // The target conflicts with lane-0, and has squashes of lane-3 and of lane-4, which it then edits.
  testEnv.sh(`echo user > edited; echo 4 > 3; echo 5 > 4; git add -A; git commit -qm Squash
    echo later > 4; git commit -qam Edit`);
  const run = countGitProcesses(testEnv);

  const cold = await run("ls");
  const describeLane = ({ name, merged, conflicts }) =>
    merged || conflicts.paths.length + conflicts.lanes.length > 0 ? [[name, merged || conflicts]] : [];
  const expected = {
    "lane-0": { paths: ["edited"], lanes: [] },
    "lane-1": { paths: [], lanes: ["lane-2"] },
    "lane-2": { paths: [], lanes: ["lane-1"] },
    "lane-3": true,
    "lane-4": true,
  };
  expect(cold.json).toHaveLength(101);
  expect(Object.fromEntries(cold.json.flatMap(describeLane))).toEqual(expected);
  expect(cold.processCount).toBeLessThan(25);
  expect(await run("ls")).toEqual({ json: cold.json, processCount: 2 });

  // A lane whose blob is missing must not hide the status of the others.
  testEnv.sh(`tree=$(printf '100644 blob %040d\\tshared\\n' 1 | git mktree --missing)
    git update-ref refs/heads/squads/lane-50 $(git commit-tree -m Broken -p squads/lane-50 $tree)`);
  rmSync(join(testEnv.stateDirectory, "merge-status"), { recursive: true });
  expect(Object.fromEntries((await testEnv.runJson("ls")).flatMap(describeLane))).toEqual(expected);
});

test("clean --dry-run starts no git process per unmerged lane after the target has moved", async () => {
  await using testEnv = await createTestEnvironment();
  await runFinishedLane(testEnv, ORIGINAL_LANE, "echo new > new");
  cloneLane(testEnv, 99, (index) => ({ "README.md": index }));
  testEnv.sh("echo user > user; git add -A; git commit -qm User");
  const { json, processCount } = await countGitProcesses(testEnv)("clean", "--dry-run");
  expect(json).toEqual([]);
  expect(processCount).toBeLessThan(15);
});

test("ls publishes a manual commit in a worktree, although it caches the other lanes", async () => {
  await using testEnv = await createTestEnvironment();
  await runFinishedLane(testEnv, ORIGINAL_LANE, "echo new > new");
  cloneLane(testEnv, 110);
  const { worktree } = await runFailedLane(testEnv, "blocked", "echo a > a");
  await testEnv.runJson("ls");
  testEnv.sh("git add -A; git commit -qm Manual", worktree);
  await testEnv.runJson("ls");
  expect(testEnv.git("log", "-1", "--format=%s", "squads/blocked")).toBe("Manual");
});

test("stores ten checkpoints of a growing 1 MB file in under 2 MB, and restores them", async () => {
  await using testEnv = await createTestEnvironment();
  const laneDirectory = getLaneDirectory(testEnv, "growing");
  const versions = Array.from({ length: 10 }, (_, index) => `version-${index}`);
  const steps = versions.flatMap((version) => [
    { sh: `[ -e data ] || head -c 780000 /dev/urandom | base64 > data; echo ${version} >> data` },
    { until: version },
  ]);
  await startHangingLane(testEnv, expect, "growing", [[...steps, DONE_STEP]]);
  const readLastLine = (id) =>
    testEnv.sh(`git --git-dir=checkpoints.git show ${id}:files/data | tail -n 1`, laneDirectory);
  for (const version of versions) {
    await expect.poll(() => readLastLine("main"), { interval: 300 }).toBe(version);
    testEnv.release(version);
  }
  expect(await testEnv.runJson("wait", "growing")).toMatchObject([{ state: "done", worktree: null }]);

  expect(Number.parseInt(testEnv.sh("du -sk checkpoints.git", laneDirectory), 10)).toBeLessThan(2 * 1024);
  const lastLines = (await testEnv.runJson("checkpoints", "growing")).map(({ id }) => readLastLine(id));
  expect(lastLines.filter((line) => line.startsWith("version-"))).toEqual(versions);
  await testEnv.runJson("restore", "growing", "--to", "../restored");
  expect(testEnv.git("hash-object", "../restored/data")).toBe(testEnv.git("rev-parse", "squads/growing:data"));
});

test("diff --json streams a patch that is larger than the heap", async () => {
  await using testEnv = await createTestEnvironment();
  await runFinishedLane(
    testEnv,
    "large",
    `for n in 1 2 3 4; do yes "$n é $(printf %0200d 0)" | head -n 60000 > $n; done`,
  );
  const env = { NODE_OPTIONS: "--max-old-space-size=32" };
  const { json } = await testEnv.squads(["diff", "--json", "large"], { env });
  const { stdout } = await testEnv.squads(["diff", "large"], { env });
  expect(stdout.length).toBeGreaterThan(48_000_000);
  expect({ ...json, patch: json.patch === stdout }).toEqual({
    patch: true,
    heldBack: [],
    renamedInTarget: [],
    tip: testEnv.git("rev-parse", "squads/large"),
  });
});

test("the page gets every file of a large change, and patches only up to its limit", async () => {
  await using testEnv = await createTestEnvironment();
  await runFinishedLane(testEnv, "large", "for n in $(seq 100 149); do printf '%0400000d\\n' $n > $n; done");
  const options = { cwd: testEnv.repo, env: testEnv.env, sinceLastReview: false };
  const files = (await Array.fromAsync(streamFilePatches("large", options))).flatMap((part) => part.files ?? []);
  expect(files.map(({ path }) => Number(path))).toEqual(Array.from({ length: 50 }, (_, index) => 100 + index));
  // 30 patches of 400 kB are the first to exceed 12 MB.
  expect(files.map(({ path, patch }) => patch?.endsWith(`${path}\n`) ?? null)).toEqual([
    ...Array(30).fill(true),
    ...Array(20).fill(null),
  ]);
});
