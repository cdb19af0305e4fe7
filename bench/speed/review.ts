/** Measures the page of `squads ui` in Chromium, beside difit. */
import { once } from "node:events";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { join as joinShellWords } from "shlex";
import { MB, MINUTE } from "../../src/core/units.ts";
import { waitUntil } from "../../src/system/clock.ts";
import { launchChromium } from "../../test/support/browser.ts";
import { postOperation } from "../../test/support/post-operation.ts";
import { findFreePort } from "../../test/support/postgres.ts";
import manifest from "../package.json" with { type: "json" };
import { waitFor } from "../shared/benchmark-environment.ts";
import { partitionProcesses } from "../shared/processes.ts";
import { formatCount } from "../shared/report.ts";
import { buildSquadsCommand, createSquadsTool } from "../shared/tools.ts";
import { buildPrintCommand, createTextEvent, createToolCallEvents, WAIT_AT_BARRIER } from "./agent-script.ts";
import { squadsLibrary } from "./library.ts";
import type { Options } from "./options.ts";
import { createRepositoryFixture, type RepositoryFixture } from "./repository-fixture.ts";
import {
  createLimitTarget,
  createRatioTarget,
  getMedian,
  measureInterleaved,
  measureMedians,
  NO_SLOWER_TARGET,
  type Row,
  type Target,
} from "./rows.ts";

const DIFIT_LABEL = `difit ${manifest.dependencies.difit}`;
const DIFIT_PATH = join(import.meta.dirname, "../node_modules/.bin/difit");
const FILE_COUNT = 20;
/** Occurs in every changed line, and at the end of every transcript. */
export const MARKER = "reviewMarker";

interface Sample {
  /** From the start of the navigation to the first frame that contains `MARKER`. */
  durationMs: number;
  heapMb: number;
}

export async function* measureReviewPage(options: Options): AsyncGenerator<Row> {
  const smallTarget: Target = { ...createRatioTarget(0.7, "baseline"), text: "at most 0.7x the baseline" };
  yield* measureDiff(5, options.rounds, smallTarget);
  yield* measureDiff(options["diff-files"], options["slow-rounds"], createRatioTarget(1 / 50, "baseline"));
  yield* measureTranscript(options);
  yield* measureStateChange(options);
}

/** Each file has 100 lines, of which the agent replaces 25. */
async function* measureDiff(fileCount: number, rounds: number, target: Target): AsyncGenerator<Row> {
  await using fixture = await createRepositoryFixture(FILE_COUNT, tmpdir());
  for (let file = 0; file < fileCount; file++) {
    const createLine = (_: unknown, line: number): string =>
      `export const ${line % 20 < 5 ? "original" : "value"}${line} = compute("file ${file}", { line: ${line} });\n`;
    fixture.write(`app/${Math.floor(file / 50)}/module-${file}.ts`, Array.from({ length: 100 }, createLine).join(""));
  }
  fixture.sh("git add app; git commit --quiet -m 'Add modules'");
  fixture.setAgentCommands(`find app -type f | xargs sed -i s/original/${MARKER}/`);
  await fixture.timeCommand(createSquadsTool()("change"));
  await fixture.waitForAllExits();

  await using ui = await startUi(fixture);
  const samples = await measureInterleaved(rounds, {
    squads: () => measurePageLoad(ui.getUrl("/lanes/change/diff")),
    baseline: () => measureDifit(fixture, "squads/change"),
  });
  const getMedians = (key: keyof Sample): Omit<Row, "label"> => ({
    squads: getMedian(samples.squads.map((sample) => sample[key])),
    baseline: getMedian(samples.baseline.map((sample) => sample[key])),
    baselineLabel: DIFIT_LABEL,
  });
  const sizeLabel = `a diff of ${formatCount(fileCount)} files`;
  yield { label: `\`ui\`, first line of ${sizeLabel}`, ...getMedians("durationMs"), target };
  yield {
    label: `\`ui\`, JavaScript heap with ${sizeLabel}`,
    unit: "MB",
    ...getMedians("heapMb"),
    target: createLimitTarget(25, "MB"),
  };
}

async function* measureTranscript({ events, rounds }: Options): AsyncGenerator<Row> {
  const SHORT_EVENT_COUNT = 300;
  await using fixture = await createRepositoryFixture(FILE_COUNT, tmpdir());
  const stepEvents = [createTextEvent("Running **the tests** again."), ...createToolCallEvents("ok\n".repeat(20))];
  for (const [name, eventCount] of Object.entries({ long: events, short: SHORT_EVENT_COUNT })) {
    const loop = `for n in $(seq ${Math.ceil(eventCount / stepEvents.length)}); do ${buildPrintCommand(...stepEvents)
      .replaceAll('"tool"', `"tool'$n'"`)
      .replaceAll("npm test", "npm test '$n'")}; done`;
    fixture.setAgentCommands(loop, "echo $$ > result.txt", buildPrintCommand(createTextEvent(MARKER)));
    await fixture.timeCommand(createSquadsTool()(name));
  }
  await using ui = await startUi(fixture);
  const measureLane = async (name: string): Promise<number> =>
    (await measurePageLoad(ui.getUrl(`/lanes/${name}/transcript`))).durationMs;
  yield {
    label: `\`ui\`, opening a transcript of ${formatCount(events)} events`,
    ...(await measureMedians(rounds, { squads: () => measureLane("long"), baseline: () => measureLane("short") })),
    baselineLabel: `${SHORT_EVENT_COUNT} events`,
    target: NO_SLOWER_TARGET,
  };
}

/** Stops lanes one at a time, and measures from each lane's recorded end to its new row in the overview. */
async function* measureStateChange({ live, rounds }: Options): AsyncGenerator<Row> {
  await using fixture = await createRepositoryFixture(FILE_COUNT, tmpdir());
  const laneCount = live + rounds;
  fixture.writeUserSettings(`maxParallel: ${laneCount}`);
  fixture.setAgentCommands(WAIT_AT_BARRIER);
  for (let index = 0; index < laneCount; index++)
    await fixture.timeCommand(createSquadsTool("--background")(`lane-${index}`));
  await waitFor(
    "every agent to start",
    () => partitionProcesses(fixture.getProcesses()).agents.length >= laneCount,
    1000,
  );

  await using ui = await startUi(fixture);
  await using browser = await launchChromium();
  const page: Page = await browser.newPage();
  await page.goto(ui.getUrl("/"));
  await page.locator(".lane-row").first().waitFor();
  const delays: number[] = [];
  for (let index = 0; index < rounds; index++) {
    const [shownTime, [lane]] = await Promise.all([
      page.waitForFunction(
        (count) => document.querySelectorAll('[aria-label="Needs you"] li').length > count && Date.now(),
        index,
      ),
      squadsLibrary.stop([`lane-${index}`], { env: fixture.env, cwd: fixture.repo }),
    ]);
    delays.push(Number(await shownTime.jsonValue()) - Date.parse(lane?.endedAt ?? ""));
  }
  const label = `\`ui\`, state change to screen, the slowest of ${rounds}, ${live} live lanes`;
  yield { label, squads: Math.max(...delays), target: createLimitTarget(1000, "ms") };
}

interface UiProcess extends AsyncDisposable {
  getUrl(path: string): string;
  post(operation: string, input: object): Promise<Response>;
}

export async function startUi(fixture: RepositoryFixture): Promise<UiProcess> {
  const { child, ended } = fixture.startCommand(
    buildSquadsCommand("ui", "--json", "--no-open", "--port", "0"),
    60 * MINUTE,
  );
  const url = new URL(JSON.parse(String(await once(child.stdout, "data"))).url);
  return {
    getUrl: (path) => `${url.origin}${path}${url.hash}`,
    post: (operation, input) => postOperation(url, operation, input),
    [Symbol.asyncDispose]: async () => void (child.kill() && (await ended)),
  };
}

/** difit exits when its page closes, so each sample needs a new server. Its diff is requested once first, to cache it. */
async function measureDifit(fixture: RepositoryFixture, branch: string): Promise<Sample> {
  const port = await findFreePort();
  const command = joinShellWords([DIFIT_PATH, branch, "main", "--no-open", "--host", "127.0.0.1", "--port", `${port}`]);
  // Without a terminal, difit reads a patch from its standard input.
  const { child, ended } = fixture.startCommand(["script", "--quiet", "--command", command, "/dev/null"]);
  await using _server = { [Symbol.asyncDispose]: async () => void (child.kill() && (await ended)) };
  const url = `http://127.0.0.1:${port}`;
  const fetchDiff = (): Promise<boolean> =>
    fetch(`${url}/api/diff?ignoreWhitespace=true`).then(
      async (response) => (await response.text()).includes(MARKER),
      () => false,
    );
  if (!(await waitUntil(fetchDiff, MINUTE))) throw new Error(`difit did not serve the diff at ${url}`);
  return await measurePageLoad(url);
}

/** Runs in the page. The diffs of squads are in shadow roots. */
const MARKER_OBSERVER = `window.markerTime = new Promise((resolve) => {
  (function checkFrame() {
    const roots = [document.body, ...Array.from(document.querySelectorAll("diffs-container"), (host) => host.shadowRoot)];
    const isFound = roots.some((root) => root?.textContent.includes("${MARKER}"));
    if (isFound) setTimeout(() => resolve(performance.now()));
    else requestAnimationFrame(checkFrame);
  })();
});`;

/** Opens `url` in a new browser with an empty cache. The heap is measured once the page has stopped loading. */
export async function measurePageLoad(url: string): Promise<Sample> {
  await using browser = await launchChromium();
  const page: Page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.addInitScript(MARKER_OBSERVER);
  // Let the browser finish its own startup.
  await page.waitForTimeout(1000);
  await page.goto(url, { waitUntil: "commit" });
  const durationMs = await page.evaluate<number>("window.markerTime");
  await page.waitForTimeout(1000);
  await page.locator(".file-browser[aria-busy=true]").waitFor({ state: "detached", timeout: 5 * MINUTE });
  const session = await page.context().newCDPSession(page);
  await session.send("HeapProfiler.collectGarbage");
  return { durationMs, heapMb: (await session.send("Runtime.getHeapUsage")).usedSize / MB };
}
