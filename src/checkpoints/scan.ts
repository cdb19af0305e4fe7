import { lstatSync } from "node:fs";
import { join, matchesGlob } from "node:path";
import { getErrorMessage } from "../core/errors.ts";
import { formatList } from "../core/text.ts";
import { SECOND } from "../core/units.ts";
import { type GitContext, readGitFields } from "../git/git.ts";
import { readGitLink } from "../git/git-link.ts";
import { getNestedGit } from "../git/private-paths.ts";
import { decodeBytePath, encodeBytePath, isUnder, resolveBytePath } from "../system/byte-path.ts";
import { waitForNextFileSystemTick } from "../system/file-clock.ts";
import { type Baseline, getBaselineIndexPath } from "./baseline.ts";
import type { FileStat } from "./file-stat.ts";
import { resolveNameAliases } from "./name-aliases.ts";
import type { CheckpointSource } from "./source.ts";
import { DirectoryWalker } from "./walk.ts";

/** How a worktree differs from its fresh checkout, excluding cache directories. */
export interface WorktreeScan {
  /** The scan includes every change with a ctime up to this value. */
  ctimeCutoff: bigint;
  touched: Map<string, FileStat>;
  deleted: string[];
  directories: Map<string, number>;
  repositories: string[];
  submodules: string[];
  unreadable: string[];
  /** The inodes of the cache directories that were skipped. */
  cacheInodes: bigint[];
  /** Files and whole directories that git ignores. */
  ignored: Set<string>;
  /** Why git failed to list ignored files. In that case all files are saved, and none may be committed. */
  ignoreListError: string | null;
}

const CACHE_DIRECTORY_NAMES = ["node_modules", "__pycache__", ".gradle", ".next", ".turbo"];

export async function scanWorktree(
  source: CheckpointSource,
  baseline: Baseline,
  placeholders: string[] = [],
): Promise<WorktreeScan> {
  const {
    worktree,
    disposable,
    gitContext: { gitDir },
  } = source;
  const ctimeCutoff = await waitForNextFileSystemTick(source.paths.scratch);
  const literals = new Set([...CACHE_DIRECTORY_NAMES, ...disposable.map(encodeBytePath)]);
  const globs = disposable.filter((pattern) => /[*?]/.test(pattern));
  const walker = new DirectoryWalker(worktree, baseline, {
    isDisposable: (path) => literals.has(path) || globs.some((glob) => matchesGlob(decodeBytePath(path), glob)),
    placeholders: new Set(placeholders),
    isLinked: (directory) => {
      const link = readGitLink(join(worktree, decodeBytePath(directory)));
      return directory === "" ? link === gitDir : (link?.startsWith(`${gitDir}/modules/`) ?? false);
    },
  });
  await walker.walkDirectory("");
  const hasNewPaths = walker.cacheCandidates.length > 0 || walker.hasNewFiles;
  let ignored = new Set<string>();
  let ignoreListError =
    walker.blockingFifoPaths.length > 0
      ? `${formatList(walker.blockingFifoPaths.map(decodeBytePath))} is not a file`
      : null;
  try {
    if (hasNewPaths && ignoreListError === null)
      ignored = await listIgnored(source, [...walker.submodules, ...walker.repositories]);
  } catch (error) {
    ignoreListError = getErrorMessage(error);
  }
  // Walking a candidate can append further candidates to the list being iterated.
  const cacheInodes: bigint[] = [];
  for (const directory of walker.cacheCandidates) {
    const stat = lstatSync(resolveBytePath(worktree, directory), { bigint: true, throwIfNoEntry: false });
    if (stat && isUnder(directory, ignored)) cacheInodes.push(stat.ino);
    else if (stat) await walker.walkDirectory(directory, Number(stat.mode));
  }
  const { touched, directories, repositories, submodules, unreadable } = walker;
  return {
    ctimeCutoff,
    touched,
    deleted: await resolveNameAliases(worktree, baseline, touched, await walker.listDeleted()),
    directories,
    repositories,
    submodules,
    unreadable,
    cacheInodes,
    ignored,
    ignoreListError,
  };
}

export async function listIgnored(source: CheckpointSource, repositories: string[]): Promise<Set<string>> {
  const listIgnoredPaths = (gitContext: GitContext): Promise<string[]> =>
    readGitFields(gitContext, ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"], {
      timeout: 20 * SECOND,
      // The walk precomposes names too.
      config: ["core.precomposeUnicode=true"],
    });
  // The agent's index may be corrupt.
  const topLevelPaths = await listIgnoredPaths(source.gitContext).catch(() =>
    listIgnoredPaths({ ...source.gitContext, index: getBaselineIndexPath(source.paths.baseline) }),
  );
  const ignored = new Set(topLevelPaths.map((path) => path.replace(/\/$/, "")));
  for (const repositoryPath of repositories) {
    if (repositoryPath === "" || isUnder(repositoryPath, ignored)) continue;
    const workTree = join(source.worktree, decodeBytePath(repositoryPath));
    // A directory named `.git` need not be a repository. Nothing under it is committed in either case.
    const gitDir = readGitLink(workTree) ?? join(workTree, ".git");
    const paths = await listIgnoredPaths(getNestedGit(source.gitContext, gitDir, workTree)).catch(() => []);
    for (const path of paths) ignored.add(`${repositoryPath}/${path.replace(/\/$/, "")}`);
  }
  return ignored;
}
