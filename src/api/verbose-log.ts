import type { ToolCallEvent, ToolResultEvent, TranscriptEvent } from "../core/agent-events.ts";
import { formatCount, formatDollars, formatTimestamp, truncateToLine } from "../core/text.ts";
import { quoteLogText } from "../storage/log.ts";
import type { CallOptions } from "./context.ts";
import { readTranscript } from "./transcript.ts";

/** Returns a function that yields the lines of `logs --verbose` that were added since its previous call. */
export function createVerboseSource(lane: string, options: CallOptions): () => AsyncGenerator<string[]> {
  const formatter = new VerboseLogFormatter();
  let cursor = "";
  return async function* () {
    for (let hasLater = true; hasLater;) {
      const page = await readTranscript(lane, { ...options, after: cursor, limit: 500 });
      if (page.events.length > 0) yield page.events.flatMap((event) => formatter.formatEvent(event));
      [cursor, hasLater] = [page.end, page.hasLater];
    }
  };
}

/** Text from the agent or a tool is always quoted. */
class VerboseLogFormatter {
  /** A description of each call that has no result yet, by id. */
  readonly #openCalls = new Map<string, string>();
  #previousEvent: TranscriptEvent | undefined;

  formatEvent(event: TranscriptEvent): string[] {
    const lines = this.#formatLines(event);
    this.#previousEvent = event;
    return lines;
  }

  #formatLines(event: TranscriptEvent): string[] {
    switch (event.type) {
      case "attempt-start": {
        const agent = truncateToLine(`${event.provider} ${event.model ?? ""}`);
        return [`▶ attempt ${event.attempt}: ${agent}, at ${formatTimestamp(event.timestamp)}`];
      }
      case "prompt":
        return ["▶ prompt", ...quoteText(event.text)];
      case "assistant-message":
        return [event.isSubagent ? "● subagent" : "● agent", ...quoteText(event.text)];
      case "tool-call": {
        const name = truncateToLine(event.name);
        this.#openCalls.set(event.id, truncateToLine(`${name} ${event.summary}`, 80));
        return [`→ ${name}${event.isSubagent ? " (subagent)" : ""}`, ...quoteText(formatInput(event))];
      }
      case "tool-result":
        return [this.#formatResultHeader(event), ...quoteText(event.output)];
      case "notice":
        return [`· ${truncateToLine(event.text, 2000)}`];
      case "attempt-end": {
        const { inputTokens, outputTokens, costUsd } = event.usage;
        const cost = costUsd === null ? "" : `, ${formatDollars(costUsd)}`;
        const usage = `${formatCount(inputTokens, "input token")}, ${formatCount(outputTokens, "output token")}${cost}`;
        const symbol = event.outcome === "finished" ? "✓" : "!";
        return [
          `${symbol} end of attempt ${event.attempt}: ${event.outcome} (${usage})`,
          ...quoteText(event.error ?? ""),
          "",
        ];
      }
    }
  }

  #formatResultHeader({ id, exitCode, isError }: ToolResultEvent): string {
    const status = exitCode === null ? (isError ? "failed" : "result") : `exit ${exitCode}`;
    const followsCall = this.#previousEvent?.type === "tool-call" && this.#previousEvent.id === id;
    const call = followsCall ? undefined : this.#openCalls.get(id);
    this.#openCalls.delete(id);
    return `${isError ? "!" : "←"} ${status}${call ? ` (${call})` : ""}`;
  }
}

function formatInput({ input }: ToolCallEvent): string {
  const formatValue = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
  return Object.entries(input)
    .map(([key, value]) => `${key}: ${formatValue(value)}`)
    .join("\n");
}

/** These lines have no timestamp column, so they need less indentation than those of the short log. */
function quoteText(text: string): string[] {
  return quoteLogText(text).map((line) => `  ${line.trimStart()}`);
}
