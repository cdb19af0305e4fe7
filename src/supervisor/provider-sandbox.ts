import type { AttemptResult } from "../core/attempt-result.ts";
import type { Settings } from "../core/settings.ts";
import type { Provider } from "../providers/provider.ts";
import { describeHostDenial, isBackgroundHost } from "../sandbox/denials.ts";
import {
  type Address,
  formatAddress,
  getUrlAddress,
  listListeningPorts,
  matchesHostPattern,
} from "../sandbox/hosts.ts";
import type { Confinement, Sandbox } from "../sandbox/sandbox.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { getProviderContext } from "../worktree/environment.ts";
import type { Supervisor } from "./supervisor.ts";

/** Decides how the lane's provider is confined, and serves its network. Call it for an adopted agent too. */
export async function confineProvider(supervisor: Supervisor): Promise<Confinement> {
  const provider = await supervisor.loadProvider();
  const { env } = supervisor.writer;
  const { settings, port } = supervisor.lane;
  return supervisor.sandbox.confineProvider(() => {
    const access = provider.getSandboxAccess(env, settings);
    // The agent and a cloned repository control the project's settings files, so those must not open a host.
    const endpoint = provider.getEndpoint({ env, worktree: "/dev/null", checkout: "/dev/null" }, settings);
    // A server that an unconfined setup started on the lane's port is outside the sandbox's network.
    const hasHostServer = settings.hookAccess === "full" && port !== null && listListeningPorts().includes(port);
    return { ...access, endpoint, hosts: [...access.hosts, ...(hasHostServer ? [`localhost:${port}`] : [])] };
  });
}

/** Returns the paragraphs of the prompt that say what the agent can reach, and how its work will be checked. */
export function describeEnvironment(settings: Settings, confinement: Confinement, provider: Provider): string[] {
  const isSandboxed = confinement.type === "external" || (confinement.type === "provider" && provider.hasOwnSandbox);
  return [
    ...(isSandboxed ? [describeSandbox(settings)] : []),
    ...(settings.verify ? [`When you finish, this command must pass in the worktree:\n${settings.verify}`] : []),
  ];
}

/** Tells the agent its limits, so that it reports a denial and does not spend its turns working around it. */
function describeSandbox({ allowHost, allowWrite }: Settings): string {
  const writable = ["this worktree and its git directory", "$TMPDIR", "package caches", ...allowWrite];
  const reachable = ["package registries", "localhost servers that were started in the sandbox", ...allowHost];
  return (
    `Your commands run in a sandbox. They can write only to: ${writable.join(", ")}. ` +
    `They can connect only to: ${reachable.join(", ")}. Credentials such as ~/.ssh are hidden, and Docker is not ` +
    "available. If the task needs more, do not work around the sandbox: say which path or host you need."
  );
}

/** Returns the attempt's result if the provider's endpoint is known and `confinement` does not allow it. */
export function findDeniedEndpoint(
  reader: LaneReader,
  provider: Provider,
  confinement: Confinement,
): AttemptResult | null {
  if (confinement.type !== "external") return null;
  const address = getEndpointAddress(reader, provider);
  const isAllowed = !address || confinement.policy.hosts.some(({ pattern }) => matchesHostPattern(pattern, address));
  return isAllowed ? null : createRefusal(reader.lane.name, address);
}

/**
 * Detects a refused model host where squads cannot know the endpoint in advance. The provider reports it as a failed
 * connection, so only the proxy can tell it from an outage. The returned check yields the attempt's result once one
 * host was refused `minDenialCount` times in a row and no allowed host was unreachable. Call it only while the model
 * has not responded.
 */
export function watchForDeniedEndpoint(
  reader: LaneReader,
  provider: Provider,
  sandbox: Sandbox,
): (minDenialCount: number) => AttemptResult | null {
  let deniedAddress: Address | null = null;
  let denialCount = 0;
  let hasFailedConnection = false;
  sandbox.onConnection = (address, outcome) => {
    hasFailedConnection ||= outcome === "failed";
    if (outcome !== "denied" || isBackgroundHost(address)) return;
    denialCount = deniedAddress && formatAddress(deniedAddress) === formatAddress(address) ? denialCount + 1 : 1;
    deniedAddress = address;
  };
  return (minDenialCount) =>
    deniedAddress && denialCount >= minDenialCount && !hasFailedConnection && !getEndpointAddress(reader, provider)
      ? createRefusal(reader.lane.name, deniedAddress)
      : null;
}

function getEndpointAddress(reader: LaneReader, provider: Provider): Address | null {
  return getUrlAddress(provider.getEndpoint(getProviderContext(reader), reader.lane.settings)?.url);
}

function createRefusal(laneName: string, address: Address): AttemptResult {
  const command = `squads resume ${laneName} ${describeHostDenial(address).flag}`;
  return {
    kind: "rejected",
    message: `the sandbox does not allow the model's host ${formatAddress(address)}. Allow it with: ${command}`,
  };
}
