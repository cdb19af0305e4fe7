import { lstatSync } from "node:fs";
import { join } from "node:path";
import { getErrorMessage } from "../core/errors.ts";
import { isLive, type LaneState } from "../core/lane-state.ts";
import { formatList } from "../core/text.ts";
import { linkBorrowedObjects } from "../git/borrowed-objects.ts";
import { runGitUnchecked } from "../git/git.ts";
import { writeGitLink } from "../git/git-link.ts";
import { getBranchTip, getLaneGit, getLaneRepository, getRepositoryGit } from "../git/lane-git.ts";
import { inheritUserSettings } from "../git/private-directory.ts";
import { refreshUserRefs } from "../git/private-refs.ts";
import { readUserConfig } from "../git/user-config.ts";
import type { LaneReader } from "../storage/lane-reader.ts";
import type { LaneWriter } from "../storage/lane-writer.ts";
import { decodeBytePath } from "../system/byte-path.ts";
import { assertFreeDiskSpace } from "../system/disk.ts";
import { waitForNextFileSystemTick } from "../system/file-clock.ts";
import { pathExists } from "../system/files.ts";
import { createPrivateRepository, waitForAll } from "./checkout.ts";
import { copyIncludedFiles } from "./included-files.ts";
import { unregisterLinkedWorktree } from "./linked-worktree.ts";
import { writePublishRecord } from "./publish.ts";
import { restoreSavedWorktree } from "./rebuild.ts";
import { cancelInterruptedRemoval, removeWorktree } from "./remove.ts";
import { ensureGitDirectory } from "./repair.ts";
import { getClaimedSpare } from "./spare.ts";
import { syncBranch } from "./sync-branch.ts";

/**
 * Creates the lane's worktree, or rebuilds it as it was last saved, unless it exists. Returns whether it built one.
 * With `refresh`, an existing worktree gets the user's current refs and config, and the user's commits on its branch.
 */
export async function ensureWorktree(writer: LaneWriter, { refresh = true } = {}): Promise<boolean> {
  for (const { message } of cancelInterruptedRemoval(writer)) writer.log.write("note", `worktree: ${message}`);
  const needsBuild = !hasWorktree(writer.lane);
  const isRebuild = needsBuild && writer.lane.wasBuilt;
  if (needsBuild) await buildWorktree(writer);
  else await reconnectWorktree(writer);
  if (refresh && !needsBuild) {
    const repository = getLaneRepository(writer);
    inheritUserSettings(repository, await readUserConfig(repository), writer.lane.base);
    await refreshUserRefs(repository);
  }
  if (refresh && (isRebuild || !needsBuild)) await syncBranch(writer);
  if (writer.lane.copiedPaths === null) {
    const paths = await copyIncludedFiles(getLaneRepository(writer));
    writer.journal.append({ type: "files-copied", paths });
    if (paths.length > 0) writer.log.write("note", `copied in ${formatList(paths.map(decodeBytePath))}`);
  }
  // A supervisor creates the links after it has started the agent.
  if (needsBuild && !isLive(writer.lane)) await linkBorrowedObjects(getLaneRepository(writer));
  return needsBuild;
}

export function hasWorktree(lane: LaneState): boolean {
  return (lane.worktreeStatus === "present" || lane.worktreeStatus === "removing") && pathExists(lane.worktree);
}

async function buildWorktree(writer: LaneWriter): Promise<void> {
  if (writer.lane.worktreeStatus !== "none" && writer.lane.worktreeStatus !== "removed") {
    // The directory was deleted externally, or a crash interrupted a build or a removal.
    const blockers = await removeWorktree(writer);
    if (blockers.length > 0)
      throw new Error(`cannot rebuild the worktree: ${blockers.map(({ message }) => message).join("; ")}`);
  }
  const { lane, paths } = writer;
  const spare = getClaimedSpare(writer);
  if (!spare && pathExists(lane.worktree))
    throw new Error(`${lane.worktree} exists and is not this lane's worktree. Move it away`);
  assertFreeDiskSpace(paths.directory);
  writer.journal.append({ type: "worktree-building" });
  try {
    if (spare) unregisterLinkedWorktree(lane);
    const startedAt = Date.now();
    const head = { commit: lane.base, branch: lane.branch };
    const checkout = createPrivateRepository(getLaneRepository(writer), head, spare?.commit);
    await waitForAll(lane.savedGitState ? [checkout] : [checkout, createUserBranch(writer)]);
    const { submodules, emptySubmodules } = await checkout;
    const checkoutMs = Date.now() - startedAt;
    for (const path of emptySubmodules) writer.log.write("note", `submodule ${path} is empty, as in your checkout`);
    await waitForNextFileSystemTick(paths.scratch);
    if (lane.savedGitState) await restoreSavedWorktree(writer, lane.savedGitState);
    writer.journal.append({ type: "worktree-built", submodules, checkoutMs });
  } catch (error) {
    try {
      // A full disk can be detected only before the cleanup frees space.
      assertFreeDiskSpace(paths.directory);
    } finally {
      await removeWorktree(writer);
      if (!lane.savedGitState)
        await runGitUnchecked(getRepositoryGit(writer), ["update-ref", "-d", `refs/heads/${lane.branch}`, lane.base]);
    }
    throw new Error(`cannot create the worktree: ${getErrorMessage(error)}`, { cause: error });
  }
}

async function createUserBranch(reader: LaneReader): Promise<void> {
  const { branch, base } = reader.lane;
  const result = await runGitUnchecked(getRepositoryGit(reader), ["update-ref", `refs/heads/${branch}`, base, ""]);
  // A build that a crash interrupted may have created it.
  if (result.code !== 0 && (await getBranchTip(reader)) !== base) throw new Error(result.stderr);
  writePublishRecord(reader, { tip: base, userCommit: null });
}

/** Repairs the link from an existing worktree to its git directory, and cancels a removal that a crash interrupted. */
async function reconnectWorktree(writer: LaneWriter): Promise<void> {
  const { worktree } = writer.lane;
  if (!lstatSync(worktree).isDirectory()) throw new Error(`${worktree} is no longer a directory. Move it away`);
  await ensureGitDirectory(writer);
  if (!pathExists(join(worktree, ".git"))) writeGitLink(worktree, getLaneGit(writer).gitDir);
  const { submodules, checkoutMs, worktreeStatus } = writer.lane;
  if (worktreeStatus === "removing")
    writer.journal.append({ type: "worktree-built", submodules: [...submodules], checkoutMs });
}
