/** Times every MCP tool and every operation of the review page. */
import { cloneLane, ORIGINAL_LANE } from "../../test/support/clone-lanes.ts";
import { connectMcpClient } from "../../test/support/mcp.ts";
import { formatCount } from "../shared/report.ts";
import { createSquadsTool } from "../shared/tools.ts";
import { FIVE_EDITS } from "./agent-script.ts";
import { prepareLifecycle } from "./commands.ts";
import { squadsLibrary as library } from "./library.ts";
import type { Options } from "./options.ts";
import { createLargeFixture, createSmallFixture, type RepositoryFixture } from "./repository-fixture.ts";
import { startUi } from "./review.ts";
import { printTimeTable, type Times } from "./time-table.ts";

export async function measureServers(options: Options): Promise<void> {
  const inputs = [
    { createFixture: createSmallFixture, changedFileCount: 5, laneCount: 10 },
    {
      createFixture: createLargeFixture,
      changedFileCount: Math.ceil(options.large / 25),
      laneCount: 10 * options.unmerged,
    },
  ];
  const columns = new Map<string, Times[]>();
  for (const { createFixture, changedFileCount, laneCount } of inputs) {
    await using fixture = await createFixture(options);
    fixture.setAgentCommands(FIVE_EDITS);
    await fixture.timeCommand(createSquadsTool()(ORIGINAL_LANE));
    cloneLane(fixture, laneCount - 1, (index) => ({ [`new/${index}.txt`]: index }));
    prepareLifecycle(fixture, `git ls-files src | tail -n ${changedFileCount}`);
    const times: Times = new Map();
    for (const timeServer of [timeMcpTools, timePageOperations]) {
      await fixture.waitForAllExits();
      await library.list({ env: fixture.env, cwd: fixture.repo });
      await timeServer(fixture, times);
    }
    const changes = `${formatCount(changedFileCount)} of ${fixture.sizeLabel} changed`;
    columns.set(`${changes}, ${formatCount(laneCount)} unmerged lanes`, [times]);
  }
  printTimeTable(columns);
}

async function recordTime<Result>(times: Times, title: string, action: () => Promise<Result>): Promise<Result> {
  const startTime = performance.now();
  const result = await action();
  times.set(title, performance.now() - startTime);
  return result;
}

async function runUntilAgentWaits(fixture: RepositoryFixture, start: () => Promise<unknown>): Promise<void> {
  await Promise.all([fixture.waitForAgentSignal("start"), start()]);
  await fixture.waitForBackgroundWork();
}

async function timeMcpTools(fixture: RepositoryFixture, times: Times): Promise<void> {
  const lane = "mcp";
  await using client = await recordTime(times, "MCP, connect", () => connectMcpClient(fixture, "--allow-merge"));
  const callTool = (name: string, args: object, condition = ""): Promise<void> =>
    recordTime(times, `MCP \`${name}\`${condition}`, async () => {
      const { isError, error } = await client.callTool(name, args);
      if (isError) throw new Error(`${name} failed: ${error}`);
    });
  const callReadTools = async (condition: string): Promise<void> => {
    await callTool("list_lanes", {}, condition);
    for (const name of ["get_lane", "read_lane_log", "get_lane_diff"]) await callTool(name, { lane }, condition);
  };

  await runUntilAgentWaits(fixture, () => callTool("start_lane", { name: lane, task: "Do the work" }));
  await callReadTools(", live");
  await callTool("stop_lane", { lane });
  await runUntilAgentWaits(fixture, () => callTool("resume_lane", { lane }));
  using _barrier = fixture.releaseBarrier();
  await callTool("wait_for_lanes", { lanes: [lane] }, ", to done");
  await fixture.waitForBackgroundWork();
  await callReadTools(", done");
  await callTool("merge_lanes", { lanes: [lane] });
}

async function timePageOperations(fixture: RepositoryFixture, times: Times): Promise<void> {
  const lane = "page";
  fixture.sh("git push --quiet origin main");
  await using ui = await recordTime(times, "Page, start the server", () => startUi(fixture));
  const post = (name: string, input: object, condition = "") =>
    recordTime(times, `Page \`${name}\`${condition}`, async () => {
      const text = await (await ui.post(name, input)).text();
      if (/^\{"error"/m.test(text)) throw new Error(`${name} failed: ${text}`);
      return text
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
    });
  const callReadOperations = async (condition: string): Promise<void> => {
    await recordTime(times, `Page \`subscribe\`, first update${condition}`, async () => {
      for await (const _ of (await ui.post("subscribe", {})).body ?? []) return;
    });
    for (const name of ["getSummary", "readTranscript", "checkpoints", "getReview", "getChangeVersion"])
      await post(name, { lane }, condition);
    const [, { item }] = await post("streamFilePatches", { lane, sinceLastReview: false }, condition);
    await post("readBlob", { lane, blobId: item.files[0].newId }, condition);
  };

  await runUntilAgentWaits(fixture, () => post("start", { name: lane, task: "Do the work" }));
  await callReadOperations(", live");
  await post("stop", { lane });
  await post("restore", { lane, checkpoint: (await post("checkpoints", { lane }))[0].at(-1).id });
  await runUntilAgentWaits(fixture, () => post("resume", { lane }));
  await post("editReview", { lane, edits: [{ type: "set-message", message: "Add a test" }] });
  await post("sendReview", { lane, now: false });
  using _barrier = fixture.releaseBarrier();
  await library.wait([lane], { env: fixture.env, cwd: fixture.repo });
  await fixture.waitForBackgroundWork();
  await callReadOperations(", done");
  await post("pullRequest", { lane, draft: false });
  const expectedTips = [[lane, fixture.sh(`git rev-parse squads/${lane}`)]];
  await post("merge", { expectedTips, squash: false, fix: false });
  await post("remove", { lane });
}
