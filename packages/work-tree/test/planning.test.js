import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { WorkTreeGit } from "../src/git/work-tree-git.ts";
import { Git } from "../src/index.ts";

const ENV = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null" };
const COMMIT = "git -c user.name=Tester -c user.email=tester@example.com commit -q --allow-empty -m one";
const VISITOR = { hidden: [], rejoined: false };

/** An empty work tree, beside a repository that is none of a sandbox's business. */
function emptyTree() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "postern-git-")));
  const workspace = join(dir, "work");
  mkdirSync(workspace);
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd: workspace, env: ENV, stdio: "pipe" });
  sh("git init -q ../private");
  const notices = [];
  const owner = { uid: process.getuid(), gid: process.getgid() };
  const context = { workspace, root: join(dir, "root"), workPath: "/work", owner, mostCheckouts: 2 };
  const git = new WorkTreeGit({ ...context, notice: (line) => notices.push(line) });
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return { git, sh, notices, plan: () => git.plan({ group: "" }) };
}

/** The plan for the sandbox after one that ran `script` where there was no repository. */
async function planAfter(script) {
  const { git, sh, notices, plan } = emptyTree();
  const visit = await git.enter(await plan(), undefined, VISITOR);
  sh(script);
  await visit.leave(Promise.resolve());
  return { ...(await plan()), notices };
}

const HOOKS = "hooksPath = ../private";

test.for([
  [
    "a linked worktree of a folder with alternates",
    `git init -q --bare made; mkdir -p made/worktrees/w; echo 'gitdir: made/worktrees/w' >.git; cd made
    echo ../../../private/.git/objects >objects/info/alternates
    cp HEAD worktrees/w; echo ../.. >worktrees/w/commondir; echo ../../../.git >worktrees/w/gitdir`,
  ],
  [
    "a submodule whose common folder is another repository",
    `git init -q; mkdir -p .git/modules/m; cd .git/modules/m; cp ../../HEAD .
    git config -f config core.worktree ../../../m; echo ../../../../private/.git >commondir`,
  ],
  ["a setting behind a carriage return", `git init -q; printf '#\\r[other]\\n${HOOKS}\\n' >>.git/config`],
  ["a filter", "git init -q; git config filter.own.clean ./program"],
])("a repository that a sandbox made gets no private folder if it has %s", async ([, script]) => {
  const { mounts, folder, notices } = await planAfter(script);
  expect([mounts, folder]).toEqual([[], undefined]);
  expect(notices.join()).toContain("a sandbox may have made it");
});

test("one whose config is too large to be checked is refused", async () => {
  const script = `git init -q; echo '${HOOKS}' >>.git/config; head -c 17000000 /dev/zero | tr '\\0' ' ' >>.git/config`;
  await expect(planAfter(script)).rejects.toThrow('".git/config" is too large');
});

test("one with LFS and a linked worktree of its own does", async () => {
  const script = `git init -q; ${COMMIT}; git worktree add -q tree; git config filter.lfs.clean 'git-lfs clean -- %f'`;
  expect((await planAfter(script)).folder).toBeDefined();
});

test("a folder that was filled while its sandbox started needs no more git when that goes to work", async () => {
  const { git, sh, plan } = emptyTree();
  sh(`git init -q; ${COMMIT}`);
  const planned = await plan();
  // A change that has only just happened counts as one that may still be going on.
  await expect.poll(() => Date.now() - statSync(join(planned.tree, ".git/refs/heads")).ctimeMs).toBeGreaterThan(20);
  await git.warmUp(planned, []);
  const calls = vi.spyOn(Git.prototype, "bytes");
  onTestFinished(() => calls.mockRestore());
  await (await git.enter(planned, await git.folderOf(planned, {}), VISITOR)).leave(Promise.resolve());
  expect(calls.mock.calls).toEqual([]);
});
