import { join } from "node:path";
import type { SavedGitState, StrayCommit } from "../core/events.ts";
import { truncateToLine } from "../core/text.ts";
import { type GitContext, runGit } from "../git/git.ts";
import { getLaneGit } from "../git/lane-git.ts";
import { listRefs, REFRESH_REFLOG_MESSAGE, readCopiedRefs } from "../git/private-refs.ts";
import { walkGitDirectory } from "../git/special-files.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { decodeBytePath } from "../system/byte-path.ts";
import { readRegularFile } from "../system/files.ts";
import { listHistoryTips } from "./keep-refs.ts";
import { readPublishRecord } from "./publish.ts";

/** What the agent created in its private repository. */
export interface AgentRefs extends Pick<SavedGitState, "refs" | "stashes"> {
  /** The tips of all history that neither HEAD nor the user's refs contain, including amended and rebased commits. */
  unreachableTips: string[];
  /** The part of that history to report to the user, and the stashes. */
  strayCommits: StrayCommit[];
}

/** Files in the git directory that can hold the only reference to a commit. */
const COMMIT_FILES = ["MERGE_HEAD", "MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"];

const REFLOG_PATH = /^\/(logs\/refs\/heads\/|(worktrees\/[^/]+\/)?logs\/HEAD$)/;

/** Reflog actions that replace their old commit with an equivalent one. They are not localised. */
const REWRITE_ACTION = /^(commit \(amend\)|(rebase|pull)[^:]* \((finish|abort)\))/;

export async function readAgentRefs(reader: LaneReader, head: string): Promise<AgentRefs> {
  const { lane, paths } = reader;
  const gitContext = { ...getLaneGit(reader), workTree: paths.scratch };
  const { gitDir } = gitContext;
  const copiedRefs = readCopiedRefs(paths.directory);
  const allRefs = [...(await listRefs(gitContext, [])).refs];
  const isRemote = (name: string): boolean => name.startsWith("refs/remotes/");
  const refs = allRefs
    .filter(([name, oid]) => copiedRefs.get(name) !== oid && !isRemote(name) && name !== "refs/stash")
    .map(([name, oid]) => ({ name: decodeBytePath(name), oid }));
  const stashes = readReflog(join(gitDir, "logs/refs/stash")).map(({ newOid, message }) => ({
    commit: newOid,
    message,
  }));

  const reflog = Array.from(walkGitDirectory(gitDir), ({ parentPath, name }) => join(parentPath, name))
    .filter((path) => REFLOG_PATH.test(path.slice(gitDir.length)))
    .flatMap(readReflog)
    .filter(({ message }) => message !== REFRESH_REFLOG_MESSAGE);
  const candidates = new Set([
    ...refs.map(({ oid }) => oid),
    ...reflog.flatMap(({ oldOid, newOid }) => [oldOid, newOid]),
    ...COMMIT_FILES.flatMap((name) => readRegularFile(join(gitDir, name))?.match(/^[0-9a-f]{40,64}$/gm) ?? []),
    ...lane.strayCommits.flatMap(({ type, commit }) => (type === "commit" ? commit : [])),
  ]);
  const delivered = [head, lane.base, readPublishRecord(reader)?.tip ?? head];
  let history = await listHistory(gitContext, candidates, delivered);
  if (history) {
    // A repository can have many thousands of refs, so they are excluded only when there is something left to exclude.
    const userCommits = [...copiedRefs.values(), ...allRefs.flatMap(([name, oid]) => (isRemote(name) ? oid : []))];
    history = await listHistory(gitContext, candidates, [...delivered, ...userCommits]);
  }

  const unreachableTips = listHistoryTips(history);
  const unreachable = new Set(history.split("\n").map((line) => line.split(" ", 1)[0]));
  const branches = refs.filter(({ name, oid }) => name.startsWith("refs/heads/") && unreachable.has(oid));
  const rewritten = reflog.flatMap(({ oldOid, message }) => (REWRITE_ACTION.test(message) ? oldOid : []));
  const dropped = new Set(unreachableTips).difference(new Set([...rewritten, ...branches.map(({ oid }) => oid)]));
  const strayCommits: StrayCommit[] = [
    ...branches.map(
      ({ name, oid }): StrayCommit => ({ type: "branch", commit: oid, description: name.slice("refs/heads/".length) }),
    ),
    ...(await describeDroppedCommits(gitContext, [...dropped], `${lane.base}..${head}`)),
    ...stashes.map(
      ({ commit, message }): StrayCommit => ({ type: "stash", commit, description: truncateToLine(message, 80) }),
    ),
  ];
  return { refs, stashes, unreachableTips, strayCommits };
}

/** Returns the output of `git rev-list --parents` for the history of `tips` that `excluded` lacks. */
async function listHistory(gitContext: GitContext, tips: Set<string>, excluded: string[]): Promise<string> {
  const included = [...tips.difference(new Set(excluded))].filter((oid) => !/^0+$/.test(oid));
  if (included.length === 0) return "";
  const input = `${[...included, ...excluded.map((oid) => `^${oid}`)].join("\n")}\n`;
  return runGit(gitContext, ["rev-list", "--ignore-missing", "--parents", "--stdin"], { input });
}

/** Omits a commit if one in `deliveredRange` has the same tree, as after `git reset --soft` and a new commit. */
async function describeDroppedCommits(
  gitContext: GitContext,
  commits: string[],
  deliveredRange: string,
): Promise<StrayCommit[]> {
  if (commits.length === 0) return [];
  const [deliveredTrees, log] = await Promise.all([
    runGit(gitContext, ["log", "--format=%T", deliveredRange, "--"]),
    runGit(gitContext, ["log", "--no-walk", "--format=%H %T %s", "--stdin"], { input: `${commits.join("\n")}\n` }),
  ]);
  return Array.from(log.matchAll(/^(\w+) (\w+) (.*)/gm)).flatMap(([, commit = "", tree = "", subject = ""]) =>
    deliveredTrees.includes(tree) ? [] : { type: "commit", commit, description: truncateToLine(subject, 80) },
  );
}

/** Reads a reflog file, oldest entry first. Git cannot list the reflog of a HEAD whose branch was deleted. */
function readReflog(path: string): { oldOid: string; newOid: string; message: string }[] {
  const entries = (readRegularFile(path) ?? "").matchAll(/^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t\n]*\t?(.*)/gm);
  return Array.from(entries, ([, oldOid = "", newOid = "", message = ""]) => ({ oldOid, newOid, message }));
}
