import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ignoreErrorCodes } from "../../src/core/errors.ts";
import { createScratchEnv } from "../../src/drill/scratch-env.ts";
import { waitUntil } from "../../src/system/clock.ts";
import { CLI_PATH } from "./test-environment.ts";

/**
 * Creates a store and a database, with `testEnv` as the submitter. Each worker is a simulated machine with its own
 * home and state directory.
 */
export async function createCluster(
  testEnv,
  postgres,
  { provider = "claude", databaseHost = undefined, failoverTimeout = "10s" } = {},
) {
  const database = await postgres.createDatabase();
  const store = join(testEnv.root, "store.git");
  testEnv.git("init", "--quiet", "--bare", store);
  Object.assign(testEnv.env, { SQUADS_DATABASE_URL: postgres.getUrl(database, databaseHost), SQUADS_STORE_URL: store });
  const machines = new Map();

  function createMachine(name) {
    const directory = join(testEnv.root, `machine-${name}/`);
    const home = join(directory, "home");
    const scratchEnv = createScratchEnv(provider, { home, url: testEnv.server.url, path: testEnv.env.PATH });
    const env = { ...testEnv.env, ...scratchEnv, SQUADS_HOME: join(directory, "state"), MACHINE: name };
    testEnv.write(join(home, ".config/squads/config.yaml"), `failoverTimeout: ${failoverTimeout}\n`);
    /** Every process that was started on the machine has its directory in its environment or its arguments. */
    const listPids = () =>
      execFileSync("ps", ["axeww", "-o", "pid=,stat=,command="], { encoding: "utf8", maxBuffer: Infinity })
        .split("\n")
        .filter((line) => line.includes(directory) && !/^\s*\d+ Z/.test(line))
        .map((line) => Number.parseInt(line, 10));
    const signalAll = (signal) => {
      const pids = listPids();
      for (const pid of pids) ignoreErrorCodes(["ESRCH"], () => process.kill(pid, signal));
      return pids.length;
    };

    const machine = {
      name,
      home,
      stateDirectory: env.SQUADS_HOME,
      log: "",
      process: null,
      exit: null,
      listPids,
      signalAll,
      /** Starts `squads worker`, and by default waits until it is ready. `wrapper` is a command prefix. */
      async startWorker(flags = [], { wrapper = [], env: overrides = {}, waitForReady = true } = {}) {
        const [command, ...args] = [...wrapper, process.execPath, CLI_PATH, "worker", "--name", name, ...flags];
        const child = spawn(command, args, {
          cwd: "/",
          env: { ...env, ...overrides },
          stdio: ["ignore", "pipe", "pipe"],
        });
        const logOffset = machine.log.length;
        for (const stream of [child.stdout, child.stderr]) {
          stream.setEncoding("utf8").on("data", (text) => {
            machine.log += text;
          });
        }
        machine.process = child;
        machine.exit = once(child, "exit").then(([code]) => code);
        const isReady = () => machine.log.includes("is ready", logOffset);
        if (waitForReady) await waitUntil(() => isReady() || child.exitCode !== null, 60_000);
        if (waitForReady && !isReady()) throw new Error(`Worker ${name} did not start:\n${machine.log}`);
        return machine;
      },
      /** Sends SIGTERM to the worker, and returns its exit code. */
      stopWorker() {
        machine.process.kill("SIGTERM");
        return machine.exit;
      },
      /** Kills every process at once, as a power failure does. */
      async crash() {
        signalAll("SIGSTOP");
        await waitUntil(() => signalAll("SIGKILL") === 0);
        await machine.exit;
      },
    };
    machines.set(name, machine);
    return machine;
  }

  const getMachine = (name) => machines.get(name) ?? createMachine(name);
  return {
    store,
    database,
    getMachine,
    startWorker: (name, ...args) => getMachine(name).startWorker(...args),
    /** Submits a lane in the background. */
    async submit(name, ...flags) {
      const result = await testEnv.squads([
        "run",
        "--remote",
        "-b",
        "--json",
        "--name",
        name,
        "--task",
        "Do the work",
        ...flags,
      ]);
      if (result.code !== 0) throw new Error(`Could not submit ${name}:\n${result.stderr}`);
      return result;
    },
    setStoreAvailable: (isAvailable) =>
      isAvailable ? renameSync(`${store}.down`, store) : renameSync(store, `${store}.down`),
    query: (sql) => postgres.query(database, sql),
    getLaneId: (name) =>
      JSON.parse(readFileSync(join(testEnv.stateDirectory, "lanes", name, "journal.jsonl"), "utf8").split("\n", 1)[0])
        .metadata.id,
    formatLogs: () => Array.from(machines.values(), ({ name, log }) => `--- worker ${name}\n${log}`).join(""),
    async [Symbol.asyncDispose]() {
      for (const machine of machines.values()) await machine.crash();
      // Otherwise the test environment would wait for the dead workers to stop their lanes.
      const lanes = await testEnv.listLanes({ all: true });
      for (const { name } of lanes.filter(({ remote }) => remote))
        rmSync(join(testEnv.stateDirectory, "lanes", name), { recursive: true });
    },
  };
}

/** Replaces the fake provider with `step-agent.js`, which takes `stepCount` steps. Returns a reader of its trace. */
export function installStepAgent(testEnv, { stepCount, stepMs }) {
  const tracePath = join(testEnv.env.FAKE, "trace");
  const agentPath = join(import.meta.dirname, "step-agent.js");
  testEnv.stubCommand("claude", `exec node '${agentPath}' ${stepCount} ${stepMs} "$@"`);
  testEnv.write(tracePath, "");
  return (lane) =>
    readFileSync(tracePath, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter((entry) => entry.lane === lane);
}
