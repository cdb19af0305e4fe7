import { existsSync, globSync, mkdirSync, readdirSync, statSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { createTestEnvironment, createWriteStep, DONE_STEP } from "../support/test-environment.ts";

test.concurrent("leaves nothing after a refused run", async ({ expect }) => {
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[DONE_STEP]]);
  await testEnv.runLane("first");
  for (const args of [["--unknown"], ["--name", "first", "Do the work"]])
    expect(await testEnv.squads(["run", ...args])).toMatchObject({ code: 2 });
  expect(readdirSync(join(testEnv.stateDirectory, "live"))).toEqual([]);
  await expect.poll(() => testEnv.listProcesses()).toEqual([]);
});

describe.concurrent("the code cache", () => {
  async function createUncachedEnvironment() {
    const testEnv = await createTestEnvironment();
    delete testEnv.env.SQUADS_CODE_CACHE;
    const cacheDirectory = join(testEnv.stateDirectory, "code-cache");
    const listCacheFiles = (profile) => globSync(join(cacheDirectory, `*.js-${profile}-*.bytecode`));
    return Object.assign(testEnv, { cacheDirectory, listCacheFiles });
  }

  test("is hidden from lanes, and written only by typical runs", async ({ expect }) => {
    await using testEnv = await createUncachedEnvironment();
    await testEnv.squads(["ls"]);
    expect(existsSync(testEnv.stateDirectory)).toBe(false);

    mkdirSync(testEnv.stateDirectory);
    for (const args of [["--help"], ["--unknown"], ["--dry-run", "Do the work"]])
      await testEnv.squads(["run", ...args]);
    expect(testEnv.listCacheFiles("run")).toEqual([]);

    testEnv.setAgentScript([[{ sh: `test -e '${testEnv.cacheDirectory}' || touch hidden` }, DONE_STEP]]);
    await testEnv.runJson("run", "--name", "lane", "Do the work");
    expect(testEnv.listBranchFiles("lane")).toContain("hidden");
    expect(testEnv.listCacheFiles("run")).not.toEqual([]);
    await expect.poll(() => testEnv.listCacheFiles("supervisor")).not.toEqual([]);
  });

  test("keeps valid files, replaces damaged ones, and then deletes those of earlier versions", async ({ expect }) => {
    await using testEnv = await createUncachedEnvironment();
    const obsoletePath = join(testEnv.cacheDirectory, "old.bytecode");
    mkdirSync(testEnv.stateDirectory);
    await testEnv.squads(["ls"]);
    testEnv.write(obsoletePath, "");
    utimesSync(obsoletePath, 0, 0);
    const paths = testEnv.listCacheFiles("ls");
    const readInodes = () => paths.map((path) => statSync(path).ino);
    const inodes = readInodes();
    await testEnv.squads(["ls"]);
    expect(readInodes()).toEqual(inodes);

    testEnv.write(paths[0], "damaged");
    truncateSync(paths[1], 100);
    expect(await testEnv.squads(["ls", "--json"])).toMatchObject({ code: 0, json: [], stderr: "" });
    expect(readInodes().map((inode, index) => inode !== inodes[index])).toEqual(paths.map((_, index) => index < 2));
    expect(existsSync(obsoletePath)).toBe(false);
  });
});

test
  .runIf(process.platform === "linux")
  .concurrent("starts the sandbox's network during the checkout", async ({ expect }) => {
    await using testEnv = await createTestEnvironment({
      files: { ".gitattributes": "slow filter=slow\n", slow: "1\n" },
    });
    testEnv.git("config", "filter.slow.smudge", 'until [ -e "$FAKE/go" ]; do sleep 0.1; done; cat');
    testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
    await testEnv.startLane("lane");
    try {
      await expect
        .poll(() => globSync("lanes/lane/**/namespace.json", { cwd: testEnv.stateDirectory }))
        .toHaveLength(1);
    } finally {
      testEnv.release("go");
    }
    expect(await testEnv.runJson("wait", "lane")).toMatchObject([{ state: "done" }]);
  });
