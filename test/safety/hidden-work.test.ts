import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import {
  ADD_SUBMODULE_SCRIPT,
  getLaneDirectory,
  getWorktreePath,
  hasLfs,
  isRoot,
  runFinishedLane,
} from "../support/lanes.ts";
import { createTestEnvironment, loadLibrary } from "../support/test-environment.ts";

const commit = "git add -A; git commit -qm Step";
const commitAttributes = (line) => `echo '${line}' > .gitattributes; ${commit}`;
/** Leaves `a.txt` changed both on the lane's branch and on the branch `other`. */
const diverge = `git switch -qc other; echo theirs > a.txt; ${commit}; git switch -q -; echo ours > a.txt; ${commit}`;
/** Prints the lines that contain "precious" in the lane's keep refs with this label. */
const searchKeepRefs = (label) =>
  `git grep -h precious $(git for-each-ref --format='%(refname)' 'refs/squads/lane/${label}-*') | sort -u`;

/** What `git add` leaves in git 2.56 under `core.splitIndex` with `feature.manyFiles`. Its checksum is valid. */
function createNamelessIndex() {
  const bytes = Buffer.alloc(76);
  bytes.write("DIRC\0\0\0\x02\0\0\0\x01");
  bytes.writeUInt32BE(0o100644, 36);
  bytes.write(hash("sha1", "blob 9\0ordinary\n"), 52, "hex");
  return Buffer.concat([bytes, hash("sha1", bytes, "buffer")]);
}

/**
 * `before` runs in the user's checkout, and `agent` in the lane. After the removal, `recover` must print "precious": it
 * runs in the user's checkout, with the output of `squads restore --to` in $OUT. `file` abbreviates reading one there.
 * `branch` lists the files that the result changes, and `kept` is the reason that requires `rm --force`.
 */
const cases = {
  "an ignored file": { agent: "mkdir dist; echo precious > dist/report.pdf", file: "dist/report.pdf", branch: [] },
  "a new .gitignore that hides everything": {
    agent: "mkdir new; echo '*' > new/.gitignore; echo precious > new/x",
    file: "new/x",
    branch: [],
  },
  "info/exclude": {
    agent: 'echo x >> "$(git rev-parse --git-path info/exclude)"; echo precious > x',
    file: "x",
    branch: [],
  },
  "an edit to an ignored file that was copied in": {
    before: `echo .env | tee .worktreeinclude >> .gitignore; ${commit}; echo original > .env`,
    agent: "grep -q original .env; echo precious > .env",
    file: ".env",
    branch: [],
  },
  "an ignored file too large for a checkpoint": {
    agent: "mkdir dist; { head -c 3000000 /dev/zero; echo precious; } > dist/big",
    recover: 'tail -c +3000001 "$OUT/dist/big"',
  },
  "status.showUntrackedFiles=no": {
    before: "git config status.showUntrackedFiles no",
    agent: "echo precious > x",
    file: "x",
    branch: ["x"],
  },
  "a nested repository with no commit": {
    agent: "git init -q app; echo precious > app/x; echo y > y",
    file: "app/x",
    branch: ["y"],
    kept: "a nested repository in app",
  },
  "a nested repository's history": {
    agent: `git init -q app; cd app; echo precious > x; ${commit}; git rm -q x; git commit -qm Gone`,
    recover: 'git -C "$OUT/app" show HEAD~:x',
    branch: [],
    kept: "a nested repository in app",
  },
  "an edit in a submodule": {
    before: ADD_SUBMODULE_SCRIPT,
    agent: "echo precious > sub/s.txt",
    file: "sub/s.txt",
    branch: [],
    kept: "work in submodule sub",
  },
  "a commit in a submodule, left again": {
    before: ADD_SUBMODULE_SCRIPT,
    agent: `cd sub; echo precious > s.txt; ${commit}; git switch -qd HEAD~`,
    recover: `git --git-dir="$(echo "$SQUADS_HOME"/lanes/lane/git-folder-*/modules/0)" --work-tree=. show 'HEAD@{1}:s.txt'`,
    kept: "work in submodule sub",
  },
  "a file in a submodule that was never initialised": {
    before: `${ADD_SUBMODULE_SCRIPT}; git submodule --quiet deinit sub`,
    agent: "echo precious > sub/x",
    file: "sub/x",
    branch: [],
    heldBack: ["sub/"],
  },
  "a directory that is only named .git": {
    agent: "mkdir -p data/.git; echo precious > data/.git/x",
    file: "data/.git/x",
    kept: "a nested repository in data",
  },
  "LFS, pruned": {
    skip: !hasLfs,
    before: `git lfs install --local; ${commitAttributes("*.bin filter=lfs -text")}`,
    agent: "echo precious > x.bin",
    recover: 'rm -r .git/lfs/objects; git show squads/lane:x.bin | grep -q "^oid sha256"; cat "$OUT/x.bin"',
  },
  "a lossy clean filter": {
    before: `git config filter.strip.clean "sed /precious/d"; ${commitAttributes("x filter=strip")}`,
    agent: "echo precious > x",
    file: "x",
  },
  "a required filter that fails": {
    before: `git config filter.bad.clean false; git config filter.bad.required true; ${commitAttributes("x filter=bad")}`,
    agent: "echo precious > x; echo y > y",
    file: "x",
    branch: ["y"],
    heldBack: ["x"],
  },
  "a wrong working-tree-encoding": {
    before: commitAttributes("x working-tree-encoding=UTF-16"),
    agent: "echo precious > x",
    file: "x",
    heldBack: ["x"],
  },
  "mixed line endings under autocrlf and safecrlf": {
    before: `${commitAttributes("* text=auto")}; git config core.autocrlf true; git config core.safecrlf true`,
    agent: String.raw`printf 'pre\r\ncious\n' > x`,
    recover: String.raw`printf 'pre\r\ncious\n' | cmp - "$OUT/x"; echo precious`,
    branch: ["x"],
  },
  "content that is only staged": {
    agent: "echo precious > a.txt; git add a.txt; echo later > a.txt",
    recover: searchKeepRefs("index"),
    branch: ["a.txt"],
  },
  "a stage of a conflicted index": {
    agent: String.raw`printf '0 %040d\ta.txt\n100644 %s 2\ta.txt\n' 0 $(echo precious | git hash-object -w --stdin) |
      git update-index --index-info`,
    state: "failed",
    recover: searchKeepRefs("index"),
  },
  "a corrupt index": {
    agent: 'echo precious > x; echo garbage > "$(git rev-parse --git-path index)"',
    file: "x",
    branch: ["x"],
    kept: "cannot save its index",
  },
  "an index entry without a name": {
    agent: `echo precious > x; echo ${createNamelessIndex().toString("base64")} | base64 -d > "$(git rev-parse --git-path index)"`,
    file: "x",
    branch: ["x"],
    kept: "cannot save its index",
  },
  "a force-added ignored file": {
    agent: "mkdir dist; echo old > dist/x; git add -f dist/x; git commit -qm Force; echo precious > dist/x",
    recover: "git show squads/lane:dist/x",
  },
  "an ignored file that was taken out of the index": {
    before: "mkdir dist; echo old > dist/x; git add -f dist/x; git commit -qm Force",
    agent: "git rm -q --cached dist/x; echo precious > dist/x",
    recover: '[ -z "$(git ls-tree squads/lane dist)" ]; cat "$OUT/dist/x"',
  },
  "assume-unchanged": {
    agent: "git update-index --assume-unchanged a.txt; echo precious > a.txt",
    recover: "git show squads/lane:a.txt",
  },
  "skip-worktree": {
    agent: "git update-index --skip-worktree a.txt; echo precious > a.txt",
    recover: "git show squads/lane:a.txt",
  },
  "core.ignoreStat and core.fileMode": {
    before: "git config core.ignoreStat true; git config core.fileMode false",
    agent: "echo first > a.txt; git add a.txt; echo 'echo precious' > a.txt; chmod +x a.txt",
    recover: 'git ls-tree squads/lane a.txt | grep -q ^100755; "$OUT/a.txt"',
  },
  "a file outside the sparse cone": {
    before: `mkdir in out; echo i > in/i; echo o > out/o; ${commit}; git sparse-checkout set in`,
    agent: "[ ! -e out ]; mkdir out; echo precious > out/x",
    file: "out/x",
    branch: ["out/x"],
  },
  "an edit that keeps size and mtime": {
    before: "git config core.trustctime false",
    agent: 'touch -r a.txt "$FAKE/time"; echo precious > a.txt; touch -r "$FAKE/time" a.txt',
    recover: "git show squads/lane:a.txt",
  },
  "two directories that swap names": {
    before: `mkdir one two; echo precious > one/x; echo ordinary > two/x; ${commit}`,
    agent: "mv one three; mv two one; mv three two",
    file: "two/x",
    branch: ["one/x", "two/x"],
  },
  "an unreadable file": {
    skip: isRoot,
    agent: "echo precious > x; chmod 0 x",
    file: "x",
    kept: "cannot read x",
  },
  "an unreadable directory": {
    skip: isRoot,
    agent: "mkdir -p locked/in; echo precious > locked/in/x; chmod 0 locked/in; chmod 400 locked",
    file: "locked/in/x",
    kept: "cannot read locked",
  },
  "a read-only directory": { agent: "mkdir ro; echo precious > ro/x; chmod 555 ro", file: "ro/x", branch: ["ro/x"] },
  "FIFOs and an empty directory": {
    agent: "rm a.txt; mkfifo a.txt pipe; mkdir empty; echo precious > x",
    recover: '[ -d "$OUT/empty" ]; cat "$OUT/x"',
    branch: ["a.txt", "x"],
  },
  "a FIFO named .gitignore": {
    agent: "mkdir new; mkfifo new/.gitignore; echo precious > new/x",
    file: "new/x",
    state: "failed",
    branch: [],
    kept: "new/.gitignore is not a file",
  },
  "unusual names": {
    agent: `for name in 'new\nline' -rf '*' ':(top)x' 'git~1' ' ' '"q\\'; do echo precious > "./$name"; done
      mkdir -p odd/.GIT; echo precious > odd/.GIT/x`,
    recover: `cd "$OUT"; cat 'new\nline' ./-rf '*' ':(top)x' 'git~1' ' ' '"q\\' odd/.GIT/x | uniq`,
    mayKeep: process.platform === "darwin",
  },
  "a name that is not UTF-8": {
    skip: process.platform === "darwin",
    agent: String.raw`echo precious > "$(printf 'x\377')"`,
    recover: String.raw`name=$(printf 'x\377'); git show "squads/lane:$name" | cmp - "$OUT/$name"; cat "$OUT/$name"`,
  },
  "a huge file": {
    agent: "echo precious | dd of=huge bs=1000000 seek=101 2>/dev/null",
    recover: 'tail -c 9 "$OUT/huge"',
    branch: [],
    heldBack: ["huge"],
  },
  "a secret beside the source": {
    agent: "echo precious > .env; echo e > .env.example; echo y > y",
    file: ".env",
    branch: [".env.example", "y"],
    heldBack: [".env"],
  },
  "a commit that reset --hard dropped": {
    agent: `echo precious > x; ${commit}; git reset -q --hard HEAD~`,
    recover: searchKeepRefs("commit"),
    branch: [],
  },
  "a commit on a detached HEAD, left again": {
    agent: `git switch -qd; echo precious > x; ${commit}; git switch -q -`,
    recover: searchKeepRefs("commit"),
  },
  "a HEAD that stays detached": {
    agent: `git switch -qd; echo precious > x; ${commit}; echo y > y`,
    recover: "git show squads/lane:x",
    branch: ["x", "y"],
  },
  "a commit on the branch, which the agent then left": {
    agent: `echo precious > x; ${commit}; git switch -qc other HEAD~; echo y > y`,
    recover: searchKeepRefs("commit"),
  },
  "the autostash of a paused rebase": {
    agent: `${diverge}; echo precious >> .gitignore; ! git rebase --autostash other`,
    recover: searchKeepRefs("commit"),
    state: "failed",
    kept: "a paused rebase",
  },
  "the autostash of an unfinished merge": {
    agent: `${diverge}; echo precious >> .gitignore; ! git merge --autostash other; echo both > a.txt`,
    recover: `[ -z "$(git stash list)" ]; git rev-parse -q --verify squads/lane^2 >/dev/null; ${searchKeepRefs("commit")}`,
  },
  "a commit under refs/worktree": {
    agent: `echo precious > x; git add x; git update-ref refs/worktree/mine $(git commit-tree -m Mine $(git write-tree))
      git rm -qf x`,
    recover: searchKeepRefs("commit"),
  },
  "the stash": {
    agent: "echo precious > a.txt; git stash -q",
    recover: searchKeepRefs("commit"),
    logged: "git stash apply",
  },
  "a branch that the agent deleted": {
    agent: `echo precious > x; ${commit}; git update-ref -d refs/heads/squads/lane`,
    recover: "git show squads/lane:x",
  },
  "a worktree without its .git": { agent: "rm .git; echo precious > x; ! git status", file: "x", branch: ["x"] },
  "a new repository in place of .git": {
    agent: `rm .git; git init -q; echo precious > x; ${commit}; rm x`,
    recover: 'git -C "$OUT" show HEAD:x',
    kept: "a nested repository in its root",
  },
  "stale locks": {
    agent: 'echo precious > x; cd "$(git rev-parse --git-dir)"; touch index.lock HEAD.lock refs/heads/squads/lane.lock',
    recover: "git show squads/lane:x",
  },
  "hooks that refuse everything": {
    agent: String.raw`echo precious > x; cd "$(git rev-parse --git-common-dir)"; mkdir -p hooks; cd hooks
      for hook in pre-commit commit-msg reference-transaction; do printf '#!/bin/sh\nexit 1\n' > $hook; chmod +x $hook; done`,
    recover: "git show squads/lane:x",
  },
  "a missing signer and no identity": {
    before: `git config commit.gpgSign true; git config gpg.program missing; git config user.useConfigOnly true
      git config --global --remove-section user`,
    agent: "echo precious > x",
    recover: "git show squads/lane:x",
  },
  "an index for many files": {
    before: "git config feature.manyFiles true",
    agent: "echo precious > x; git add x; echo y > y",
    recover: "git show squads/lane:x",
    branch: ["x", "y"],
  },
  "a split index of version 4": {
    before: "git config core.splitIndex true; git config index.version 4",
    agent: "echo precious > x; git add x; echo y > y",
    recover: "git show squads/lane:x",
    branch: ["x", "y"],
  },
};

for (const [title, row] of Object.entries(cases)) {
  test.skipIf(row.skip).concurrent(`keeps work through clean, rm and gc: ${title}`, async ({ expect }) => {
    await using testEnv = await createTestEnvironment({ files: { "a.txt": "ordinary\n", ".gitignore": "dist/\n" } });
    if (row.before) testEnv.sh(row.before);
    const lane = await runFinishedLane(testEnv, "lane", row.agent, "--retries", "0");
    expect(lane.state, testEnv.readLog("lane")).toMatch(row.state ?? /done|empty/);
    if (row.branch) expect(testEnv.git("diff", "--name-only", "main", "squads/lane")).toBe(row.branch.join("\n"));
    if (row.heldBack) expect(lane.heldBack).toEqual(row.heldBack);
    if (row.logged) expect(testEnv.readLog("lane")).toContain(row.logged);
    const gcCommand = "git gc -q --prune=now";
    if (row.kept) {
      expect(lane.worktree).toBe(getWorktreePath(testEnv, "lane"));
      testEnv.sh(gcCommand);
    }

    await loadLibrary().clean({ env: testEnv.env, cwd: testEnv.repo });
    const removed = await testEnv.squads(["rm", "lane"]);
    if (row.kept) {
      expect(removed).toMatchObject({ code: 2, stderr: expect.stringContaining(row.kept) });
      expect(existsSync(getWorktreePath(testEnv, "lane"))).toBe(true);
    }
    const lastRemoval = row.kept || row.mayKeep ? await testEnv.squads(["rm", "--force", "lane"]) : removed;
    expect(lastRemoval).toMatchObject({ code: 0, stderr: "" });
    expect(existsSync(getWorktreePath(testEnv, "lane"))).toBe(false);
    testEnv.sh(`${gcCommand}; git fsck --no-dangling`);

    const out = join(testEnv.root, "out");
    expect(await testEnv.callLibrary("restore", "lane", { to: out })).toMatchObject({ whole: true, skipped: [] });
    expect(testEnv.sh(`OUT='${out}'; ${row.recover ?? `cat "$OUT/${row.file}"`}`)).toBe("precious");

    await testEnv.callLibrary("open", "lane");
    expect(testEnv.sh("git rev-parse --path-format=absolute --git-common-dir", getWorktreePath(testEnv, "lane"))).toBe(
      join(getLaneDirectory(testEnv, "lane"), "git"),
    );
    if (row.file) expect(testEnv.read(join(getWorktreePath(testEnv, "lane"), row.file))).toBe("precious\n");
  });
}
