import { formatTime, printHeader, printRow } from "../shared/report.ts";
import { getMedian } from "./rows.ts";

/** Milliseconds by the title of an operation. */
export type Times = Map<string, number>;

/** Prints a row per operation, slowest first, with the median of each column's samples. */
export function printTimeTable(columns: Map<string, Times[]>): void {
  const titles = new Set(Array.from(columns.values(), ([times]) => Array.from(times?.keys() ?? [])).flat());
  const rows = Array.from(titles, (title) => {
    const times = Array.from(columns.values(), (samples) =>
      getMedian(samples.flatMap((sample) => sample.get(title) ?? [])),
    );
    return { title, times, slowestMs: Math.max(...times.filter(Number.isFinite)) };
  });
  printHeader(["Operation", ...columns.keys()]);
  for (const { title, times } of rows.toSorted((a, b) => b.slowestMs - a.slowestMs)) {
    printRow([title, ...times.map((ms) => (Number.isNaN(ms) ? "" : formatTime(ms)))]);
  }
}
