import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Env } from "./env.ts";

/** Returns the directory that holds all of squads' state. */
export function getStateDirectory(env: Env, cwd: string): string {
  return resolve(cwd, env.SQUADS_HOME || join(env.XDG_STATE_HOME || join(getUserHome(env), ".local/state"), "squads"));
}

/** Returns the directory for `enableCodeCache`. It holds executable code, so no lane may write to it. */
export function getCodeCacheDirectory(stateDirectory: string, env: Env): string {
  return env.SQUADS_CODE_CACHE || join(stateDirectory, "code-cache");
}

export function getUserSettingsPath(env: Env): string {
  return join(getConfigHome(env), "squads/config.yaml");
}

export function getConfigHome(env: Env): string {
  return env.XDG_CONFIG_HOME || join(getUserHome(env), ".config");
}

export function getUserHome(env: Env): string {
  return env.HOME || homedir();
}

/** Creates a directory with mode 0700 if it is missing, and returns its path. */
export function ensurePrivateDirectory(...parts: string[]): string {
  const path = join(...parts);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return path;
}

/** Whether `path` is `directory` or one of its descendants. */
export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(directory === "/" ? directory : `${directory}/`);
}
