import { isUnder } from "../system/byte-path.ts";
import { filterInSlices, mapInSlices, yieldIfDue } from "../system/event-loop.ts";
import { SYMLINK_MODE } from "./file-stat.ts";

/** One checkpoint: how a worktree differed from its fresh checkout. */
export interface Snapshot {
  files: Map<string, { oid: string; mode: number }>;
  deleted: string[];
  directories: Map<string, number>;
  /** Files too large for the repository: each with its name in the large-file directory, or null if it was skipped. */
  large: Map<string, string | null>;
  /** The bytes of ignored files that running checkpoints have stored so far. */
  ignoredBytes: number;
}

export function createEmptySnapshot(): Snapshot {
  return { files: new Map(), deleted: [], directories: new Map(), large: new Map(), ignoredBytes: 0 };
}

export function countFiles({ files, deleted, large }: Snapshot): number {
  return files.size + deleted.length + large.values().filter(Boolean).toArray().length;
}

export async function areSnapshotsEqual(a: Snapshot, b: Snapshot): Promise<boolean> {
  return (
    a.ignoredBytes === b.ignoredBytes &&
    a.deleted.join("\0") === b.deleted.join("\0") &&
    (await areMapsEqual(a.files, b.files, (file, other) => file.oid === other?.oid && file.mode === other.mode)) &&
    (await areMapsEqual(a.directories, b.directories)) &&
    (await areMapsEqual(a.large, b.large))
  );
}

/** `util.isDeepStrictEqual` would block the event loop for too long on a map of 50,000 files. */
export async function areMapsEqual<Value>(
  a: Map<string, Value>,
  b: Map<string, Value>,
  isEqual: (value: Value, other: Value | undefined, key: string) => boolean = Object.is,
): Promise<boolean> {
  return (
    a.size === b.size && !(await mapInSlices(a, ([key, value]) => isEqual(value, b.get(key), key))).includes(false)
  );
}

/** Returns `snapshot` without the paths at or under `roots`. */
export async function omitPaths(snapshot: Snapshot, roots: ReadonlySet<string>): Promise<Snapshot> {
  const omitFromMap = async <T>(map: Map<string, T>): Promise<Map<string, T>> =>
    new Map(await filterInSlices([...map], ([path]) => !isUnder(path, roots)));
  return {
    ...snapshot,
    files: await omitFromMap(snapshot.files),
    deleted: await filterInSlices(snapshot.deleted, (path) => !isUnder(path, roots)),
    directories: await omitFromMap(snapshot.directories),
    large: await omitFromMap(snapshot.large),
  };
}

/** Returns the files that were too large for the snapshot and are not in the large-file directory either. */
export function listSkippedFiles({ large }: Snapshot): string[] {
  return [...large].flatMap(([path, name]) => (name === null ? path : []));
}

/** The stored manifest.json: the parts of a snapshot that a git tree cannot represent. */
interface Manifest {
  deleted: string[];
  modes: [string, number][];
  /** `Snapshot.directories`, under the key that released checkpoints have. */
  folders: [string, number][];
  large: [string, string | null][];
  ignoredBytes: number;
}

/** Returns the body of a `git fast-import` commit: the snapshot's files under `files/`, and `manifest.json`. */
export async function encodeSnapshot({ files, deleted, directories, large, ignoredBytes }: Snapshot): Promise<string> {
  const exactModes = new Map<string, number>();
  const lines = await mapInSlices(files, ([path, { oid, mode }]) => {
    if (mode !== toGitMode(mode)) exactModes.set(path, mode);
    return `M ${toGitMode(mode).toString(8)} ${oid} "${toTreePath(path)}"\n`;
  });
  const manifest: Manifest = {
    deleted,
    modes: sortEntries(exactModes),
    folders: sortEntries(directories),
    large: sortEntries(large),
    ignoredBytes,
  };
  const json = JSON.stringify(manifest);
  return `deleteall\n${lines.join("")}M 100644 inline manifest.json\ndata ${Buffer.byteLength(json)}\n${json}\n`;
}

/** The inverse of `encodeSnapshot`, from the fields of `git ls-tree -r -z` and the manifest. */
export async function decodeSnapshot(tree: string[], json: string): Promise<Snapshot> {
  const { deleted, modes, folders, large, ignoredBytes }: Manifest = JSON.parse(json);
  const exactModes = new Map(modes);
  const files: Snapshot["files"] = new Map();
  for (const entry of tree) {
    await yieldIfDue();
    const [, mode = "", oid = "", stored] = /^(\d+) blob (\w+)\tfiles\/(.*)$/s.exec(entry) ?? [];
    const path = stored?.replace(/(?<=^|\/)%(?=%*\.git(modules)?(\/|$))/gi, "");
    if (path !== undefined) files.set(path, { oid, mode: exactModes.get(path) ?? Number.parseInt(mode, 8) });
  }
  return { files, deleted, directories: new Map(folders), large: new Map(large), ignoredBytes };
}

export function toGitMode(mode: number): number {
  if (mode === SYMLINK_MODE) return SYMLINK_MODE;
  return mode & 0o100 ? 0o100755 : 0o100644;
}

function toTreePath(path: string): string {
  // Git rejects a tree entry named `.git`, and a symlink named `.gitmodules`, so both are prefixed with `%`.
  const escapedPath = path.replace(/(?<=^|\/)(?=%*\.git(modules)?(\/|$))/gi, "%");
  return `files/${escapedPath}`.replace(
    /[^ -~]|["\\]/g,
    (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
}

function sortEntries<T>(map: Map<string, T>): [string, T][] {
  return [...map].sort(([a], [b]) => (a < b ? -1 : 1));
}
