import { defineConfig } from "tsdown";
import { deferredBuiltinsPlugin } from "./scripts/bundle-builtins.ts";
import { extrasPlugin } from "./scripts/bundle-extras.ts";
import { inkConfig } from "./scripts/bundle-ink.ts";
import { pgBossPlugin } from "./scripts/bundle-pg-boss.ts";

// Each file takes time to find and open, so the code that most commands need is grouped into four chunks. Each command,
// the other providers, YAML and Ink are still loaded on demand.
const groups = [
  // What the entry points run before the code cache is enabled. A group includes the imports of its modules.
  { name: "startup", test: /src\/(api\/prestart|system\/code-cache)\.ts$/ },
  {
    name: "lane",
    test: /src\/(supervisor\/(?!main|fence)|scheduler\/|storage\/(lane-writer|supervisor-errors)|worktree\/|providers\/claude\/).*(?<!\.d\.ts)$/,
  },
  {
    name: "library",
    test: /src\/(api\/(?!doctor|worker|review\/|subscribe)|merge\/|config\/(?!cluster-settings|settings-file|agent-file)).*(?<!\.d\.ts)$/,
  },
  { name: "terminal", test: /src\/cli\/((?!main|squads-cli-advice)[\w-]+|commands\/run)\.ts$/ },
];

export default defineConfig({
  entry: { cli: "src/cli/main.ts", supervisor: "src/supervisor/main.ts", index: "src/index.ts" },
  platform: "node",
  // Node.js has no API that caches the bytecode of an ES module's functions. See `src/system/code-cache.ts`.
  format: "cjs",
  outExtensions: () => ({ js: ".js", dts: ".d.ts" }),
  checks: { legacyCjs: false },
  // After an update, a running supervisor must not find a changed chunk under the old name, nor `ls` its old cache key.
  hash: "content",
  dts: true,
  deps: { onlyBundle: false },
  define: inkConfig.define,
  plugins: [deferredBuiltinsPlugin, inkConfig.plugins, pgBossPlugin, extrasPlugin],
  // Keep names for stack traces. Emit ASCII, because one non-ASCII character doubles a source string's size in memory.
  minify: { compress: { keepNames: { function: true, class: true } }, mangle: { keepNames: true } },
  outputOptions: { charset: "ascii", strict: true, dynamicImportInCjs: false, codeSplitting: { groups } },
  logLevel: "warn",
});
