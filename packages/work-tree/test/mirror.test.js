import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { twoSides } from "./two-sides.js";

const EVERYTHING = "git cat-file --batch-all-objects --batch | grep -a '^secret' || true";
const WHOLE = "git fsck --no-dangling 2>/dev/null && git gc -q 2>/dev/null && echo whole";
const only = (folder) =>
  join(
    folder,
    readdirSync(folder).find((name) => /^[0-9a-f]{16}$/.test(name)),
  );

test("only what branches, tags, remote-tracking refs, notes and the index reach can be read", async () => {
  const commitAs = (ref, text) =>
    `echo ${text} >x; git add x; git update-ref ${ref} $(git commit-tree -m x $(git write-tree)); git rm -qf x`;
  const { sandbox } = await twoSides({
    setUp: `echo secret-stashed >file; git stash -q; echo secret-once >x; git add x; git rm -qf x
    ${["postern/stash/a", "original/b", "remotes/o/c", "tags/d"].map((ref) => commitAs(`refs/${ref}`, `secret-${ref}`)).join(";")}
    git notes add -m secret-note; echo secret-staged >y; git add y`,
  });
  expect(sandbox(`${EVERYTHING}`).split("\n").sort()).toEqual([
    "secret-note",
    "secret-remotes/o/c",
    "secret-staged",
    "secret-tags/d",
  ]);
  expect(sandbox(WHOLE)).toBe("whole");
});

test.for([
  ["unstages", "git add x", "git rm -qf x"],
  ["amends away", "git add x; git commit -qm x", "git rm -qf x; git commit -q --amend --allow-empty -m y"],
  ["deletes with its tag", "git tag t $(git hash-object -w x)", "git tag -d t"],
])("what the user %s leaves the mirror", async ([, add, remove]) => {
  const { user, sandbox, settle } = await twoSides({ setUp: `echo secret >x; ${add}` });
  expect(sandbox(EVERYTHING)).toBe("secret");
  user(remove);
  await settle();
  expect([sandbox(EVERYTHING), sandbox(WHOLE)]).toEqual(["", "whole"]);
});

test("a sandbox's stash outlives the commit that it was made on, and the user's `git gc`", async () => {
  const { user, sandbox, settle } = await twoSides({ setUp: "echo old >old; git add old; git commit -qm old" });
  sandbox("echo parked >file; git stash -q");
  user(
    "git rm -q old; git commit -q --amend --allow-empty -m new; git reflog expire --expire=now --all; git gc -q --prune=now",
  );
  await settle();
  expect(sandbox(`git show stash:old stash:file; ${WHOLE}`)).toBe("old\nparked\nwhole");
});

test("a private folder that borrowed all of the user's objects keeps those that its stash needs, and no others", async () => {
  const { dir, plan, user, sandbox, settle } = await twoSides({ setUp: "echo secret >file; git stash -q" });
  const base = user("echo old >old; git add old; git commit -qm old; git rev-parse HEAD; git reset -q --hard HEAD~");
  sandbox(`export GIT_ALTERNATE_OBJECT_DIRECTORIES=${dir}/work/.git/objects
    git update-ref --create-reflog refs/stash $(git commit-tree -p ${base} -m parked ${base}^{tree})`);
  for (const name of ["loan.json", "settled.json"]) rmSync(join(only(join(plan.folder, "repositories")), name));
  await settle();
  expect(sandbox(`git show stash^:old; ${EVERYTHING}; ${WHOLE}`)).toBe("old\nwhole");
});

test("packs do not pile up", async () => {
  const { plan, user, sandbox, settle } = await twoSides();
  for (let n = 0; n < 16; n++) {
    user(`echo ${n} >file; git commit -qam ${n}`);
    await settle();
  }
  const names = readdirSync(join(only(join(plan.folder, "borrowed")), "objects/pack"));
  expect(names.filter((name) => name.endsWith(".pack")).length).toBeLessThan(7);
  expect(sandbox(`git rev-list --count HEAD; ${WHOLE}`)).toBe("17\nwhole");
});

test("a hidden file that is in the history is named at the start", async () => {
  const setUp = "echo KEY=1 >.env; git add .env; git commit -qm env; git rm -q --cached .env; git commit -qm oops";
  const { notices } = await twoSides({ setUp, hidden: [".env", "never"] });
  expect(notices).toEqual([`hidden, but committed in git's history, where a sandbox can read it: ".env"`]);
});
