// Measures squads and comparable tools, and prints Markdown. Exits 1 if a part throws, but not if a target is missed.
import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { parseArguments } from "./shared/arguments.ts";
import { describeMachine, formatTime, printHeader, printRow } from "./shared/report.ts";
import { measureCheckpoints } from "./speed/checkpoint.ts";
import { measureCommands } from "./speed/commands.ts";
import { measureConcurrency } from "./speed/concurrency.ts";
import { measureEventLoopStalls } from "./speed/event-loop.ts";
import { measureHistory, measureUnmergedLanes } from "./speed/history.ts";
import { measureGrowingFile, measureLargeDiff } from "./speed/large-files.ts";
import { measureLargeLaunch, measureLargeRealLaunch, measureLaunch, measureRealLaunch } from "./speed/launch.ts";
import { measureIdleUsage } from "./speed/memory.ts";
import { measureMergeQueue } from "./speed/merge-queue.ts";
import { optionDefinitions } from "./speed/options.ts";
import { measureReviewPage } from "./speed/review.ts";
import { COLUMNS, formatCells, measureDuration, type Part } from "./speed/rows.ts";
import { measureServers } from "./speed/servers.ts";
import { measureSteering } from "./speed/steering.ts";
import { measureStream } from "./speed/stream.ts";

const parts: Record<string, Part> = {
  launch: measureLaunch,
  large: measureLargeLaunch,
  "launch-real": measureRealLaunch,
  "large-real": measureLargeRealLaunch,
  memory: measureIdleUsage,
  checkpoint: measureCheckpoints,
  stream: measureStream,
  steering: measureSteering,
  history: measureHistory,
  concurrency: measureConcurrency,
  merge: measureMergeQueue,
  review: measureReviewPage,
  unmerged: measureUnmergedLanes,
  "large-diff": measureLargeDiff,
  "growing-file": measureGrowingFile,
  "event-loop": measureEventLoopStalls,
};

/** These parts print a table of their own. */
const tableParts = { commands: measureCommands, servers: measureServers };

const { selectedNames, values: options } = parseArguments(Object.keys({ ...parts, ...tableParts }), optionDefinitions);

console.log(`${describeMachine()}
The large repository is on ${getFileSystemType(options["large-dir"])}, and all else on ${getFileSystemType(tmpdir())}.
Times are medians of ${options.rounds} interleaved runs, or ${options["slow-rounds"]} where each needs a large checkout.
The number in brackets is squads' value divided by the other value: below 1, squads is better.
`);

const selectedParts = Object.entries(parts).filter(([name]) => selectedNames.includes(name));
if (selectedParts.length > 0) printHeader(COLUMNS);
for (const [name, part] of selectedParts) {
  await runPart(name, async () => {
    for await (const row of part(options)) printRow(formatCells(row));
  });
}
for (const [name, part] of Object.entries(tableParts).filter(([name]) => selectedNames.includes(name))) {
  console.log();
  await runPart(name, () => part(options));
}

/** Runs one part. Reports an error instead of throwing it, so that the remaining parts still run. */
async function runPart(name: string, action: () => Promise<void>): Promise<void> {
  try {
    console.error(`(${name} took ${formatTime(await measureDuration(action))})`);
  } catch (error) {
    console.error(`${name} failed:`, error);
    process.exitCode = 1;
  }
}

function getFileSystemType(directory: string): string {
  const lines = execFileSync("df", ["--output=fstype", directory], { encoding: "utf8" }).trim().split("\n");
  return lines.at(-1) ?? "";
}
