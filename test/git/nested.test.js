import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { skipAll } from "../rig/suites.js";
import { COMMIT, FIRST_COMMIT, quietly, repository, STATE } from "./rig.js";

skipAll(noDocker());

const undo = ({ work, env }) => postern(["undo"], { cwd: work, env });
const VENDOR = `${FIRST_COMMIT}; echo vendor >.git/info/exclude; mkdir vendor; cd vendor; ${FIRST_COMMIT}`;
const PLANT = "git config core.fsmonitor planted; mkdir -p .git/hooks; echo planted >.git/hooks/pre-commit";
const AS_TESTER = "git config --global user.name Tester; git config --global user.email tester@example.com";

test("a nested repository's commits come home, its credentials stay out and its config and hooks stay in", async () => {
  const { user, inside } = await repository(
    `${VENDOR}; git remote add origin https://ann:s3cret@example.com/r; echo s3cret >file; git stash -q`,
  );
  const search = "grep -rs s3cret .git; git cat-file --batch-all-objects --batch | grep -a s3cret";
  expect(await inside(`cd vendor; ${search}; ${COMMIT}; ${PLANT}; git remote get-url origin`)).toEqual(
    quietly("https://example.com/r"),
  );
  expect(await user(`cd vendor; ${STATE}; grep -rs planted .git || true`)).toBe("inside");
  await user("rm -rf vendor");
  expect(await inside("ls; ls /.postern-git/nested")).toEqual(quietly("file"));
  expect(await user("ls")).toBe("file");
});

test("a nested repository that is hidden later leaves the copy", async () => {
  const { inside } = await repository(VENDOR);
  expect(await inside("git -C vendor log --format=%s")).toEqual(quietly("first"));
  expect(await inside("find vendor /.postern-git/nested -type f 2>/dev/null; true", ["--hide", "vendor"])).toEqual(
    quietly(),
  );
});

test("a repository that a sandbox deletes stays whole, and undo brings its files back", async () => {
  const { project, user, inside } = await repository(VENDOR);
  expect((await inside("rm -rf vendor")).stderr).toContain('"vendor/.git" stays whole');
  expect(await user("ls -A vendor")).toBe(".git");
  expect((await undo(project)).exitCode).toBe(0);
  expect(await user(`cd vendor; ${STATE}; git fsck`)).toBe("first");
  expect(await inside(`cd vendor; ${STATE}`)).toEqual(quietly("first"));
});

test("what a sandbox clones comes home with its plain remotes, and no more of its config", async () => {
  const { user, inside } = await repository(`${FIRST_COMMIT}; ${COMMIT}`);
  const script = `git clone -q . whole; git clone -q --depth 1 file:///work shallow; cd whole; ${PLANT}
    git remote set-url origin https://ann:s3cret@example.com/r; git remote add odd 'ext::planted'`;
  expect(await inside(script)).toEqual(quietly());
  expect(await user("cd whole; git status -sb; git remote get-url origin; grep -rs planted .git || git fsck")).toBe(
    "## main...origin/main\nhttps://example.com/r",
  );
  expect(await user("cd shallow; git log --format=%s; git status -s; git fsck")).toBe("inside");
});

test("a repository that a sandbox makes at the top is the user's for later sandboxes", async () => {
  const { user, inside } = await repository("true");
  expect(await inside(`${AS_TESTER}; ${FIRST_COMMIT}; ${PLANT}`)).toEqual(quietly());
  expect(await user(`${STATE}; grep -rs planted .git || git commit -q --allow-empty -m mine`)).toBe("first");
  expect(await inside(`${COMMIT}; git log --format=%s`)).toEqual(quietly("inside\nmine\nfirst"));
  expect(await user(STATE)).toBe("inside");
});

test("with --review, a repository that a sandbox makes stays in the copy", async () => {
  const { user, inside } = await repository("true");
  await inside(`${AS_TESTER}; ${FIRST_COMMIT}`, ["--review"]);
  expect(await user("ls -A")).toBe("");
});

test("a submodule that a sandbox removes keeps its repository, and undo gives it whole", async () => {
  const { project, user, inside } = await repository(
    `mkdir ../part; (cd ../part; ${FIRST_COMMIT}); ${FIRST_COMMIT}; git submodule -q add ../part part; git commit -qm part`,
  );
  expect((await inside("git submodule -q deinit -f part")).stderr).toContain("its repository stays whole");
  expect(await inside("git status -s; ls -A part")).toEqual(quietly());
  await undo(project);
  expect(await user(`${STATE}; cd part; ${STATE}`)).toBe("part\nfirst");
  expect(await inside(`cd part; ${STATE}`)).toEqual(quietly("first"));
});

test("the commits of a linked worktree that a sandbox adds come home, and no broken folder does", async () => {
  const { user, inside } = await repository();
  expect(await inside(`git worktree add -q .worktrees/f -b f; cd .worktrees/f; ${COMMIT}`)).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining("only commits come home from the sandbox's git worktree .worktrees/f"),
  });
  expect(await user("git log -1 --format=%s f; git status -s; find . -path './.worktrees/*'")).toBe("inside");
});

test("in a partial clone, a commit on top of what the sandbox pulled with a filter comes home", async () => {
  const { user, inside } = await repository(
    `mkdir ../origin; cd ../origin; ${FIRST_COMMIT}; git config uploadpack.allowFilter true
    git clone -q --filter=blob:none file://$PWD ../work; for n in 2 3; do echo $n >file; git commit -qam $n; done
    git bundle create -q ../work/.all main; cd ../work; echo .all >.git/info/exclude`,
  );
  const serve = "git clone -q --bare .all /tmp/o; git -C /tmp/o config uploadpack.allowFilter true";
  const pull = "git remote set-url origin file:///tmp/o; git pull -q --ff-only";
  expect(await inside(`${serve}; ${pull}; ${COMMIT}`)).toEqual(quietly());
  expect(await user(`${STATE}; git fsck --no-dangling; git show HEAD~2:file`)).toBe("inside\n2");
});

test("a hook whose program the sandbox lacks says so, and how to go on", async () => {
  const hook = `#!/usr/bin/env bash
if command -v pre-commit >/dev/null; then exec pre-commit hook-impl; fi
echo 'not found.' >&2; exit 1`;
  const { user, inside } = await repository(
    `${FIRST_COMMIT}; cat >.git/hooks/pre-commit <<'END'\n${hook}\nEND\nchmod +x .git/hooks/pre-commit`,
  );
  expect(await inside(COMMIT)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/pre-commit hook needs pre-commit, which this sandbox lacks.*--no-verify/),
  });
  const install = "printf '#!/bin/sh\\necho checked' >/tmp/pre-commit; chmod +x /tmp/pre-commit; PATH=/tmp:$PATH";
  expect(await inside(`${install}; ${COMMIT} 2>&1`)).toEqual(quietly("checked"));
  expect(await user(STATE)).toBe("inside");
});
