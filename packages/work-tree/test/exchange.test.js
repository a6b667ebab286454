import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatConfig, parseConfig } from "../src/git/repository/config-file.ts";
import { withoutCredentials } from "../src/git/repository/shared-config.ts";
import { twoSides } from "./two-sides.js";

const KEPT = "git for-each-ref --format='%(refname:rstrip=1) %(subject)' refs/postern";

test("branches, tags, HEAD and staged changes come home, and an intent to add does not", async () => {
  const { user, sandbox, settle, notices } = await twoSides({ setUp: "git branch a" });
  sandbox(`git checkout -qb topic; echo two >file; git commit -qam second; git tag -am note v1; git branch -m a a/b
    echo new >"$(printf 'caf\\351')"; git add .; echo later >later; git add -N later; git update-ref refs/remotes/x/y HEAD`);
  await settle();
  expect(user("git status -sb")).toBe('## topic\nA  "caf\\351"\n?? later');
  expect(user("git for-each-ref --format='%(refname:short) %(subject)'")).toBe(
    "a/b first\nmain first\ntopic second\nv1 note",
  );
  expect(user("git fsck --strict --no-dangling 2>&1")).toBe("");
  expect(notices).toEqual([]);
});

test("the user's commits, branches and settings show inside, and the sandbox's own settings stay", async () => {
  const { user, sandbox, settle } = await twoSides({ setUp: "git branch gone" });
  sandbox("git config own.setting kept");
  user(
    "echo two >file; git commit -qam second; git branch -qd gone; git remote add origin https://ann:secret@example.com/r",
  );
  await settle();
  expect(
    sandbox("git status -s; git log -1 --format=%s; git branch; git config own.setting; git remote get-url origin"),
  ).toBe("second\n* main\nkept\nhttps://example.com/r");
});

test("when both sides move a branch, the user's stays and the sandbox's is kept", async () => {
  const { user, sandbox, settle, notices } = await twoSides();
  user("echo a >a; git add a; git commit -qm mine");
  sandbox("echo b >b; git add b; git commit -qm theirs");
  await settle();
  for (const side of [user, sandbox]) expect(side("git log -1 --format=%s; git status -s")).toBe("mine\nA  b");
  expect(user(KEPT)).toBe("refs/postern/diverged theirs");
  expect(notices).toEqual([expect.stringMatching(/^"main" was changed both .* at refs\/postern\/diverged\/main-\w+$/)]);
});

test("a tip that a sandbox rewrites or deletes stays reachable, and so does its stash", async () => {
  const setUp = "git checkout -qb side; git commit -q --allow-empty -m aside; git checkout -q main; git branch merged";
  const { user, sandbox, settle, leave } = await twoSides({ setUp });
  sandbox("git branch -qD merged");
  await settle();
  expect(user(KEPT)).toBe("");
  sandbox("git branch -qD side; git commit -q --amend -m amended; echo mine >file; git stash push -qm parked");
  await leave();
  expect(user(KEPT)).toBe(
    "refs/postern/replaced first\nrefs/postern/replaced aside\nrefs/postern/stash On main: parked",
  );
});

test("a branch that is checked out in another work tree is neither taken nor moved", async () => {
  const { user, sandbox, settle, notices } = await twoSides({ setUp: "git worktree add -q ../other" });
  expect(() => sandbox("git checkout other")).toThrow(/already (checked out|used)/);
  sandbox("git update-ref refs/heads/other $(git commit-tree -p HEAD -m forced HEAD^{tree})");
  await settle();
  expect(user(`git log -1 --format=%s other; ${KEPT}`)).toBe("first\nrefs/postern/diverged forced");
  expect(notices[0]).toContain("checked out in another work tree");
});

test("HEAD does not follow a sandbox onto a branch that another work tree has", async () => {
  const { user, sandbox, settle } = await twoSides({ setUp: "git worktree add -q ../other" });
  sandbox("git symbolic-ref HEAD refs/heads/other");
  await settle();
  expect([user("git branch --show-current"), sandbox("git branch --show-current")]).toEqual(["main", "main"]);
});

test("a commit that fails git's strict checks stays out whole, and a sound one beside it comes home", async () => {
  const { user, sandbox, settle, notices } = await twoSides();
  const tree = sandbox(`tree=$(printf '100644 blob %s\\t.git\\n' $(echo x | git hash-object -w --stdin) | git mktree)
    git branch bad $(git commit-tree -m bad $tree); git commit -q --allow-empty -m sound; echo $tree`);
  await settle();
  expect(user("git branch; git log -1 --format=%s; ls .git/objects/pack")).toBe("* main\nsound");
  expect(() => user(`git cat-file -e ${tree}`)).toThrow();
  expect(notices).toEqual([expect.stringMatching(/^"bad" did not come home .*hasDotgit.*refs\/refused\//)]);
});

test.for([
  "rm -rf $GIT_DIR/*",
  "rm -rf $GIT_DIR/*; git init -q",
  "rm -rf $GIT_DIR/objects",
  "echo nonsense >$GIT_DIR/HEAD",
  "echo nonsense >$GIT_DIR/index",
  "echo nonsense >$GIT_DIR/refs/heads/side",
  "rm $GIT_DIR/index; mkfifo $GIT_DIR/index",
])("after `%s` the user's repository is as it was, and git works inside again", async (damage) => {
  const { user, sandbox, settle } = await twoSides({ setUp: "git branch side" });
  const state = "git for-each-ref; git status -sb";
  const before = user(state);
  sandbox(damage);
  await settle();
  expect([user(state), sandbox(state)]).toEqual([before, before]);
});

test("no link in a private git folder is followed, to read or to write", async () => {
  const { dir, user, sandbox, settle } = await twoSides();
  const outside = join(dir, "outside");
  user(`mkdir ${outside}`);
  writeFileSync(join(outside, "file"), "[outside]\nsecret = 1\n");
  sandbox(`cd $GIT_DIR; rm -rf hooks info; for name in hooks info refs/remotes; do ln -s ${outside} $name; done
    for name in config index index.postern.lock refs/heads/main; do ln -sf ${outside}/file $name; done`);
  user(
    "git commit -q --allow-empty -m next; git update-ref refs/remotes/o/main HEAD; git config pull.ff only; echo >.git/hooks/new",
  );
  await settle();
  expect(user(`ls ${outside}; cat ${outside}/file`)).toBe("file\n[outside]\nsecret = 1");
  expect(sandbox("test -L $GIT_DIR/config || cat $GIT_DIR/config")).not.toContain("secret");
});

test("bringing work home runs none of the user's hooks, filters or monitors", async () => {
  const { dir, user, sandbox, settle } = await twoSides();
  const mark = join(dir, "ran");
  sandbox("echo '* filter=x' >.gitattributes; echo two >file; git add .; git commit -qm second");
  user(`for hook in reference-transaction post-index-change; do printf '#!/bin/sh\\ntouch ${mark}' >.git/hooks/$hook; done
    chmod +x .git/hooks/*; git config core.fsmonitor 'touch ${mark}'; git config filter.x.clean 'touch ${mark}'`);
  await settle();
  expect(user("git log -1 --format=%s")).toBe("second");
  expect(existsSync(mark)).toBe(false);
});

test("work waits while the user's git holds the index, and then comes home", async () => {
  const { user, sandbox, settle, notices } = await twoSides();
  user("touch .git/index.lock");
  sandbox("echo two >file; git commit -qam second");
  await settle();
  expect(notices).toEqual([expect.stringContaining("index.lock")]);
  expect(user("git log -1 --format=%s; rm .git/index.lock")).toBe("first");
  await expect.poll(() => user("git log -1 --format=%s; git --no-optional-locks status -s")).toBe("second");
});

test("a split index and a sparse checkout keep their meaning on both sides", async () => {
  const setUp = `mkdir in out; echo 1 >in/a; echo 1 >out/a; git add .; git commit -qm two; git branch side
    echo 2 >out/a; git commit -qam three; git sparse-checkout set in; git update-index --split-index`;
  const { dir, user, sandbox, settle } = await twoSides({ setUp });
  sandbox("git checkout -q side; echo 2 >in/a; git commit -qam four");
  await settle();
  expect(user("git status -sb; git show HEAD:out/a")).toBe("## side\n1");
  expect(readFileSync(join(dir, "work/in/a"), "utf8")).toBe("2\n");
});

test.for([
  ["https://ann:p@ss@example.com/r.git", "https://example.com/r.git"],
  ["https://token@example.com/r?private_token=x", "https://example.com/r"],
  ["git+https://x:token@example.com/r", "git+https://example.com/r"],
  ["ssh://git:secret@example.com/r", "ssh://git@example.com/r"],
  ["git@example.com:r.git", "git@example.com:r.git"],
])("the URL %s goes in as %s", ([url, shared]) => {
  expect(withoutCredentials(url)).toBe(shared);
});

test("a config is read as git reads it, and written so that git reads it back", async () => {
  const { dir, user } = await twoSides();
  const text =
    '[Core] # note\r\n\thooksPath = "a b"/c\\\n d ; note\n[remote "We.i\\"rd"]\nurl = "x\\ny\\\\"\n[old.Style]\nflag\n';
  const listed = (content) => {
    writeFileSync(join(dir, "config"), content);
    return user("git config -f ../config --list -z").replace("flag\0", "flag\ntrue\0");
  };
  const settings = parseConfig(text);
  expect(settings.map(([name, value]) => `${name}\n${value}\0`).join("")).toBe(listed(text));
  expect(listed(formatConfig(settings))).toBe(listed(text));
});
