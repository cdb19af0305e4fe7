#!/usr/bin/env node
// This file runs before the rest of the bundle is loaded, so it imports as little as possible.
import { existsSync } from "node:fs";
import { prestartWatchdog } from "../api/prestart.ts";
import { ignoreNotFound } from "../core/errors.ts";
import { enableCodeCache } from "../system/code-cache.ts";
import { getCodeCacheDirectory, getStateDirectory } from "../system/directories.ts";

const argv = process.argv.slice(2);
const stateDirectory = getStateDirectory(process.env, ignoreNotFound(() => process.cwd()) ?? "/");
// With these arguments, a command waits for standard input first, or does little of its usual work.
const command = argv.some((arg) => /^(-|-h|--help|--dry-run|--remote)$/.test(arg)) ? undefined : argv[0];
const saveCodeCache = enableCodeCache(
  getCodeCacheDirectory(stateDirectory, process.env),
  command?.match(/^[a-z]+$/)?.[0] ?? "other",
);
const watchdog = command === "run" && existsSync(stateDirectory) ? prestartWatchdog(stateDirectory) : null;
void import("./run-program.ts").then(async ({ runProgram }) => {
  using _watchdog = watchdog;
  await runProgram(argv);
  if (!process.exitCode) saveCodeCache();
});
