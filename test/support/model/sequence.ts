import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createRandomGenerator } from "../random.ts";
import { loadLibrary } from "../test-environment.ts";
import { createModelEnvironment } from "./environment.ts";
import { createOperationGenerator } from "./operations.ts";

const GROUP_COUNT = 7;

/**
 * Runs one random sequence of commands and user actions, and throws if work was lost or a command failed unexpectedly.
 * `seed` determines the operations and their delays. Returns each operation's type and outcome.
 */
export async function runModelSequence(seed) {
  const squads = loadLibrary();
  const model = await createModelEnvironment();
  const randomInt = createRandomGenerator(seed);
  const generateOperation = createOperationGenerator(model, squads, randomInt);
  const trace = [];
  const outcomes = [];
  const purgedIds = new Set();

  async function runOperation({ type, label, run }, delayMs) {
    await sleep(delayMs);
    // A refusal is a valid outcome. Any other error is a defect.
    const outcome = await run().then(
      (result) => (typeof result === "string" && result) || "ok",
      (error) => (error instanceof squads.SquadsError ? error.code : Promise.reject(error)),
    );
    trace.push(`  ${label}: ${outcome}`);
    outcomes.push({ type, outcome });
  }

  async function waitForLanes() {
    const lanes = await squads.wait(undefined, { ...model.callOptions, timeout: "1m" });
    for (const { name, state, reason, message, endedAt } of lanes) {
      assert(endedAt !== null, `lane ${name} is still ${state}`);
      assert(!["unknown", "setup", "crashed", "disk"].includes(reason), `lane ${name} failed: ${reason}: ${message}`);
    }
  }

  try {
    for (let index = 0; index < GROUP_COUNT; index++) {
      const group = createGroup(generateOperation, index > 0 && randomInt(3) === 0 ? 2 + randomInt(2) : 1);
      trace.push(`group ${index + 1}`);
      if (group[0].runsAlone) await waitForLanes();
      const delays = group.map((_, operationIndex) => operationIndex && randomInt(60));
      const results = await Promise.allSettled(
        group.map((operation, operationIndex) => runOperation(operation, delays[operationIndex])),
      );
      for (const { reason } of results) if (reason) throw reason;
      for (const { name, id } of model.readTokens()) {
        if (group.some(({ purgedName }) => purgedName === name) && model.readLaneId(name) !== id) purgedIds.add(id);
      }
      const startsLane = group.some(({ type }) => type === "run" || type === "resume");
      if (randomInt(5) > 0 && startsLane) await waitForLanes();
    }
    await waitForLanes();
    const tokens = model.readTokens().filter(({ id }) => !purgedIds.has(id));
    assert.deepEqual(await findLostTokens(model, squads, tokens), [], "work was lost");
  } catch (error) {
    await squads.stop([], { ...model.callOptions, all: true });
    const details = `Its files are in ${model.root}\n${trace.join("\n")}`;
    throw new Error(`Sequence ${seed} failed. ${details}\n${error.stack}`);
  }
  await model.delete();
  return outcomes;
}

/** Returns operations to run concurrently. The user does one thing at a time. */
function createGroup(generateOperation, size) {
  const operations = Array.from({ length: size }, generateOperation);
  const userOperation = operations.find(({ isByUser }) => isByUser);
  if (userOperation?.runsAlone) return [userOperation];
  return operations.filter((operation) => !operation.isByUser || operation === userOperation);
}

/** Searches only where docs/safety.md says that work can be found, the cheapest sources first. */
async function findLostTokens(model, squads, tokens) {
  let lostTokens = tokens;
  async function searchDirectory(directory, script) {
    const text = await model.runShell(`grep -rh --exclude-dir=.git token- . || :; ${script}`, directory);
    lostTokens = lostTokens.filter(({ token }) => !text.includes(token));
  }

  await searchDirectory(model.repo, "git log --all -p");
  for (const { name, worktree } of await squads.list({ ...model.callOptions, removed: true })) {
    const hasLostTokens = () => lostTokens.some((token) => token.name === name);
    if (hasLostTokens() && worktree && existsSync(worktree))
      await searchDirectory(worktree, "git log --all --reflog -p");
    const checkpoints = hasLostTokens() ? await squads.checkpoints(name, model.callOptions) : [];
    for (const { id } of checkpoints.toReversed()) {
      if (!hasLostTokens()) break;
      const to = join(model.root, `export-${name}-${id}`);
      await searchDirectory((await squads.restore(name, { ...model.callOptions, checkpoint: id, to })).path, ":");
    }
  }
  return lostTokens;
}
