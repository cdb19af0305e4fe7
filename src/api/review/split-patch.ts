import { StringDecoder } from "node:string_decoder";

const BOUNDARY = "\ndiff --git ";

/** Splits git's output into one patch per header, and yields those that each chunk completes. One that exceeds `maxLength` is null. */
export async function* splitPatches(
  chunks: AsyncIterable<Buffer>,
  maxLength: number,
): AsyncGenerator<(string | null)[]> {
  const decoder = new StringDecoder();
  let patch = "";
  /** The last characters read, which may be the start of a boundary. */
  let tail = "";
  const appendText = (text: string): void => {
    if (patch.length <= maxLength) patch += text;
  };
  const finishPatch = (text: string): string | null => {
    appendText(text);
    const finished = patch;
    // Splitting removes the boundary: its newline ends one patch, and its text starts the next.
    patch = BOUNDARY.slice(1);
    return finished.length > maxLength ? null : finished;
  };
  for await (const chunk of chunks) {
    const parts = (tail + decoder.write(chunk)).split(BOUNDARY);
    const lastPart = parts.pop() ?? "";
    const patches = parts.map((part) => finishPatch(`${part}\n`));
    appendText(lastPart.slice(0, -BOUNDARY.length));
    tail = lastPart.slice(-BOUNDARY.length);
    if (patches.length > 0) yield patches;
  }
  if (patch || tail) yield [finishPatch(tail)];
}
