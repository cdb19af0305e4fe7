import { spawn } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { MINUTE } from "../core/units.ts";
import type { Env } from "./env.ts";
import { runInSlice } from "./event-loop.ts";

export interface RunOptions {
  env: Env;
  cwd?: string | undefined;
  input?: string | Uint8Array | Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array> | undefined;
  /** Consumes stdout as a stream, for output that may be too large to buffer. */
  output?: ((stream: Readable) => Promise<void>) | undefined;
  timeout?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface ProcessResult {
  /** Null if a signal or the timeout terminated the process. */
  code: number | null;
  stdout: Buffer;
  stderr: string;
}

/** Runs a program to completion, without a shell and always with a timeout. Rejects if it cannot be spawned. */
export function runProcess(command: string, args: string[], options: RunOptions): Promise<ProcessResult> {
  // Forking a process with a large heap blocks for tens of milliseconds, so concurrent calls must not share one turn.
  return runInSlice(() => spawnAndWait(command, args, options));
}

async function spawnAndWait(command: string, args: string[], options: RunOptions): Promise<ProcessResult> {
  const { env, cwd, input, output, signal, timeout = 2 * MINUTE } = options;
  const child = spawn(command, args, { env, cwd, signal, stdio: [input === undefined ? "ignore" : "pipe"] });
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  if (!output) child.stdout?.on("data", (chunk: Buffer) => stdout.push(chunk));
  child.stderr?.on("data", (chunk: Buffer) => stderr.push(chunk));

  const killChild = (): void => {
    child.kill();
    // A grandchild may hold the pipes open.
    for (const stream of child.stdio) stream?.destroy();
  };
  const timer = setTimeout(() => {
    stderr.push(Buffer.from(`\ntimed out after ${timeout / 1000} s`));
    killChild();
  }, timeout);
  try {
    const [code] = await Promise.all([
      new Promise<number | null>((resolve, reject) => child.on("close", resolve).on("error", reject)),
      child.stdin && input !== undefined && writeInput(child.stdin, input),
      child.stdout && output?.(child.stdout),
    ]);
    return { code, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString().trim() };
  } catch (error) {
    killChild();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

async function writeInput(stdin: Writable, input: NonNullable<RunOptions["input"]>): Promise<void> {
  // If the program closes its stdin early, its exit code reports the cause.
  stdin.on("error", () => stdin.destroy());
  for await (const chunk of typeof input === "string" || input instanceof Uint8Array ? [input] : input) {
    if (stdin.destroyed) return;
    const { promise: writeCompleted, resolve } = Promise.withResolvers();
    if (!stdin.write(chunk, resolve)) await writeCompleted;
  }
  stdin.end();
}
