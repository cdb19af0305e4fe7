import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/** Serves the repositories under `testEnv.root` on loopback, to clients that send `credentials` as USER:PASSWORD. */
export async function startGitHttpServer(testEnv, credentials, onRequest) {
  const server = createServer(async (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(credentials)}`)
      return response.writeHead(401, { "www-authenticate": "Basic" }).end();
    onRequest();
    const [PATH_INFO, QUERY_STRING] = request.url.split("?");
    const env = {
      ...{ PATH: testEnv.env.PATH, GIT_PROJECT_ROOT: testEnv.root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "test" },
      ...{ PATH_INFO, QUERY_STRING, REQUEST_METHOD: request.method, CONTENT_TYPE: request.headers["content-type"] },
      HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
      GIT_PROTOCOL: request.headers["git-protocol"],
    };
    const backend = spawn("git", ["http-backend"], { env });
    backend.stdin.on("error", () => backend.stdin.destroy()).end(await buffer(request));
    const output = await buffer(backend.stdout);
    const headerEnd = output.indexOf("\r\n\r\n");
    const headerLines = output.toString("latin1", 0, headerEnd).split("\r\n");
    response.writeHead(200, Object.fromEntries(headerLines.map((line) => line.split(": "))));
    response.end(output.subarray(headerEnd + 4));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return server;
}
