import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { mirrorName } from "../src/git/folders/places.ts";
import { WorkTreeGit } from "../src/git/work-tree-git.ts";

const IDENTITY = ["AUTHOR", "COMMITTER"].flatMap((role) => [
  [`GIT_${role}_NAME`, "Tester"],
  [`GIT_${role}_EMAIL`, "tester@example.com"],
]);
export const ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_EDITOR: "true",
  ...Object.fromEntries(IDENTITY),
};

/**
 * A repository with one commit, and a private git folder for it, with no container. `user` and `sandbox` each run a
 * script in the work tree, with git on that side's folder, and return its output.
 */
export async function twoSides({ setUp = "", hidden = [] } = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "postern-git-")));
  const workspace = join(dir, "work");
  mkdirSync(workspace);
  const sh = (script, env) =>
    execFileSync("sh", ["-ec", script], {
      cwd: workspace,
      env: { ...ENV, ...env },
      stdio: "pipe",
      encoding: "utf8",
    }).trim();
  sh(`git init -qb main; echo one >file; git add file; git commit -qm first; ${setUp}`);

  const notices = [];
  const owner = { uid: process.getuid(), gid: process.getgid() };
  const context = { workspace, root: join(dir, "root"), workPath: "/work", owner, mostCheckouts: 2 };
  const git = new WorkTreeGit({ ...context, notice: (line) => notices.push(line) });
  const plan = await git.plan({ group: "" });
  const visit = await git.enter(plan, await git.folderOf(plan, {}), { hidden, rejoined: false });
  const leave = () => visit.leave(Promise.resolve());
  let left;
  onTestFinished(async () => {
    await (left ?? leave());
    rmSync(dir, { recursive: true, force: true });
  });
  const inside = {
    GIT_DIR: join(plan.folder, "git"),
    GIT_ALTERNATE_OBJECT_DIRECTORIES: join(plan.folder, "borrowed", mirrorName(join(workspace, ".git")), "objects"),
  };
  return {
    dir,
    git,
    plan,
    notices,
    user: (script) => sh(script),
    sandbox: (script) => sh(script, inside),
    settle: (side) => visit.settle(...(side ? [side] : ["host", "inside"])),
    leave: () => (left ??= leave()),
  };
}
