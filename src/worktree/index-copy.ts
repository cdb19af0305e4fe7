import { copyFileSync, mkdtempDisposableSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  encodeGitFields,
  FSYNC_CONFIG,
  type GitContext,
  readGitBytes,
  readGitFields,
  runGit,
  runGitOrNull,
} from "../git/git.ts";
import { getLaneGit } from "../git/lane-git.ts";
import { resolveRevision } from "../git/revisions.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import { isRegularFile } from "../system/files.ts";

interface IndexEntry {
  /** The mode and the object id, or null if the path is unmerged. */
  modeAndId: string | null;
  isSubmodule: boolean;
  isOutsideSparseCone: boolean;
}

/**
 * Copies the agent's index to `gitContext.index`, or reads HEAD into it if that index is missing or corrupt.
 * Returns a lookup of its entries, and the paths at which it differs from `base`.
 */
export async function copyIndex(
  gitContext: GitContext & { gitDir: string; index: string },
  base: string,
): Promise<{ findEntry(path: string): IndexEntry | null; stagedPaths: string[] }> {
  const readIndex = (): Promise<[string, string[]]> =>
    Promise.all([
      listIndex(gitContext),
      readGitFields(gitContext, ["diff-index", "--cached", "--name-only", "-z", "--no-renames", base]),
    ]);
  const readHead = async (): ReturnType<typeof readIndex> => {
    rmSync(gitContext.index, { force: true });
    await runGit(gitContext, ["read-tree", (await resolveRevision(gitContext, "HEAD")) ?? base]);
    return readIndex();
  };
  const agentIndex = join(gitContext.gitDir, "index");
  const hasIndex = isRegularFile(agentIndex);
  if (hasIndex) copyFileSync(agentIndex, gitContext.index);
  const [listing, stagedPaths] = await (hasIndex ? readIndex().catch(readHead) : readHead());
  return { findEntry: (path) => searchListing(listing, path), stagedPaths };
}

/**
 * Writes the agent's index as a tree. For a conflicted index, that tree has one directory per stage.
 * Returns null if there is no index, and throws if it is corrupt.
 */
export async function writeIndexTree(reader: LaneReader): Promise<{ tree: string; isConflicted: boolean } | null> {
  const laneGit = getLaneGit(reader);
  const agentIndex = join(laneGit.gitDir, "index");
  if (!isRegularFile(agentIndex)) return null;
  using scratch = mkdtempDisposableSync(join(reader.paths.scratch, "index-"));
  const gitContext = { ...laneGit, workTree: scratch.path, index: join(scratch.path, "copy") };
  copyFileSync(agentIndex, gitContext.index);
  const tree = await runGitOrNull(gitContext, ["write-tree"], { config: FSYNC_CONFIG });
  // A corrupt index can also produce the empty tree, in which case listing it throws.
  if (tree && EMPTY_TREE_PREFIX.test(tree)) await listIndex(gitContext);
  if (tree) return { tree, isConflicted: false };

  const entries = await readGitFields(gitContext, ["ls-files", "-z", "--stage"]);
  const stagesGit = { ...gitContext, index: join(scratch.path, "stages") };
  const input = encodeGitFields(entries.map((entry) => entry.replace(/ (\d)\t/, "\t$1/")));
  await runGit(stagesGit, ["update-index", "-z", "--index-info"], { input });
  return { tree: await runGit(stagesGit, ["write-tree"], { config: FSYNC_CONFIG }), isConflicted: true };
}

/** The start of the empty tree's id in SHA-1 and in SHA-256. */
const EMPTY_TREE_PREFIX = /^(4b825dc642cb|6ef19b41225c)/;

/**
 * Throws if the index is corrupt. With `core.splitIndex` and `index.skipHash`, git can write entries without names.
 * It then reads that index without an error, lists those entries first, and writes an empty tree from it.
 */
async function listIndex(gitContext: GitContext): Promise<string> {
  const listing = (await readGitBytes(gitContext, ["ls-files", "-z", "--stage", "-t"])).toString("latin1");
  if (listing.startsWith("./\0", listing.indexOf("\t") + 1)) throw new Error("an entry has no name");
  return listing;
}

/** Binary search in the output of `listIndex`, which is sorted by path. Few entries are needed, so it is not parsed. */
function searchListing(listing: string, path: string): IndexEntry | null {
  for (let [low, high] = [0, listing.length]; low < high;) {
    const end = listing.indexOf("\0", (low + high) >> 1);
    const start = listing.lastIndexOf("\0", end - 1) + 1;
    const tabIndex = listing.indexOf("\t", start);
    const entryPath = listing.slice(tabIndex + 1, end);
    if (entryPath < path) low = end + 1;
    else if (entryPath > path) high = start;
    else {
      const [tag, mode, oid, stage] = listing.slice(start, tabIndex).split(" ");
      const modeAndId = stage === "0" ? `${mode} ${oid}` : null;
      return { modeAndId, isSubmodule: mode === "160000", isOutsideSparseCone: tag === "S" };
    }
  }
  return null;
}
