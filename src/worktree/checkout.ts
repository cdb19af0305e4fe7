import { copyFileSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { getBaselineIndexPath } from "../checkpoints/baseline.ts";
import type { Submodule } from "../core/events.ts";
import { HOUR } from "../core/units.ts";
import { type GitContext, readGitFields, runGit, runGitOrNull } from "../git/git.ts";
import { getSubmoduleGitDirectory, writeGitLink } from "../git/git-link.ts";
import {
  copySparsePatterns,
  ensureGitLayout,
  type InitialHead,
  inheritUserSettings,
  writeInitialHead,
} from "../git/private-directory.ts";
import { getPrivateGitPaths, getTrustedGit, type PrivateRepository } from "../git/private-paths.ts";
import { copyUserRefs } from "../git/private-refs.ts";
import { resolveRevision } from "../git/revisions.ts";
import { getCheckoutGit, readUserConfig } from "../git/user-config.ts";
import { decodeBytePath } from "../system/byte-path.ts";
import { ensurePrivateDirectory } from "../system/directories.ts";
import { yieldIfDue } from "../system/event-loop.ts";
import { pathExists } from "../system/files.ts";

export interface CheckoutResult {
  submodules: Submodule[];
  /** Submodules that were left empty, because the user has not initialised them either. */
  emptySubmodules: string[];
}

/**
 * Creates a private repository with `head.commit` checked out on `head.branch`. The index of the checkout is kept in
 * `baseline/`. With `previousCommit`, the worktree and that index contain it already, and only the difference is written.
 */
export async function createPrivateRepository(
  repository: PrivateRepository,
  head: InitialHead,
  previousCommit?: string,
): Promise<CheckoutResult> {
  const { directory, worktree, env } = repository;
  const { gitDirectory } = getPrivateGitPaths(directory);
  const baselineDirectory = ensurePrivateDirectory(directory, "baseline");
  const index = getBaselineIndexPath(baselineDirectory);
  ensurePrivateDirectory(dirname(worktree));
  mkdirSync(worktree, { recursive: true });
  const config = await readUserConfig(repository);

  // The user's git directory does the checkout, so it need not wait for the private one, and any downloads of LFS
  // files or of a partial clone's blobs serve later lanes too.
  async function writeFiles(): Promise<void> {
    const gitContext = { ...getCheckoutGit(config, worktree, env), index };
    if (previousCommit !== head.commit) await checkOutCommit(gitContext, head.commit, previousCommit);
  }
  async function writeGitDirectory(): Promise<void> {
    // The checkout takes longer, so its process starts first.
    await yieldIfDue();
    // Git lists the refs during the synchronous writes, which create the directories that the copy needs.
    const refsCopied = copyUserRefs(repository);
    try {
      ensureGitLayout(repository, head);
      writeInitialHead(repository, head);
      inheritUserSettings(repository, config, head.commit);
      copySparsePatterns(repository, config);
    } finally {
      await refsCopied;
    }
  }
  await waitForAll([writeFiles(), writeGitDirectory()]);
  copyFileSync(index, join(gitDirectory, "index"));
  writeGitLink(worktree, gitDirectory);
  return cloneSubmodules(repository, head.commit, baselineDirectory);
}

/** Like `Promise.all`, but rejects only after every task has settled, so that cleanup cannot race with one. */
export async function waitForAll(tasks: Promise<unknown>[]): Promise<void> {
  for (const result of await Promise.allSettled(tasks)) if (result.status === "rejected") throw result.reason;
}

/** Writes the files of `commit`, and records them in `gitContext.index`, in the index format that `Baseline` reads. */
export async function checkOutCommit(
  gitContext: GitContext & { index: string },
  commit: string,
  previousCommit?: string,
): Promise<void> {
  // No other process uses this index, so an existing lock is stale.
  if (!previousCommit) for (const path of [gitContext.index, `${gitContext.index}.lock`]) rmSync(path, { force: true });
  const trees = previousCommit ? ["-m", previousCommit, commit] : ["--reset", commit];
  await runGit({ ...gitContext, env: { ...gitContext.env, GIT_INDEX_VERSION: "2" } }, ["read-tree", "-u", ...trees], {
    config: ["index.sparse=false", "submodule.recurse=false", ...PARALLEL_CHECKOUT],
    timeout: HOUR,
  });
}

/** Returns a context that checks out the submodule at `path` from the user's clone of it, or the root for "". */
export async function getSourceGit(
  { gitCommonDirectory, checkout, env }: Pick<PrivateRepository, "gitCommonDirectory" | "checkout" | "env">,
  path: string,
  root: string,
): Promise<GitContext> {
  const source = join(checkout, path);
  const gitDirectory = path ? getSubmoduleGitDirectory(checkout, path) : gitCommonDirectory;
  const config = await readUserConfig({ gitCommonDirectory: gitDirectory, checkout: source, env });
  return getCheckoutGit(config, join(root, path), env);
}

/** By default git writes one file at a time. Starting workers pays off only for a large tree. */
const PARALLEL_CHECKOUT = ["checkout.workers=4", "checkout.thresholdForParallelism=2000"];

/** Clones the submodules that the user has initialised from the user's clones, without network access. */
async function cloneSubmodules(
  repository: PrivateRepository,
  rootCommit: string,
  baselineDirectory: string,
): Promise<CheckoutResult> {
  const { worktree, checkout, env } = repository;
  const rootGit = getTrustedGit(repository);
  const result: CheckoutResult = { submodules: [], emptySubmodules: [] };

  async function cloneChildren(parentGit: GitContext, parentCommit: string, parentPath: string): Promise<void> {
    if (!pathExists(join(worktree, parentPath, ".gitmodules"))) return;
    for (const entry of await readGitFields(parentGit, ["ls-tree", "-r", "-z", parentCommit])) {
      const [, commit, name = ""] = /^160000 commit (\w+)\t(.*)$/s.exec(entry) ?? [];
      if (commit === undefined) continue;
      const path = join(parentPath, decodeBytePath(name));
      if (!pathExists(join(checkout, path, ".git"))) {
        result.emptySubmodules.push(path);
        continue;
      }
      const source = getSubmoduleGitDirectory(checkout, path);
      if (!(await resolveRevision({ env, gitDir: source }, `${commit}^{commit}`)))
        throw new Error(`your clone of submodule ${path} lacks commit ${commit}. Run git fetch in it`);
      const submoduleIndex = result.submodules.push({ path, commit }) - 1;
      const gitDir = join(rootGit.gitDir, "modules", `${submoduleIndex}`);
      const gitContext = { env, gitDir, workTree: join(worktree, path) };
      const index = getBaselineIndexPath(baselineDirectory, submoduleIndex);
      await cloneRepository(gitContext, source);
      await checkOutCommit({ ...(await getSourceGit(repository, path, worktree)), index }, commit);
      copyFileSync(index, join(gitDir, "index"));
      await runGit(gitContext, ["update-ref", "--no-deref", "HEAD", commit]);
      await cloneChildren(gitContext, commit, path);
    }
  }

  await cloneChildren(rootGit, rootCommit, "");
  return result;
}

async function cloneRepository(
  gitContext: GitContext & { gitDir: string; workTree: string },
  source: string,
): Promise<void> {
  const { env, gitDir, workTree } = gitContext;
  mkdirSync(dirname(gitDir), { recursive: true });
  const args = ["clone", "--quiet", "--no-checkout", "--origin=origin", "--separate-git-dir", gitDir, source, workTree];
  await runGit({ env, cwd: "/", variables: { GIT_DEFAULT_REF_FORMAT: "files" } }, args, {
    config: ["protocol.file.allow=always"],
    timeout: HOUR,
  });
  // Otherwise `git push` in the submodule would write to the user's clone.
  const url = await runGitOrNull({ env, gitDir: source }, ["config", "remote.origin.url"]);
  await runGit(
    gitContext,
    url ? ["config", "remote.origin.url", url] : ["config", "remote.origin.pushurl", "/dev/null"],
  );
}
