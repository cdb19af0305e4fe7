import { rmSync } from "node:fs";
import { join } from "node:path";
import { formatCount } from "../shared/report.ts";
import { buildSquadsCommand } from "../shared/tools.ts";
import { buildPrintCommand, createToolCallEvents, WAIT_AT_BARRIER } from "./agent-script.ts";
import { squadsLibrary as library } from "./library.ts";
import type { Options } from "./options.ts";
import { createLargeFixture, createSmallFixture, type RepositoryFixture } from "./repository-fixture.ts";
import { measureDuration, measureInterleaved } from "./rows.ts";
import { printTimeTable, type Times } from "./time-table.ts";

interface Step {
  /** The lane's condition at this step, for the row's label. */
  condition?: string;
  args: string[];
  call?(): Promise<unknown>;
  /** Unblocks the agent, so that it finishes during this step. */
  releasesBarrier?: true;
}

const LANE_PLACEHOLDER = "LANE";

/** Times every command and its library function over a lane's lifecycle, and prints them, slowest first. */
export async function measureCommands(options: Options): Promise<void> {
  const columns = new Map<string, Times[]>();
  const inputs = [
    { createFixture: createSmallFixture, changedFileCount: 5, rounds: options["slow-rounds"] },
    { createFixture: createLargeFixture, changedFileCount: Math.ceil(options.large / 25), rounds: 1 },
  ];
  for (const { createFixture, changedFileCount, rounds } of inputs) {
    await using fixture = await createFixture(options);
    prepareLifecycle(fixture, `git ls-files src | head -n ${changedFileCount}`);
    const samples = await measureInterleaved(rounds, {
      Command: () => timeLifecycle(fixture, false),
      Library: () => timeLifecycle(fixture, true),
    });
    for (const [interfaceName, times] of Object.entries(samples)) {
      columns.set(`${interfaceName}, ${formatCount(changedFileCount)} of ${fixture.sizeLabel} changed`, times);
    }
  }
  printTimeTable(columns);
}

/** Sets up a remote, and an agent that runs `commands` and edits the files that `listCommand` prints. */
export function prepareLifecycle(fixture: RepositoryFixture, listCommand: string, ...commands: string[]): void {
  fixture.sh("git clone --quiet --bare . ../remote.git; git remote add origin ../remote.git");
  fixture.stubCommand("gh", "cat > /dev/null; echo http://localhost/pull/1");
  const editScript = [...commands, `${listCommand} | while read -r file; do echo $$ >> "$file"; done`].join("; ");
  fixture.setAgentCommands(
    `if git diff --quiet; then ${editScript}; fi`,
    buildPrintCommand(...createToolCallEvents("Edited")),
    WAIT_AT_BARRIER,
  );
}

let laneCount = 0;

/** Takes one lane through every command, and returns the result of `measure` for each. */
export async function timeLifecycle(
  fixture: RepositoryFixture,
  useLibrary: boolean,
  measure = measureDuration,
): Promise<Times> {
  const name = `lane-${laneCount++}`;
  const times: Times = new Map();
  // `pr` refuses a lane whose base the remote lacks.
  fixture.sh("git push --quiet origin main");
  for (const { condition, args, call, releasesBarrier } of listSteps(fixture, name)) {
    const action = useLibrary
      ? call
      : () => fixture.timeCommand(buildSquadsCommand(...args.map((arg) => (arg === LANE_PLACEHOLDER ? name : arg))));
    if (!action) continue;
    using _barrier = releasesBarrier && fixture.releaseBarrier();
    const agentStarted = args.includes("--background") && fixture.waitForAgentSignal("start");
    const labelArgs = args.filter((arg, index) => index === 0 || (arg.startsWith("--") && !/name|task/.test(arg)));
    times.set(`\`${labelArgs.join(" ")}\`${condition ? `, ${condition}` : ""}`, await measure(action));
    if (await agentStarted) await fixture.waitForBackgroundWork();
    if (!condition?.includes("live") && !agentStarted) await fixture.waitForAllExits();
  }
  rmSync(join(fixture.root, "copy"), { recursive: true });
  return times;
}

function listSteps(fixture: RepositoryFixture, name: string): Step[] {
  const callOptions = { env: fixture.env, cwd: fixture.repo };
  const startOptions = { ...callOptions, name, task: "Do the work" };
  const runArgs = ["run", "--name", LANE_PLACEHOLDER, "--task", startOptions.task];
  const to = join(fixture.root, "copy");
  const listReadSteps = (condition: string): Step[] => [
    { condition, args: ["ls"], call: () => library.list(callOptions) },
    { condition, args: ["show", LANE_PLACEHOLDER], call: () => library.show(name, callOptions) },
    { condition, args: ["logs", LANE_PLACEHOLDER], call: () => Array.fromAsync(library.readLog(name, callOptions)) },
    { condition, args: ["diff", LANE_PLACEHOLDER], call: () => library.diff(name, callOptions) },
    {
      condition,
      args: ["diff", "--stat", LANE_PLACEHOLDER],
      call: () => library.diff(name, { ...callOptions, stat: true }),
    },
    { condition, args: ["checkpoints", LANE_PLACEHOLDER], call: () => library.checkpoints(name, callOptions) },
  ];
  const resumeAndWait = async (): Promise<unknown> =>
    library.resume(name, callOptions).then(() => library.wait([name], callOptions));
  return [
    { args: ["--help"] },
    { args: ["doctor"], call: () => library.doctor(callOptions) },
    { args: [...runArgs, "--dry-run"], call: () => library.plan(startOptions) },
    { args: [...runArgs, "--background"], call: () => library.start(startOptions) },
    ...listReadSteps("live"),
    { args: ["stop", LANE_PLACEHOLDER], call: () => library.stop([name], callOptions) },
    { args: ["restore", "--to", to, LANE_PLACEHOLDER], call: () => library.restore(name, { ...callOptions, to }) },
    { condition: "in place", args: ["restore", LANE_PLACEHOLDER], call: () => library.restore(name, callOptions) },
    { condition: "to done", args: ["resume", LANE_PLACEHOLDER], call: resumeAndWait, releasesBarrier: true },
    { condition: "done", args: ["wait", LANE_PLACEHOLDER], call: () => library.wait([name], callOptions) },
    ...listReadSteps("done"),
    { condition: "worktree removed", args: ["open", LANE_PLACEHOLDER], call: () => library.open(name, callOptions) },
    { args: ["pr", LANE_PLACEHOLDER], call: () => library.pullRequest(name, callOptions) },
    { args: ["merge", LANE_PLACEHOLDER], call: () => library.merge(name, callOptions) },
    { args: ["clean", "--dry-run"], call: () => library.clean({ ...callOptions, dryRun: true }) },
    { condition: "with a worktree", args: ["rm", LANE_PLACEHOLDER], call: () => library.remove([name], callOptions) },
    { args: ["rm", "--purge", LANE_PLACEHOLDER], call: () => library.remove([name], { ...callOptions, purge: true }) },
    { args: ["clean"], call: () => library.clean(callOptions) },
  ];
}
