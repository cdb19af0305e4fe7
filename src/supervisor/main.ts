// The entry point of squads' background processes. `getSupervisorCommand` builds its command line.
import { enableCodeCache } from "../system/code-cache.ts";

// Node's own report would quote a line of the minified bundle. The next supervisor copies this one to the log.
process.on("uncaughtException", (error) => {
  process.stderr.write(`${error.stack ?? error}\n`);
  process.exit(1);
});
// If the event loop empties before the job has ended, the watchdog must restart the supervisor.
process.exitCode = 1;

const { SQUADS_CODE_CACHE: cacheDirectory } = process.env;
const saveCodeCache = cacheDirectory ? enableCodeCache(cacheDirectory, "supervisor") : null;
void import("./jobs.ts").then(async ({ runJob }) => {
  if ((await runJob(process.argv.slice(2))) === "done") saveCodeCache?.();
  process.exit(0);
});
