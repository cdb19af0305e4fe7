import assert from "node:assert";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { CLI_PATH } from "./test-environment.ts";

/** Runs `squads mcp` with `flags`, and connects a client to it. */
export async function connectMcpClient(testEnv, ...flags) {
  const client = new Client({ name: "test", version: "1" });
  const server = { command: process.execPath, args: [CLI_PATH, "mcp", ...flags], cwd: testEnv.repo, env: testEnv.env };
  await client.connect(new StdioClientTransport(server));
  return {
    listToolNames: async () => (await client.listTools()).tools.map(({ name }) => name),
    async callTool(name, args = {}) {
      const { content, isError = false } = await client.callTool({ name, arguments: args });
      const length = content.reduce((sum, { text }) => sum + text.length, 0);
      assert(length < 30_000, `${name} returned ${length} characters, which a client would truncate`);
      const [first, second] = content.map(({ text }) => text);
      return { isError, ...(first.startsWith("{") ? JSON.parse(first) : { error: first }), text: second };
    },
    [Symbol.asyncDispose]: () => client.close(),
  };
}
