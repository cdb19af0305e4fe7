import { spawn, spawnSync } from "node:child_process";
import { accessSync, constants, fstatSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { ignoreErrorCodes } from "../core/errors.ts";
import { getLanePaths } from "../storage/paths.ts";
import { ensurePrivateDirectory, getCodeCacheDirectory } from "../system/directories.ts";
import { type Env, findExecutable, getSystemPath, omitVariables } from "../system/env.ts";
import { listDirectory, openFile } from "../system/files.ts";
import { PROCESS_TAG_VARIABLE, WATCHDOG_VARIABLE } from "../system/processes.ts";

/** A lane fails when its supervisor has crashed this many times, each within a minute of the previous crash. */
export const MAX_SUPERVISOR_CRASHES = 8;

/** How long the watchdog waits for node or squads to be installed again. */
const MAX_UPDATE_SECONDS = 600;

/**
 * The watchdog is the supervisor's parent. It holds the lane's FIFO as descriptor 3, and restarts a supervisor that
 * crashed, one second later each time. Its arguments are a fallback path of node, and the supervisor's command.
 *
 * The supervisor of a queued lane prints a poll interval and exits, so that the lane costs only this shell. A line in
 * the FIFO ends the interval early. Bash can time out a read; in dash, the exit of a child interrupts one.
 *
 * The watchdog of an earlier version may start this version's supervisor, so keep the arguments and output compatible.
 */
const SCRIPT = `fallback=$1 node=$2 crashes=0 crashed_at=0
shift 2
while :; do
  waited=0
  until [ -x "$node" ] && [ -f "$SQUADS_SUPERVISOR" ]; do
    [ $waited -gt 0 ] || echo "$node or $SQUADS_SUPERVISOR is missing; waiting for an update to finish" >&2
    [ $waited -lt ${MAX_UPDATE_SECONDS} ] || exit 1
    sleep 1; waited=$((waited + 1))
    [ -x "$node" ] || [ ! -x "$fallback" ] || node=$fallback
  done
  if interval=$("$node" "$@" "$crashes"); then
    [ -n "$interval" ] || exit 0
    if [ -n "$BASH_VERSION" ]; then read -r -t "$interval" _ <&3
    else trap : CHLD; sleep "$interval" 3>&- & read -r _ <&3; kill $!; trap - CHLD; wait
    fi 2>/dev/null
  else
    echo "the supervisor exited with status $?" >&2
    now=$(date +%s)
    [ $((now - crashed_at)) -lt 60 ] || crashes=0
    [ $crashes -lt ${MAX_SUPERVISOR_CRASHES} ] || exit 1
    sleep $crashes
    crashes=$((crashes + 1)) crashed_at=$now
  fi
done`;

const SUPERVISOR_PATH = join(import.meta.dirname, "supervisor.js");

/** A supervisor is mostly idle, so these settings trade speed for memory. */
const LOW_MEMORY_FLAGS = ["--max-semi-space-size=1", "--v8-pool-size=1", "--disable-sigusr1"];
const LOW_MEMORY_ENV = { MALLOC_ARENA_MAX: "1", MALLOC_MMAP_THRESHOLD_: "32768", MALLOC_TOP_PAD_: "0" };

/**
 * The caller's variables are passed as the values of numbered variables. A shell drops variables with unusual names,
 * and those such as NODE_OPTIONS are meant for the agent, not for the supervisor.
 */
const ENCODED_ENV_PREFIX = "SQUADS_ENV_";

/** A watchdog whose supervisor starts up while the call is validated. Disposing of it lets the supervisor proceed. */
export interface Watchdog extends Disposable {
  /** Assigns a lane, which counts as supervised from then on. Without one, the watchdog exits. */
  assign(name: string): void;
}

/** Like `spawnWatchdog`, but returns null rather than create a state directory for a call that may yet be refused. */
export function spawnWatchdogEarly(stateDirectory: string, env: Env): Watchdog | null {
  return ignoreErrorCodes(["ENOENT", "ENOTDIR", "EACCES", "EROFS", "ENOSPC", "EDQUOT"], () => {
    accessSync(join(stateDirectory, "live"), constants.W_OK);
    return spawnWatchdog(stateDirectory, env);
  });
}

export function spawnWatchdog(
  stateDirectory: string,
  env: Env,
  codeCacheDirectory: string = getCodeCacheDirectory(stateDirectory, env),
): Watchdog {
  const PATH = getSystemPath(env);
  const fifoPath = getTemporaryFifoPath(stateDirectory);
  const errorsPath = `${fifoPath}.err`;
  // Opened before `mkfifo` runs, so that an unwritable directory fails with an error code.
  using errors = openFile(errorsPath, "a");
  using fifo = createFifo(fifoPath, PATH);

  // A package manager may delete this version of node, while the link on the PATH moves to the next.
  const fallbackNode = findExecutable("node", env) ?? "";
  const args = [fallbackNode, ...getSupervisorCommand("lane", stateDirectory)];
  // macOS hides a shell's environment from `ps`, so the variable is also passed as $0.
  const child = spawn("/bin/sh", ["-c", SCRIPT, `${WATCHDOG_VARIABLE}=1`, ...args], {
    cwd: "/",
    detached: true,
    stdio: ["pipe", "ignore", errors.fd, fifo.fd],
    env: {
      PATH,
      TZ: env.TZ,
      SQUADS_SUPERVISOR: SUPERVISOR_PATH,
      [WATCHDOG_VARIABLE]: "1",
      SQUADS_CODE_CACHE: codeCacheDirectory,
      ...LOW_MEMORY_ENV,
      ...encodeEnv(omitVariables(env, (name) => name === PROCESS_TAG_VARIABLE)),
    },
  });
  // If the watchdog fails to start, the FIFO has no reader, and the lane reads as interrupted.
  child.on("error", () => child.stdin?.destroy()).unref();
  return {
    assign(name) {
      const paths = getLanePaths(stateDirectory, name);
      renameSync(errorsPath, paths.supervisorErrors);
      renameSync(fifoPath, paths.livenessFifo);
    },
    [Symbol.dispose]() {
      for (const path of [fifoPath, errorsPath]) rmSync(path, { force: true });
      child.stdin?.destroy();
    },
  };
}

/** Holds a lane's FIFO in this process instead, so that the lane is live for as long as this process uploads it. */
export function holdLivenessFifo(stateDirectory: string, env: Env): Watchdog {
  let path = getTemporaryFifoPath(stateDirectory);
  const fifo = createFifo(path, getSystemPath(env));
  return {
    assign(name) {
      const { livenessFifo } = getLanePaths(stateDirectory, name);
      renameSync(path, livenessFifo);
      path = livenessFifo;
    },
    [Symbol.dispose]() {
      rmSync(path, { force: true });
      fifo[Symbol.dispose]();
    },
  };
}

function getTemporaryFifoPath(stateDirectory: string): string {
  return join(ensurePrivateDirectory(stateDirectory, "live"), `.${process.pid}-${process.hrtime.bigint()}`);
}

function createFifo(path: string, PATH: string): ReturnType<typeof openFile> {
  const { status, error, stderr } = spawnSync("mkfifo", ["-m", "600", path], { env: { PATH } });
  if (status !== 0) throw error ?? new Error(stderr.toString().trim());
  return openFile(path, "r+");
}

export function getSupervisorCommand(job: "lane" | "spare", ...args: string[]): [string, ...string[]] {
  return [process.execPath, ...LOW_MEMORY_FLAGS, SUPERVISOR_PATH, job, ...args];
}

/** Returns the lane whose FIFO this supervisor holds, and the environment that the lane was submitted with. */
export function readAssignment(stateDirectory: string): { name: string; env: Env } | null {
  const { ino } = fstatSync(3, { bigint: true });
  const isAssigned = (name: string): boolean =>
    statSync(getLanePaths(stateDirectory, name).livenessFifo, { bigint: true, throwIfNoEntry: false })?.ino === ino;
  const name = listDirectory(join(stateDirectory, "live")).find(isAssigned);
  return name === undefined ? null : { name, env: decodeEnv(process.env) };
}

function encodeEnv(env: Env): Env {
  const entries = Object.entries(env).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries.map(([name, value], index) => [ENCODED_ENV_PREFIX + index, `${name}=${value}`]));
}

function decodeEnv(env: Env): Env {
  const entries = Object.entries(env).filter(([name]) => name.startsWith(ENCODED_ENV_PREFIX));
  return Object.fromEntries(entries.map(([, entry = ""]) => entry.split(/=(.*)/s, 2)));
}
