import { execFileSync, spawn, spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { DIST_DIRECTORY } from "./test-environment.ts";

const NOBODY = { uid: 65534, gid: 65534 };

/**
 * The accounts to test as. A suite that runs as root also runs as `nobody`, unless that account cannot read Node.js
 * or this repository. A suite that is not run as root is the unprivileged case itself.
 */
export const TEST_USERS =
  process.getuid() === 0 &&
  spawnSync(process.execPath, ["--check", join(import.meta.dirname, "step-agent.js")], NOBODY).status === 0
    ? ["the current user", "nobody"]
    : ["the current user"];

/** Runs a squads command with `--json` as one of `TEST_USERS`, and returns the parsed output. */
export async function runJsonAs(user, testEnv, command, ...args) {
  if (user !== "nobody") return testEnv.runJson(command, ...args);
  const topDirectory = dirname(testEnv.root);
  cpSync(DIST_DIRECTORY, join(topDirectory, "dist"), { recursive: true });
  execFileSync("chown", ["-hR", `${NOBODY.uid}:${NOBODY.gid}`, topDirectory]);
  try {
    const cliArgs = [join(topDirectory, "dist/cli.js"), command, "--json", ...args];
    const options = { ...NOBODY, cwd: testEnv.repo, env: testEnv.env };
    return JSON.parse(
      await text(spawn(process.execPath, cliArgs, { ...options, stdio: ["ignore", "pipe", "ignore"] }).stdout),
    );
  } finally {
    // The supervisor may still be deleting files, which makes chown exit 1.
    spawnSync("chown", ["-hR", "0:0", topDirectory]);
  }
}
