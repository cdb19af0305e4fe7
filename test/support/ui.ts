import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, globSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { AxeBuilder } from "@axe-core/playwright";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect } from "vitest";
import { ignoreErrorCodes } from "../../src/core/errors.ts";
import { acquireLock } from "../../src/system/lock.ts";
import { launchChromium } from "./browser.ts";
import { postOperation } from "./post-operation.ts";
import { DIST_DIRECTORY } from "./test-environment.ts";

const root = join(import.meta.dirname, "../..");
const PAGE_SOURCES = ["src/web/page/**/*.*", "src/core/*.ts", "scripts/build-page.ts", "package-lock.json"];

/** Adds the page to this run's bundle. Only the tests that need it pay for it, and only after its sources change. */
export async function installPage() {
  const hash = createHash("sha256");
  for (const path of globSync(PAGE_SOURCES, { cwd: root }).sort())
    hash.update(path).update(readFileSync(join(root, path)));
  const cachedPage = join(root, ".cache", `page-${hash.digest("hex").slice(0, 16)}`);
  using _lock = await acquireLock(join(root, ".cache/page.lock"));
  if (!existsSync(cachedPage)) {
    await promisify(execFile)(process.execPath, [join(root, "scripts/build-page.ts"), `${cachedPage}.tmp`]);
    renameSync(`${cachedPage}.tmp`, cachedPage);
  }
  ignoreErrorCodes(["EEXIST"], () => symlinkSync(cachedPage, join(DIST_DIRECTORY, "page")));
  return cachedPage;
}

/** Runs `squads ui` or `squads demo` on a free port, until it is disposed of. */
export async function startUi(testEnv, { command = "ui", args = ["--no-open", "--port", "0"] } = {}) {
  const { child, output, result } = testEnv.launch([command, "--json", ...args]);
  await Promise.race([once(child.stdout, "data"), result]);
  if (!output.stdout.includes('"url"')) throw new Error(`squads ${command} failed: ${output.stderr}`);
  const url = new URL(JSON.parse(output.stdout).url);
  const token = url.hash.replace("#token=", "");
  const stop = () => child.kill("SIGINT") && result;
  return {
    url,
    token,
    output,
    stop,
    [Symbol.asyncDispose]: async () => void (await stop()),
    post: (operation, input) => postOperation(url, operation, input),
  };
}

/** Starts one browser for the test file. Returns a function that opens a path in a new, signed-in profile. */
export function setUpBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    [browser] = await Promise.all([launchChromium(), installPage()]);
  }, 180_000);
  afterAll(() => browser?.close());

  return async function openPage(ui, path = "/", contextOptions = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...contextOptions });
    const page = await context.newPage();
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.stack));
    page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && problems.push(message.text()));
    page.on("request", (request) => request.url().startsWith(ui.url.origin) || problems.push(request.url()));
    await page.goto(`${ui.url.origin}${path}${ui.url.hash}`);
    return Object.assign(page, {
      clickButton: (name) =>
        page
          .getByRole("button", { name, exact: typeof name === "string" })
          .last()
          .click(),
      waitForText: (text) => page.getByText(text).visible().first().waitFor(),
      /** Fails the test if the page threw, violated its policy or requested another origin. */
      async [Symbol.asyncDispose]() {
        await context.close();
        expect(problems).toEqual([]);
      },
    });
  };
}

/** Runs axe in the light and dark schemes, and checks that nothing makes the page scroll horizontally. */
export async function expectAccessible(page) {
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const axe = new AxeBuilder({ page }).setLegacyMode();
    const { violations } = await (colorScheme === "dark" ? axe.withRules("color-contrast") : axe).analyze();
    const describeNode = ({ html, failureSummary }) => `${html.slice(0, 200)}: ${failureSummary}`;
    expect(violations.map(({ id, nodes }) => [colorScheme, id, nodes.slice(0, 3).map(describeNode)])).toEqual([]);
  }
  const findOverflow = (elements) => elements.filter((element) => element.scrollWidth > element.clientWidth).length;
  expect(await page.locator("html, .scroll-area").evaluateAll(findOverflow)).toBe(0);
}
