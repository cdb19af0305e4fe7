import type { Denial } from "../core/events.ts";
import { type DetachedProcess, spawnDetached } from "../system/detached-process.ts";
import { type ProcessResult, type RunOptions, runProcess } from "../system/run-process.ts";
import { getHookAccess, usesProviderSandbox } from "./availability.ts";
import type { Command, SandboxBackend } from "./backend.ts";
import { createBubblewrapBackend, trackSandboxedProcess } from "./bubblewrap.ts";
import { describeHostDenial, describeWriteDenial, findDenialsInOutput, isBackgroundHost } from "./denials.ts";
import { getProxyVariables } from "./environment.ts";
import { type Address, formatAddress } from "./hosts.ts";
import { PROXY_PORT } from "./network-namespace.ts";
import { buildPolicy, type ExtraAccess, type SandboxPolicy, type SandboxScope } from "./policy.ts";
import type { ConnectionOutcome } from "./proxy.ts";

/** The fields are read again for each command, so a getter can supply a value that changes. */
export interface SandboxOptions extends SandboxScope {
  /**
   * The prefix of the process tag of the sandbox's own helper processes. Give commands a tag that is not a prefix of it,
   * or terminating a command's process tree also ends the network that the commands share.
   */
  processTag: string;
  /** Whether the helper processes outlive this process, to be adopted by the next sandbox on `sandboxDirectory`. */
  persistent?: boolean | undefined;
}

/** Who confines a provider: nobody (`--access full`), squads, or the provider's own sandbox. */
export type Confinement =
  | { type: "none" }
  | { type: "external"; policy: SandboxPolicy; proxyVariables: Record<string, string> }
  | { type: "provider"; policy: SandboxPolicy };

const MAX_PENDING_DENIALS = 100;

/** Starts nothing until its first command. Its commands share `/tmp` and a loopback network. */
export class Sandbox implements AsyncDisposable {
  /** Called for each connection that a command makes to the outside. */
  onConnection: ((address: Address, outcome: ConnectionOutcome) => void) | null = null;
  readonly #options: SandboxOptions;
  readonly #deniedHosts = new Map<string, Address>();
  #backend: Promise<SandboxBackend> | undefined;
  /** The policy of the latest command, or null if that command was not confined. */
  #policy: SandboxPolicy | null = null;
  #lastConnect: Promise<unknown> = Promise.resolve();

  constructor(options: SandboxOptions) {
    this.#options = options;
  }

  /** Returns the command line of a hook, to spawn detached. Under `hookAccess: full`, that is `command` itself. */
  wrapCommand(command: Command): Promise<Command> {
    return this.#wrapHook(command, "detached");
  }

  /** Runs a hook to completion. In the sandbox, whatever it leaves running is killed when it exits. */
  async runCommand(command: Command, options: Omit<RunOptions, "env" | "cwd"> = {}): Promise<ProcessResult> {
    const { command: program, args, env } = await this.#wrapHook(command, "attached");
    return runProcess(program, args, { ...options, env, cwd: this.#options.workingDirectory });
  }

  /** Decides how to confine a provider that needs `getAccess()`, and serves its network. Also adopts a running one. */
  async confineProvider(getAccess: () => ExtraAccess): Promise<Confinement> {
    this.#policy = null;
    if (this.#options.settings.access === "full") return { type: "none" };
    if (usesProviderSandbox(this.#options.env)) {
      this.#policy = buildPolicy(this.#options);
      return { type: "provider", policy: this.#policy };
    }
    const policy = buildPolicy(this.#options, getAccess());
    await this.#connect(policy);
    return { type: "external", policy, proxyVariables: getProxyVariables(PROXY_PORT) };
  }

  /** Starts a provider's command detached. The result's `process` is the provider itself, not a wrapper. */
  async spawnProvider(
    command: Command,
    confinement: Confinement,
    paths: { in: string; out: string; err: string },
  ): Promise<DetachedProcess> {
    const spawnCommand = ({ command, args, env }: Command): Promise<DetachedProcess> =>
      spawnDetached(command, args, { ...paths, env, cwd: this.#options.workingDirectory });
    if (confinement.type !== "external") return spawnCommand(command);
    const wrapped = (await this.#getBackend()).wrapCommand(command, confinement.policy, "detached");
    return trackSandboxedProcess(() => spawnCommand(wrapped));
  }

  /** Returns the denials that `output` of the latest command shows, and the hosts refused since the previous call. */
  collectDenials(output: string): Denial[] {
    // Providers contact background hosts on their own, so those count only if a command's output names them.
    const hosts = [...this.#deniedHosts.values()].filter(
      (address) => !isBackgroundHost(address) || output.includes(address.host),
    );
    for (const address of hosts) this.#deniedHosts.delete(formatAddress(address));
    const inOutput = this.#policy ? findDenialsInOutput(output, this.#policy, this.#options) : [];
    return [...hosts.map(describeHostDenial), ...inOutput];
  }

  /** Returns the denial of a write to the file `path`, or null if the latest command was allowed to write there. */
  findWriteDenial(path: string | undefined): Denial | null {
    return path && this.#policy ? describeWriteDenial(path, false, this.#policy, this.#options) : null;
  }

  /** Corrects the advice for a call that the provider itself refused. `path` is the file, if the call was a write. */
  explainProviderDenial({ what, flag, path }: Denial & { path?: string | undefined }): Denial {
    const writeDenial = this.findWriteDenial(path);
    if (writeDenial) return writeDenial;
    // In squads' sandbox the provider's own checks are off, so only the user's rules refuse a call.
    const isUserRule = this.#policy !== null && !usesProviderSandbox(this.#options.env);
    return { what, flag: isUserRule ? "a change to your provider's permission rules" : flag };
  }

  /** Stops the proxy and the helper processes. A later command starts them again. */
  async [Symbol.asyncDispose](): Promise<void> {
    const backend = this.#backend;
    this.#backend = undefined;
    await (await backend)?.[Symbol.asyncDispose]();
  }

  async #wrapHook(command: Command, lifetime: "detached" | "attached"): Promise<Command> {
    this.#policy = null;
    if (getHookAccess(this.#options.settings) === "full") return command;
    const policy = buildPolicy(this.#options);
    return (await this.#connect(policy)).wrapCommand(command, policy, lifetime);
  }

  async #connect(policy: SandboxPolicy): Promise<SandboxBackend> {
    this.#policy = policy;
    const backend = await this.#getBackend();
    // Concurrent commands must not each create a network namespace.
    const connect = (): Promise<void> => backend.connect(policy);
    this.#lastConnect = this.#lastConnect.then(connect, connect);
    await this.#lastConnect;
    return backend;
  }

  #getBackend(): Promise<SandboxBackend> {
    const report = (address: Address, outcome: ConnectionOutcome): void => {
      if (outcome === "denied" && this.#deniedHosts.size < MAX_PENDING_DENIALS) {
        this.#deniedHosts.set(formatAddress(address), address);
      }
      this.onConnection?.(address, outcome);
    };
    this.#backend ??=
      process.platform === "darwin"
        ? import("./seatbelt.ts").then(({ createSeatbeltBackend }) => createSeatbeltBackend(this.#options, report))
        : Promise.resolve(createBubblewrapBackend(this.#options, report));
    return this.#backend;
  }
}
