import { globSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";
import { UnitTestsLastSequencer } from "./test/support/sequencer.ts";

const options = {
  testTimeout: 120_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 30_000, interval: 50 } },
};

const TEST_PATTERN = "test/**/*.test.ts";
/** A file that uses Vitest's mocks gets a worker of its own. The others share workers, and their loaded modules. */
const mockingFiles = globSync(TEST_PATTERN).filter((path) => /\bvi\./.test(readFileSync(path, "utf8")));

export default defineConfig({
  test: {
    globalSetup: "test/support/build.ts",
    // The tests mostly wait for other processes, so more of them than cores can run at once.
    maxWorkers: 3,
    sequence: { sequencer: UnitTestsLastSequencer },
    projects: [
      { test: { ...options, name: "shared", include: [TEST_PATTERN], exclude: mockingFiles, isolate: false } },
      { test: { ...options, name: "isolated", include: mockingFiles } },
    ],
  },
});
