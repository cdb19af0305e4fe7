import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "tsdown";

/**
 * Builds the bundle that the tests run, and returns a function that deletes it. Each test run has its own bundle, so
 * that it is never stale and never changes while a lane is using it.
 */
export async function setup() {
  const cacheDirectory = join(import.meta.dirname, "../../.cache");
  mkdirSync(cacheDirectory, { recursive: true });
  const outDir = mkdtempSync(join(cacheDirectory, "dist-"));
  await build({ outDir, dts: false, logLevel: "error" });
  process.env.SQUADS_TEST_DIST = outDir;
  process.env.SQUADS_TEST_CODE_CACHE = mkdtempSync(join(cacheDirectory, "code-"));
  await fillCodeCache();
  return () => {
    for (const path of [outDir, process.env.SQUADS_TEST_CODE_CACHE]) rmSync(path, { recursive: true, force: true });
  };
}

/** The first process to write the cache decides its content, and in a test that could be one that does little. */
async function fillCodeCache() {
  const { createTestEnvironment, createWriteStep, DONE_STEP } = await import("./test-environment.ts");
  await using testEnv = await createTestEnvironment();
  testEnv.setAgentScript([[createWriteStep(), DONE_STEP]]);
  await testEnv.runJson("run", "--name", "lane", "Do the work");
  for (const command of ["wait", "resume", "merge", "rm"]) await testEnv.runJson(command, "lane");
}
