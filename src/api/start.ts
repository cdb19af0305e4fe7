import { mkdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getErrorMessage, hasErrorCode, ignoreErrorCodes, SquadsError } from "../core/errors.ts";
import { FORMAT_VERSION } from "../core/events.ts";
import type { LaneState } from "../core/lane-state.ts";
import { loadProvider } from "../providers/index.ts";
import { holdLivenessFifo, spawnWatchdog, spawnWatchdogEarly, type Watchdog } from "../scheduler/watchdog.ts";
import { createJournal } from "../storage/journal.ts";
import { type Lane, toLaneView } from "../storage/lane-view.ts";
import { createLaneWriter, type LaneWriter } from "../storage/lane-writer.ts";
import { getLanePaths } from "../storage/paths.ts";
import { ensurePrivateDirectory } from "../system/directories.ts";
import { createUuid } from "../system/uuid.ts";
import { claimSpare } from "../worktree/spare.ts";
import { type ClusterClient, connectCluster } from "./cluster.ts";
import { type CallContext, createCallContext } from "./context.ts";
import { createNameExistsError } from "./names.ts";
import { type Plan, type StartOptions, type ValidatedStart, validateStart } from "./plan.ts";
import { takePrestartedWatchdog } from "./prestart.ts";
import { submitLane } from "./submit.ts";

/** Starts a lane in the background. Returns as soon as it is live, after every check that can be made up front. */
export async function start(options: StartOptions): Promise<Lane & Pick<Plan, "payer" | "notices">> {
  let context = createCallContext(options);
  using earlyWatchdog = options.remote
    ? null
    : (takePrestartedWatchdog() ?? spawnWatchdogEarly(context.stateDirectory, context.env));
  await using cluster = options.remote ? await connectCluster(context) : null;
  const validated = await validateStart(options, context, cluster);
  let lane: LaneState;
  try {
    context = { ...context, stateDirectory: realpathSync.native(ensurePrivateDirectory(context.stateDirectory)) };
    using watchdog = earlyWatchdog ?? (cluster ? holdLivenessFifo : spawnWatchdog)(context.stateDirectory, context.env);
    ({ lane } = await createLane(context, validated, watchdog, cluster));
  } catch (error) {
    if (!hasErrorCode(error, "EACCES", "EROFS", "ENOTDIR", "EEXIST", "ENOSPC")) throw error;
    throw new SquadsError(
      "state-unwritable",
      `Cannot write to the state directory ${context.stateDirectory}: ${getErrorMessage(error)}`,
      "Make it writable, or set SQUADS_HOME to another directory.",
    );
  }
  return { ...toLaneView(context.stateDirectory, lane), payer: validated.payer, notices: validated.notices };
}

async function createLane(
  { stateDirectory, env }: CallContext,
  validated: ValidatedStart,
  watchdog: Watchdog,
  cluster: ClusterClient | null,
): Promise<LaneWriter> {
  const { settings } = validated;
  const { checkout, gitCommonDirectory } = validated.metadata;
  const name = claimName(stateDirectory, validated.names);
  const paths = getLanePaths(stateDirectory, name);
  try {
    for (const directory of [paths.inbox, paths.output, paths.scratch]) mkdirSync(directory);
    writeFileSync(paths.task, validated.task);
    // The state directory may be inside the repository, as when the home directory is kept in git.
    if (stateDirectory.startsWith(`${checkout}/`)) writeFileSync(join(stateDirectory, ".gitignore"), "*\n");
    const spare = settings.spare && !cluster ? claimSpare(stateDirectory, gitCommonDirectory, paths) : null;
    const worktree = spare?.worktree ?? join(stateDirectory, "worktrees", name);
    const metadata = { ...validated.metadata, id: createUuid(), name, worktree, branch: `squads/${name}` };

    watchdog.assign(name);
    const lane = createJournal(paths.journal, { type: "created", format: FORMAT_VERSION, metadata, settings });
    const writer = createLaneWriter(stateDirectory, lane, env);
    const { takesSessionId } = await loadProvider(settings.provider);
    if (takesSessionId && !cluster) writer.journal.append({ type: "session-started", id: createUuid() });
    await submitLane(writer, { ...validated, changes: {} }, cluster);
    return writer;
  } catch (error) {
    // The supervisor is still blocked on its standard input, so nothing has run.
    for (const path of [paths.livenessFifo, paths.directory]) rmSync(path, { recursive: true, force: true });
    throw error;
  }
}

/** Creating the lane's directory claims its name atomically, so concurrent starts cannot share one. */
function claimName(stateDirectory: string, names: string[]): string {
  ensurePrivateDirectory(stateDirectory, "lanes");
  const name = names.find(
    (candidate) =>
      ignoreErrorCodes(["EEXIST"], () => mkdirSync(getLanePaths(stateDirectory, candidate).directory, 0o700)) !== null,
  );
  if (name === undefined) throw createNameExistsError(names.at(-1) ?? "");
  return name;
}
