// A remote lane is one ref in the store. Its commit has the journal and the lane's files as its tree, a manifest as its
// message, and the previous state, the newest checkpoint and the lane's commits as its parents. One ref update
// therefore replicates all of them atomically, and a lease on that ref fences a former owner.

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { type JournalEvent, type LaneMetadata, savedGitStateSchema } from "../core/events.ts";
import { HOUR } from "../core/units.ts";
import { fetchFromDirectory } from "../git/fetch-objects.ts";
import { type GitContext, readGitBytes, runGit } from "../git/git.ts";
import { writeAlternates } from "../git/private-directory.ts";
import { getPrivateGitPaths } from "../git/private-paths.ts";
import { containsCommit } from "../git/revisions.ts";
import { replaceJournal } from "../storage/journal.ts";
import { getLanePaths, type LanePaths } from "../storage/paths.ts";
import { ensurePrivateDirectory } from "../system/directories.ts";
import type { Env } from "../system/env.ts";
import { pathExists, readScratchJson, replaceFile } from "../system/files.ts";
import { extractFiles, FileCapture, type FileVersions } from "./chunked-files.ts";
import { getLaneRef, type Store } from "./store.ts";

const objectId = v.pipe(v.string(), v.regex(/^[0-9a-f]{40}$/));

const manifestSchema = v.object({
  /** Null while no worker has the lane. After `reportDeadline`, its worker has probably died. */
  owner: v.nullable(v.object({ worker: v.string(), jobId: v.string(), reportDeadline: v.number() })),
  isLive: v.boolean(),
  pushedAt: v.number(),
  checkpoint: v.nullable(objectId),
  branchTip: v.nullable(objectId),
  /** The refs under `refs/squads/LANE/`, by the rest of their name. */
  keepRefs: v.record(v.pipe(v.string(), v.regex(/^[\w-]+$/)), objectId),
  /** How to rebuild a worktree that still exists on its worker. */
  savedGitState: v.nullable(savedGitStateSchema),
});
export type Manifest = v.InferOutput<typeof manifestSchema>;

export interface StoredLane {
  commit: string;
  manifest: Manifest;
  journal: string;
}

/** Where a lane is on this machine. */
export type LaneLocation = Pick<LaneMetadata, "id" | "name" | "gitCommonDirectory" | "checkout" | "worktree">;

interface ReplicaState {
  /** The state that the store is known to have had, and that the lane's directory last matched. */
  commit: string | null;
  manifest: Manifest | null;
  /** Commits whose push had no answer, and may have succeeded. */
  unconfirmedCommits: string[];
  /** The commits that made the trees among `keepRefs` reachable. */
  treeCommits: string[];
}

/** Makes a lane live again that ended just before a follow-up reached it. */
export const RESUBMISSION: JournalEvent = { type: "submitted", changes: {}, providerEnvNames: [], startAt: null };

/** Moves a lane between its directory and the store. Only one process at a time may fetch, apply or push. */
export class Replica {
  readonly paths: LanePaths;
  readonly #store: Store;
  readonly #location: LaneLocation;
  readonly #git: GitContext & { gitDir: string };
  #state: ReplicaState;
  #fileVersions: FileVersions = new Map();

  constructor(store: Store, location: LaneLocation, { stateDirectory, env }: { stateDirectory: string; env: Env }) {
    this.paths = getLanePaths(stateDirectory, location.name);
    this.#store = store;
    this.#location = location;
    this.#git = { env, gitDir: this.paths.replica };
    const initialState = { commit: null, manifest: null, unconfirmedCommits: [], treeCommits: [] };
    this.#state = readScratchJson<ReplicaState>(join(this.#git.gitDir, "state.json")) ?? initialState;
  }

  get commit(): string | null {
    return this.#state.commit;
  }

  get manifest(): Manifest | null {
    return this.#state.manifest;
  }

  /** Downloads the lane's current state, without changing the lane. Returns null if the store does not have it. */
  async fetch(): Promise<StoredLane | null> {
    const ref = getLaneRef(this.#location.id);
    this.#prepareRepository([]);
    if (!(await this.#store.fetchRef(this.#git.gitDir, ref))) return null;
    const [header, journal] = await Promise.all([
      runGit(this.#git, ["rev-list", "--max-count=1", "--no-walk", "--encoding=none", "--format=%B", ref]),
      readGitBytes(this.#git, ["cat-file", "blob", `${ref}:journal.jsonl`]),
    ]);
    const [, commit = "", message = ""] = /^commit (\w+)\n(.*)/s.exec(header) ?? [];
    return { commit, manifest: v.parse(manifestSchema, JSON.parse(message)), journal: journal.toString() };
  }

  /** Makes the lane's directory and refs a mirror of `stored`. The journal is last, so an interruption is harmless. */
  async apply({ commit, manifest, journal }: StoredLane, laterEvents: JournalEvent[] = []): Promise<void> {
    const { paths } = this;
    const { name, gitCommonDirectory, checkout, worktree } = this.#location;
    const { env, gitDir } = this.#git;
    const previous = this.#state.manifest;
    const { checkpoint, branchTip, keepRefs, savedGitState, owner } = manifest;
    const refspecs = Object.entries(keepRefs)
      .filter(([label, oid]) => previous?.keepRefs[label] !== oid)
      .map(([label, oid]) => `+${oid}:refs/squads/${name}/${label}`);
    if (branchTip && branchTip !== previous?.branchTip) refspecs.push(`+${branchTip}:refs/heads/squads/${name}`);
    const hasNewCheckpoint = checkpoint !== null && checkpoint !== previous?.checkpoint;
    if (hasNewCheckpoint) ensureBareRepository(paths.checkpoints);

    for (const directory of [paths.inbox, paths.output, paths.scratch]) ensurePrivateDirectory(directory);
    await Promise.all([
      fetchFromDirectory({ env, gitDir: gitCommonDirectory }, gitDir, refspecs),
      fetchFromDirectory(
        { env, gitDir: paths.checkpoints },
        gitDir,
        hasNewCheckpoint ? [`+${checkpoint}:refs/heads/main`] : [],
      ),
      extractFiles(this.#git, { from: this.#state.commit, to: commit }, paths.directory),
    ]);
    // It describes an earlier worktree on this machine.
    rmSync(getPrivateGitPaths(paths.directory).trustedGitDirectory, { recursive: true, force: true });
    const worker = owner?.worker ?? null;
    const event: JournalEvent = { type: "imported", gitCommonDirectory, checkout, worktree, savedGitState, worker };
    replaceJournal(paths.journal, journal, [event, ...laterEvents]);
    this.#fileVersions = new Map();
    this.#saveState({ commit, manifest, unconfirmedCommits: [], treeCommits: [] });
  }

  /** Whether `commit` is part of `stored` or of an earlier state of the lane. Call it after `fetch`. */
  containsCommit(stored: StoredLane, commit: string): Promise<boolean> {
    return containsCommit(this.#git, stored.commit, commit);
  }

  createFileCapture(): FileCapture {
    return new FileCapture(this.paths.directory, this.#fileVersions);
  }

  /**
   * Pushes a new state. Returns "conflict" if someone else has changed or deleted the lane
   * in the store since this replica's last push or pull, and "retry" if the push must be repeated with a new capture.
   */
  async push(
    content: { journal: string; files: FileCapture; manifest: Manifest },
    base: string,
    otherRefspecs: string[] = [],
  ): Promise<"pushed" | "conflict" | "retry"> {
    const { paths } = this;
    const { manifest } = content;
    this.#prepareRepository([paths.checkpoints, getPrivateGitPaths(paths.directory).gitDirectory]);
    const [commit = "", ...treeCommits] = await this.#createCommit(manifest, content.journal, content.files, base);

    const { commit: expectedOid, unconfirmedCommits } = this.#state;
    const name = getLaneRef(this.#location.id);
    this.#saveState({ ...this.#state, unconfirmedCommits: [...unconfirmedCommits.slice(-100), commit] });
    try {
      await this.#store.pushRef(this.#git.gitDir, { name, oid: commit, expectedOid }, otherRefspecs);
    } catch (error) {
      const storedOid = await this.#store.readRef(name);
      if (storedOid === expectedOid) throw error;
      if (storedOid === null || !this.#state.unconfirmedCommits.includes(storedOid)) return "conflict";
      this.#fileVersions = new Map();
      this.#saveState({ commit: storedOid, manifest: null, unconfirmedCommits: [], treeCommits: [] });
      return "retry";
    }
    this.#fileVersions = content.files.versions;
    this.#saveState({ commit, manifest, unconfirmedCommits: [], treeCommits });
    return "pushed";
  }

  /** Forgets the lane's history in the store, so that the next push creates it anew. */
  reset(): void {
    this.#fileVersions = new Map();
    this.#saveState({ commit: null, manifest: null, unconfirmedCommits: [], treeCommits: [] });
  }

  async deleteFromStore(): Promise<void> {
    const name = getLaneRef(this.#location.id);
    const expectedOid = await this.#store.readRef(name);
    if (expectedOid === null) return;
    const { gitDir } = this.#git;
    ensureBareRepository(gitDir);
    await this.#store.pushRef(gitDir, { name, oid: "", expectedOid });
  }

  /** Returns the id of the new commit, followed by those of the commits that wrap the trees among its keep refs. */
  async #createCommit(manifest: Manifest, journal: string, files: FileCapture, base: string): Promise<string[]> {
    const { commit: previous, treeCommits } = this.#state;
    const oids = [base, manifest.branchTip, manifest.checkpoint, ...Object.values(manifest.keepRefs)];
    const input = [...new Set(oids)].flatMap((oid) => (oid ? `${oid}\n` : [])).join("");
    const objects = await runGit(this.#git, ["cat-file", "--batch-check=%(objecttype) %(objectname)"], { input });
    const listObjects = (type: string): string[] => objects.match(new RegExp(`(?<=^${type} )\\w+`, "gm")) ?? [];
    const [commits, trees] = [listObjects("commit"), listObjects("tree")];
    const missing = /^(\w+) missing/m.exec(objects)?.[1];
    if (missing) throw new Error(`cannot replicate the lane: object ${missing} is missing`);

    const formatData = (text: string): string => `data ${Buffer.byteLength(text)}\n${text}\n`;
    const formatHeader = (mark: number, message: string, parents: string[]): string =>
      `reset refs/heads/pending\ncommit refs/heads/pending\nmark :${mark}\n` +
      `committer squads <> ${Math.floor(manifest.pushedAt / 1000)} +0000\n${formatData(message)}` +
      parents.map((parent, index) => `${index === 0 ? "from" : "merge"} ${parent}\n`).join("");
    function* generateInput(): Generator<string | Buffer> {
      // Git omits only the objects of parent commits from a push, so each tree gets the commits that it resembles.
      const treeParents = [manifest.savedGitState?.head ?? base, ...treeCommits];
      for (const [index, tree] of trees.entries())
        yield `${formatHeader(index + 2, "", treeParents)}M 040000 ${tree} ""\n\n`;
      const treeMarks = trees.map((_, index) => `:${index + 2}`);
      yield formatHeader(1, JSON.stringify(manifest), [...(previous ? [previous] : []), ...commits, ...treeMarks]);
      yield* files.generateCommands();
      yield `M 100644 inline journal.jsonl\n${formatData(journal)}\n`;
      yield `${[":1", ...treeMarks].map((mark) => `get-mark ${mark}\n`).join("")}done\n`;
    }
    const options = { input: generateInput(), config: ["core.compression=1"], timeout: HOUR };
    return (await runGit(this.#git, ["fast-import", "--quiet", "--force", "--done"], options)).split("\n");
  }

  /** The replica borrows the objects of the lane's repository and of `gitDirectories`. */
  #prepareRepository(gitDirectories: string[]): void {
    const { gitDir } = this.#git;
    ensureBareRepository(gitDir);
    const alternates = [this.#location.gitCommonDirectory, this.paths.checkpoints, ...gitDirectories]
      .map((directory) => join(directory, "objects"))
      .filter(pathExists);
    writeAlternates(gitDir, [...new Set(alternates)]);
    // There is one writer at a time, so a lock file was left by a killed one.
    for (const ref of ["refs/heads/pending", getLaneRef(this.#location.id)])
      rmSync(join(gitDir, `${ref}.lock`), { force: true });
  }

  #saveState(state: ReplicaState): void {
    replaceFile(join(this.#git.gitDir, "state.json"), JSON.stringify(state));
    this.#state = state;
  }
}

/** Creates an empty SHA-1 repository unless it exists, without the cost of running `git init`. */
export function ensureBareRepository(gitDir: string): void {
  if (pathExists(join(gitDir, "HEAD"))) return;
  ensurePrivateDirectory(gitDir);
  for (const directory of ["objects/info", "objects/pack", "refs/heads"])
    mkdirSync(join(gitDir, directory), { recursive: true });
  writeFileSync(join(gitDir, "config"), "[core]\nrepositoryformatversion = 0\nbare = true\n");
  writeFileSync(join(gitDir, "HEAD"), "ref: refs/heads/main\n");
}
