import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Settings } from "../core/settings.ts";
import { isWithin } from "../system/directories.ts";
import type { Env } from "../system/env.ts";
import { listCredentialPaths } from "./credentials.ts";
import { getUrlHosts } from "./hosts.ts";
import { getPackageManagerAccess } from "./package-managers.ts";
import { createMountPoint, resolveRealPath } from "./paths.ts";
import { type HostRule, type PathMode, type PathRule, toRules } from "./rules.ts";

/** What a sandbox confines, and the directories that belong to it. */
export interface SandboxScope {
  /** The caller's environment, which locates the home directory, caches, registries and the upstream proxy. */
  env: Env;
  settings: Pick<Settings, "access" | "hookAccess" | "allowHost" | "allowWrite">;
  /** squads' state directory. It is hidden, except for the paths below that lie inside it. */
  stateDirectory: string;
  /** Holds the sandbox's `/tmp`, private caches and sockets. Created on first use; the caller deletes it. */
  sandboxDirectory: string;
  /** Writable, and the working directory of each command. */
  workingDirectory: string;
  writablePaths: string[];
  /** These stay read-only even inside a cache or an `allowWrite` directory. */
  readOnlyPaths: string[];
}

export interface NetworkPolicy {
  hosts: HostRule[];
}

/** All paths are readable and none is writable, except as `paths` says. Only `hosts` are reachable. */
export interface SandboxPolicy extends NetworkPolicy {
  /** Real paths, parents before children. The deepest rule that contains a path applies to it. */
  paths: PathRule[];
}

/** What one command needs in addition to the scope, such as a provider's session store and API hosts. */
export interface ExtraAccess {
  paths: PathRule[];
  hosts: string[];
  /** Overrides the proxy variables of the caller's environment. */
  proxyEnv?: Env;
  /** The model endpoint, with the proxy variables of the route that the provider takes to it. */
  endpoint?: { url: string; proxyEnv: Env } | null;
}

/** Builds the policy for one command, and creates the writable directories that are missing. */
export function buildPolicy(scope: SandboxScope, extra: ExtraAccess = { paths: [], hosts: [] }): SandboxPolicy {
  const { env, settings } = scope;
  const packageManagers = getPackageManagerAccess(env);
  const protectedPaths = listProtectedPaths(scope);
  const caches = packageManagers.paths.filter(({ path }) => !overlapsAny(path, protectedPaths));
  for (const { path, mode } of [...caches, ...extra.paths, ...toRules("writable", settings.allowWrite)]) {
    if (["writable", "private", "temporary"].includes(mode)) createMountPoint(path);
  }
  const rules = [
    ...toRules("hidden", listCredentialPaths(env)),
    ...caches,
    ...extra.paths,
    ...toRules("read-only", scope.readOnlyPaths),
    ...toRules("writable", [...settings.allowWrite, ...scope.writablePaths, scope.workingDirectory]),
    ...toRules("hidden", [scope.stateDirectory]),
  ];
  // The scope's own directories may still be under construction.
  const ownPaths = new Set([...scope.readOnlyPaths, ...scope.writablePaths, scope.workingDirectory]);
  // Of two rules for the same path, the later one applies.
  const modes = new Map(
    rules
      .filter(({ path }) => ownPaths.has(path) || existsSync(path))
      .map((rule) => [resolveRealPath(rule.path), rule.mode]),
  );
  const proxyEnv = extra.proxyEnv ?? env;
  const { endpoint } = extra;
  return {
    paths: Array.from(modes, ([path, mode]) => ({ path, mode }))
      .filter(({ mode }) => mode !== "inherit")
      .sort((a, b) => a.path.length - b.path.length),
    hosts: [
      ...(endpoint ? getUrlHosts([endpoint.url]).map((pattern) => ({ pattern, proxyEnv: endpoint.proxyEnv })) : []),
      ...packageManagers.hosts,
      ...[...extra.hosts, ...settings.allowHost].map((pattern) => ({ pattern, proxyEnv })),
    ],
  };
}

/** Returns the part of `sandboxDirectory` that commands write to. It can be deleted while the sandbox's network runs. */
export function getDataDirectory(sandboxDirectory: string): string {
  return join(sandboxDirectory, "data");
}

export function listPaths({ paths }: SandboxPolicy, ...modes: PathMode[]): string[] {
  return paths.filter(({ mode }) => modes.includes(mode)).map(({ path }) => path);
}

/** Returns the real paths that only an explicit `allowWrite` may open: the user's repository and squads' state. */
export function listProtectedPaths({ readOnlyPaths, stateDirectory }: SandboxScope): string[] {
  return [stateDirectory, ...readOnlyPaths].map(resolveRealPath);
}

/** Whether `path` contains, or lies inside, any of `realPaths`. */
export function overlapsAny(path: string, realPaths: string[]): boolean {
  const realPath = resolveRealPath(path);
  return realPaths.some((other) => isWithin(other, realPath) || isWithin(realPath, other));
}
