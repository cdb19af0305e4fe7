import type { Rolldown } from "tsdown";

const EMPTY_MODULE = "\0pg-boss-schedules";

/** Omits the cron and recurrence parsers, which would add 340 kB. `JobQueue` disables its schedules. */
export const pgBossPlugin: Rolldown.Plugin = {
  name: "pg-boss-without-schedules",
  resolveId: { filter: { id: /^(cron-parser|rrule-temporal)$/ }, handler: () => EMPTY_MODULE },
  load: {
    filter: { id: new RegExp(`^${EMPTY_MODULE}$`) },
    handler: () => "export let CronDate, CronExpressionParser, RRuleTemporal;",
  },
};
