import { hash } from "node:crypto";
import { join } from "node:path";
import { quote } from "shlex";
import { SquadsError } from "../core/errors.ts";
import { truncateToLine } from "../core/text.ts";
import { HOUR, SECOND } from "../core/units.ts";
import { FETCH_FLAGS } from "../git/fetch-objects.ts";
import { type GitContext, type GitOptions, runGitOrNull, runGitUnchecked } from "../git/git.ts";
import { ensurePrivateDirectory } from "../system/directories.ts";
import type { Env } from "../system/env.ts";
import type { ProcessResult } from "../system/run-process.ts";

/** A listing falls back to the last known state, so it gives up soon. */
const LIST_TIMEOUT_MS = 5 * SECOND;
/** A failure to read one ref fails its operation, such as a submission. */
const READ_TIMEOUT_MS = 20 * SECOND;

/** A Unix socket's path is limited to 104 bytes on macOS, and ssh appends 17 while it creates one. */
const MAX_CONTROL_PATH_LENGTH = 85;

const TRANSPORT_CONFIG = [
  "protocol.version=2",
  "protocol.file.allow=always",
  "http.lowSpeedLimit=1",
  "http.lowSpeedTime=60",
  // A repository that is shared by many lanes has many refs, and negotiation needs only these.
  "core.alternateRefsPrefixes=refs/projects/",
];

/** Answers git from the environment, because a password in a URL would appear in the process list. */
const CREDENTIAL_CONFIG = [
  "credential.helper=",
  `credential.helper=!f() { printf 'username=%s\\npassword=%s\\n' "$SQUADS_STORE_USER" "$SQUADS_STORE_PASSWORD"; }; f`,
];

export const getLaneRef = (laneId: string): string => `refs/lanes/${laneId}`;

/** The private git remote that holds the state of remote lanes. */
export class Store {
  /** The URL without credentials, which is safe to print. */
  readonly url: string;
  readonly #env: Env;
  readonly #config = [...TRANSPORT_CONFIG];
  readonly #stateDirectory: string;
  #sshCommand: Promise<string> | undefined;

  constructor(url: string, { env, stateDirectory }: { env: Env; stateDirectory: string }) {
    this.#env = { ...env, GIT_TERMINAL_PROMPT: "0" };
    this.#stateDirectory = stateDirectory;
    const parsed = url.includes("://") ? new URL(url) : null;
    // Over HTTP, the user name alone can be a token.
    if (parsed?.protocol.startsWith("http") && (parsed.username || parsed.password)) {
      const { unescape: decode } = process.getBuiltinModule("node:querystring");
      this.#env.SQUADS_STORE_USER = decode(parsed.username);
      this.#env.SQUADS_STORE_PASSWORD = decode(parsed.password);
      this.#config.push(...CREDENTIAL_CONFIG);
      parsed.username = "";
    }
    if (parsed) parsed.password = "";
    this.url = parsed?.href ?? url;
  }

  /** Returns the object id of each ref that matches `pattern`. */
  async listRefs(pattern: string, timeout: number = LIST_TIMEOUT_MS): Promise<Map<string, string>> {
    const result = await this.#runGit(null, ["ls-remote", this.url, pattern], { timeout });
    if (result.code !== 0) throw this.#createError(result);
    const lines = result.stdout.toString().matchAll(/^(\w+)\t(.+)$/gm);
    return new Map(lines.map(([, oid = "", name = ""]) => [name, oid]));
  }

  async readRef(name: string): Promise<string | null> {
    return (await this.listRefs(name, READ_TIMEOUT_MS)).get(name) ?? null;
  }

  async assertReachable(): Promise<void> {
    await this.readRef(getLaneRef("none"));
  }

  /** Copies the ref `name` to the same name in `gitDir`. Returns false if the store has no such ref. */
  async fetchRef(gitDir: string, name: string): Promise<boolean> {
    const result = await this.#runGit(gitDir, ["fetch", ...FETCH_FLAGS, this.url, `+${name}:${name}`]);
    if (result.code === 0) return true;
    if ((await this.readRef(name)) === null) return false;
    throw this.#createError(result);
  }

  /**
   * Sets the ref `name` to `oid`, or deletes it if `oid` is empty, provided that it is at `expectedOid`. Throws unless
   * the store confirms that. A failure of one of `otherRefspecs` is ignored.
   */
  async pushRef(
    gitDir: string,
    { name, oid, expectedOid }: { name: string; oid: string; expectedOid: string | null },
    otherRefspecs: string[] = [],
  ): Promise<void> {
    const flags = ["--porcelain", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"];
    // A `+` on the refspec would defeat the lease.
    const lease = `--force-with-lease=${name}:${expectedOid ?? ""}`;
    const result = await this.#runGit(gitDir, ["push", ...flags, lease, this.url, `${oid}:${name}`, ...otherRefspecs]);
    const statusLine = result.stdout
      .toString()
      .split("\n")
      .find((line) => line.includes(`:${name}\t`));
    if (statusLine === undefined || statusLine.startsWith("!"))
      throw this.#createError(result, statusLine?.split("\t")[2]);
  }

  async #runGit(gitDir: string | null, args: string[], options: GitOptions = {}): Promise<ProcessResult> {
    const gitContext: GitContext = { env: this.#env, cwd: "/", ...(gitDir && { gitDir }) };
    if (/^(ssh:|[^/]+:(?!\/\/))/.test(this.url)) {
      this.#sshCommand ??= this.#buildSshCommand();
      gitContext.env = { ...this.#env, GIT_SSH_COMMAND: await this.#sshCommand };
    }
    return runGitUnchecked(gitContext, args, { timeout: HOUR, config: this.#config, ...options });
  }

  /** Extends the user's ssh command, so that it never prompts, detects a dead link, and reuses its connection. */
  async #buildSshCommand(): Promise<string> {
    const env = this.#env;
    const command =
      env.GIT_SSH_COMMAND ||
      (await runGitOrNull({ env, cwd: "/" }, ["config", "core.sshCommand"])) ||
      quote(env.GIT_SSH || "ssh");
    const options = ["BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"];
    const controlPath = join(ensurePrivateDirectory(this.#stateDirectory, "ssh"), hash("sha1", this.url).slice(0, 8));
    if (/^[\w./-]+$/.test(controlPath) && controlPath.length <= MAX_CONTROL_PATH_LENGTH)
      options.push("ControlMaster=auto", "ControlPersist=60", `ControlPath=${controlPath}`);
    return `${command} ${options.map((option) => `-o ${option}`).join(" ")}`;
  }

  #createError({ stderr }: ProcessResult, summary = ""): SquadsError {
    const [cause = ""] = stderr.split(/\n+fatal: Could not read from remote/);
    return new SquadsError(
      "store-unavailable",
      `Cannot use the store ${this.url}: ${truncateToLine(`${summary} ${cause}`, 400)}`,
      "Check storeUrl and the network. A new store is created with: git init --bare",
    );
  }
}
