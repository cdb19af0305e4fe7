import parseDuration from "parse-duration";
import * as v from "valibot";
import { SquadsError } from "../core/errors.ts";
import { type ProviderName, providerNames, type Settings } from "../core/settings.ts";
import { truncateToLine } from "../core/text.ts";
import { DAY, MINUTE } from "../core/units.ts";

/** Settings as users write them: in flags, in files and in calls to the library. */
export interface Options {
  /** `claude`, `codex`, `gemini` or `opencode`. */
  provider?: string;
  model?: string;
  effort?: string;
  /** Passed to the provider on every attempt. */
  args?: string[];
  /** `PROVIDER` or `PROVIDER:MODEL`. */
  fallback?: string;
  access?: "workspace" | "full";
  /** The access of `setup`, `verify` and git hooks. Default: the same as `access`. */
  hookAccess?: "workspace" | "full";
  allowHost?: string[];
  allowWrite?: string[];
  retries?: number;
  outageWait?: Duration;
  limitWait?: Duration;
  stall?: Duration;
  timeout?: Duration;
  /** In US dollars. */
  budget?: number;
  setup?: string;
  verify?: string;
  notify?: string;
  hookTimeout?: Duration;
  keep?: boolean;
  /** Merge into the target when the agent has finished. */
  merge?: boolean;
  disposable?: string[];
  maxParallel?: number;
  maxParallelVerify?: number;
  spare?: boolean;
}

/** `90s`, `20m`, `1h30m`, or a number of minutes. */
export type Duration = string | number;

/** Validates `value` and returns the setting. `location` is the flag, or the file and line, for the error message. */
export function parseOption<K extends keyof Settings>(key: K, value: unknown, location: string): Settings[K] {
  const { schema, expected } = optionDefinitions[key];
  const result = v.safeParse(schema, value);
  if (result.success) return result.output as Settings[K];
  throw new SquadsError(
    "invalid-setting",
    `${location}: invalid value ${truncateToLine(JSON.stringify(value) ?? String(value), 80)}`,
    `Expected ${expected}.`,
  );
}

/** Returns the settings that `options` defines. */
export function parseOptions(options: Options): Partial<Settings> {
  const keys = optionKeys.filter((key) => options[key] !== undefined);
  return Object.fromEntries(keys.map((key) => [key, parseOption(key, options[key], toFlagName(key))]));
}

export function toFlagName(key: string): string {
  return `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

interface OptionParser<T> {
  schema: v.GenericSchema<unknown, T>;
  expected: string;
  /** The values that the JSON Schema lists. */
  choices?: string[];
}

const trimmedString = v.pipe(v.string(), v.trim(), v.nonEmpty(), v.excludes("\0"));
const lowercaseString = v.pipe(trimmedString, v.toLowerCase());
const decimal = v.union([v.number(), v.pipe(trimmedString, v.regex(/^\+?(\d+\.?\d*|\.\d+)$/), v.toNumber())]);
/** A value that starts with a dash would reach the provider as a flag. */
const argumentValue = v.pipe(
  v.union([trimmedString, v.pipe(v.number(), v.transform(String))]),
  v.regex(/^[^-\s\p{Cc}][^\p{Cc}]*$/u),
);

const providersByVendor = new Map([
  ["anthropic", "claude"],
  ["openai", "codex"],
  ["google", "gemini"],
]);
const provider: v.GenericSchema<unknown, ProviderName> = v.pipe(
  lowercaseString,
  v.transform((name) => providersByVendor.get(name) ?? name),
  v.picklist(providerNames),
);

const command: OptionParser<string> = {
  schema: v.pipe(trimmedString, v.maxLength(100_000)),
  expected: "a shell command. In YAML, put it in quotes",
};
const boolean: OptionParser<boolean> = {
  schema: v.union([
    v.boolean(),
    v.pipe(
      lowercaseString,
      v.picklist(["true", "false", "yes", "no"]),
      v.transform((answer) => answer === "true" || answer === "yes"),
    ),
  ]),
  expected: "true or false",
};

function defineInteger(minimum: number): OptionParser<number> {
  return { schema: v.pipe(decimal, v.integer(), v.minValue(minimum)), expected: `an integer, ${minimum} or more` };
}

function defineDuration(minimum: 0 | 1): OptionParser<number> {
  const units = /^(\d+(\.\d+)? ?(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?) ?)+$/;
  const minutes = v.pipe(
    decimal,
    v.transform((count) => Math.round(count * MINUTE)),
  );
  const withUnits = v.pipe(
    lowercaseString,
    v.maxLength(40),
    v.regex(units),
    v.transform((text) => Math.round(parseDuration(text) ?? Number.NaN)),
  );
  return {
    schema: v.pipe(v.union([minutes, withUnits]), v.minValue(minimum), v.maxValue(365 * DAY)),
    expected: `a duration such as 90s, 20m or 1h30m${minimum ? ", above zero and" : ","} up to a year`,
  };
}

function defineList(item: v.GenericSchema<unknown, string>, expected: string): OptionParser<string[]> {
  const single = v.pipe(
    item,
    v.transform((value) => [value]),
  );
  return { schema: v.union([v.array(item), single]), expected };
}

const directory = v.pipe(
  trimmedString,
  v.transform((path) => path.replace(/^\.?\/|\/$/g, "")),
);
const accessLevel = {
  schema: v.pipe(lowercaseString, v.picklist(["workspace", "full"])),
  expected: "workspace or full",
  choices: ["workspace", "full"],
};
const hostPattern = v.pipe(
  lowercaseString,
  v.regex(/^([\w*.-]+|\[[\da-f:]+\])(:[1-9]\d*)?$/),
  v.check((pattern) => Number(/:(\d+)$/.exec(pattern)?.[1] ?? 0) <= 65_535),
);
const fallback = v.pipe(
  trimmedString,
  v.transform((text) => text.split(/:(.*)/s)),
  v.transform(([name, model]): { provider: unknown; model: unknown } => ({ provider: name, model: model || null })),
  v.object({ provider, model: v.nullable(argumentValue) }),
);

/** The parser and description of every setting. `--help` and the JSON Schema are generated from this. */
export const optionDefinitions: {
  [K in keyof Settings]: OptionParser<NonNullable<Settings[K]>> & { description: string };
} = {
  provider: {
    schema: provider,
    choices: [...providerNames, ...providersByVendor.keys()],
    expected: `one of ${providerNames.join(", ")}`,
    description: "the agent CLI to run",
  },
  model: { schema: argumentValue, expected: "a model's name", description: "the provider's model" },
  effort: {
    schema: v.pipe(argumentValue, v.toLowerCase()),
    expected: "a level such as high",
    description: "the model's reasoning effort",
  },
  args: {
    schema: v.array(v.union([v.pipe(v.string(), v.excludes("\0")), v.pipe(v.number(), v.transform(String))])),
    expected: "a list of arguments",
    description: "arguments for the provider, on every attempt",
  },
  fallback: {
    schema: fallback,
    expected: `PROVIDER or PROVIDER:MODEL, where PROVIDER is one of ${providerNames.join(", ")}`,
    description: "the provider that continues the work if the first one cannot",
  },
  access: { ...accessLevel, description: "workspace: run in the sandbox; full: no sandbox and no checks" },
  hookAccess: {
    ...accessLevel,
    description: "workspace or full, for setup, verify and git hooks; by default as --access",
  },
  allowHost: {
    ...defineList(hostPattern, "a host such as example.com or localhost:5432, with no scheme or path"),
    description: "a host that the sandbox may reach; localhost:PORT opens one port of this machine",
  },
  allowWrite: { ...defineList(trimmedString, "a directory"), description: "a directory that the sandbox may write to" },
  retries: { ...defineInteger(0), description: "limit on consecutive retries without progress" },
  outageWait: { ...defineDuration(0), description: "how long to wait for an unreachable or overloaded provider" },
  limitWait: { ...defineDuration(0), description: "how long to wait for a usage limit to reset" },
  stall: { ...defineDuration(1), description: "end an attempt that makes no progress for this long" },
  timeout: {
    ...defineDuration(1),
    description: "limit on the lane's total time, excluding the queue and system sleep",
  },
  budget: {
    schema: v.pipe(decimal, v.finite(), v.gtValue(0)),
    expected: "an amount in US dollars, such as 2.50",
    description: "limit on the lane's total cost, in US dollars",
  },
  setup: { ...command, description: "run in the worktree before the agent, and after a rebuild" },
  verify: { ...command, description: "must pass for the lane to be done; its output goes back to the agent" },
  notify: { ...command, description: "run when the lane ends or starts a long wait, and when its batch ends" },
  hookTimeout: { ...defineDuration(1), description: "limit on one run of the setup or verify command" },
  keep: { ...boolean, description: "keep the worktree after a clean finish" },
  merge: { ...boolean, description: "merge into the target when finished, as merge --fix does" },
  disposable: {
    ...defineList(directory, "directory names, paths or globs"),
    description: "ignored directories that need not be saved",
  },
  maxParallel: { ...defineInteger(1), description: "how many lanes run at once on this machine" },
  maxParallelVerify: { ...defineInteger(1), description: "how many verify commands run at once in one repository" },
  spare: { ...boolean, description: "keep a worktree checked out ahead of time for a large repository" },
};

export const optionKeys = Object.keys(optionDefinitions) as (keyof Settings)[];

/** The settings of remote lanes, which only the user's own file may contain. See `readClusterSettings`. */
export const clusterOptionDescriptions = {
  databaseUrl: "the PostgreSQL database that queues remote lanes",
  storeUrl: "the private git repository that stores remote lanes",
  failoverTimeout: "how long a worker may be silent before its lanes move to another",
};
