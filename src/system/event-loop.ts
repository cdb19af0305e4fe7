// A long loop of synchronous calls is several times faster than one of fs/promises calls, but must not stall a server
// that calls the library. Such a loop awaits `yieldIfDue` in each iteration.

import { MB } from "../core/units.ts";
import { getMonotonicTime } from "./clock.ts";

/** The most data that one synchronous call may read, write or hash. */
export const MAX_SYNC_BYTES: number = MB;
const TIME_SLICE_MS = 10;

let sliceDeadline = 0;
/** Shared, so that concurrent loops divide one time slice instead of each using a whole one. */
let nextSlice: Promise<void> | undefined;

/** Returns a promise for the next turn of the event loop if the current time slice has expired. */
export function yieldIfDue(): Promise<void> | undefined {
  if (getMonotonicTime() < sliceDeadline) return undefined;
  nextSlice ??= new Promise(setImmediate).then(() => {
    nextSlice = undefined;
    sliceDeadline = getMonotonicTime() + TIME_SLICE_MS;
  });
  return nextSlice;
}

/** Runs `action` once a time slice has time left. Unlike `yieldIfDue`, this also limits thousands of concurrent calls. */
export async function runInSlice<Result>(action: () => Result | Promise<Result>): Promise<Result> {
  for (let slice = yieldIfDue(); slice; slice = yieldIfDue()) await slice;
  return action();
}

/** Like `Array.from(items, transform)`, but yields to the event loop when a time slice expires. */
export async function mapInSlices<Item, Result>(
  items: Iterable<Item>,
  transform: (item: Item, index: number) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    results.push(transform(item, results.length));
    await yieldIfDue();
  }
  return results;
}

/** Like `Array.prototype.filter`, but yields to the event loop when a time slice expires. */
export async function filterInSlices<Item>(
  items: readonly Item[],
  predicate: (item: Item) => unknown,
): Promise<Item[]> {
  const isSelected = await mapInSlices(items, predicate);
  return items.filter((_, index) => isSelected[index]);
}
