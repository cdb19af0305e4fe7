import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shlex";

export const FAKE_AGENT_PATH = join(import.meta.dirname, "fake-claude.sh");

/** Returns the script that fake-claude.sh runs. `attempts` has one array of steps per call, and the last is reused. */
export function buildAgentScript(attempts) {
  const branches = attempts.map((steps, index) => {
    const commands = steps.flatMap(buildStepCommands).filter(Boolean);
    return `${index === attempts.length - 1 ? "*" : index})\n${commands.join("\n")}\n;;\n`;
  });
  return `case $call_index in\n${branches.join("")}esac\n`;
}

function buildStepCommands(step, index) {
  const emitEvent = (event) => `emit_event ${quote(JSON.stringify(event))}`;
  const emitAssistant = (block) => emitEvent({ type: "assistant", message: { model: "fake", content: [block] } });
  const emitToolUse = (command) =>
    emitAssistant({ type: "tool_use", id: `tool${index}`, name: "Bash", input: { command } });
  const emitToolResult = (block, fields = {}) =>
    emitEvent({
      type: "user",
      message: { content: [{ type: "tool_result", tool_use_id: `tool${index}`, ...block }] },
      ...fields,
    });
  const emitResult = (fields) =>
    emitEvent({
      ...{ type: "result", subtype: "success", is_error: false, num_turns: 1, stop_reason: "end_turn" },
      ...fields,
      ...step.fields,
    });
  const { output = "", exitCode = 0 } = step;
  const reportedResult = { content: exitCode ? `Exit code ${exitCode}\n${output}` : output, is_error: exitCode !== 0 };
  return [
    step.sh && [
      emitToolUse(step.sh),
      // Record a failure, or a test could pass although its setup did not run.
      `run_step ${quote(step.sh)} >&2 || printf '%s\\n' ${quote(step.sh)} >> "$FAKE/failures"`,
      emitToolResult({ content: "" }),
    ],
    // A tool call that is only reported, not executed: { call: "npm test", output: "1 failed", exitCode: 1 }.
    step.call && [emitToolUse(step.call), emitToolResult(reportedResult, { tool_use_result: { stdout: output } })],
    step.unreportedSh && `run_step ${quote(step.unreportedSh)}`,
    step.say && emitAssistant({ type: "text", text: step.say }),
    step.emit && emitEvent(step.emit),
    step.answer && emitAssistant({ type: "text", text: step.answer }),
    step.answer !== undefined && emitResult({ result: step.answer }),
    step.error && [emitResult({ is_error: true, terminal_reason: "api_error", result: step.error }), "exit 1"],
    step.detectConcurrentAgent && "detect_concurrent_agent",
    step.until && `wait_for_file ${quote(step.until)}`,
    step.kill && `kill -s ${step.kill.replace("SIG", "")} $$`,
    step.hang && "exec sleep 599",
    step.exit !== undefined && `exit ${step.exit}`,
  ].flat();
}

/** Returns the invocations that fake-claude.sh has recorded in `directory` for `lane`. */
export function readAgentCalls(directory, lane) {
  const calls = [];
  for (;;) {
    const getPath = (extension) => join(directory, `${lane}.${calls.length}.${extension}`);
    const readFields = (extension) => readFileSync(getPath(extension), "utf8").split("\0").slice(0, -1);
    const stat = statSync(getPath("args"), { throwIfNoEntry: false });
    if (!stat?.size) return calls;
    const [cwd, ...args] = readFields("args");
    const prompt = existsSync(getPath("prompt")) ? readFileSync(getPath("prompt"), "utf8") : null;
    const env = Object.fromEntries(readFields("env").map((entry) => entry.split(/=(.*)/s, 2)));
    calls.push({ args, prompt, cwd, env, timestamp: stat.mtimeMs });
  }
}
