import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { until } from "../rig/scratch.js";
import { newSite, skipAll } from "../rig/suites.js";

skipAll(noDocker());

const IDENTITY = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "protocol.file.allow=always"];
const git = async (cwd, ...args) => (await execa("git", [...IDENTITY, ...args], { cwd })).stdout;

async function repository(path) {
  mkdirSync(path, { recursive: true });
  await git(path, "init", "--quiet");
  writeFileSync(join(path, "file"), "one\n");
  await git(path, "add", ".");
  await git(path, "commit", "--quiet", "-m", "first");
}

async function siteWithRepository() {
  const site = await newSite("docker");
  await repository(site.workspace);
  return site;
}

/** Each line of the script is tried on its own. Returns those that worked. */
async function attempts(site, lines) {
  const script = lines.map((line, index) => `(${line}) >/dev/null 2>&1 && echo ${index}`).join("\n");
  const { stdout } = await site.sh(`${script}\ntrue`);
  return stdout.split("\n").flatMap((index) => (index ? [lines[index]] : []));
}

test("nothing that a sandbox writes is run by the user's next git status or commit", async () => {
  const site = await siteWithRepository();
  const mark = join(site.dir, "ran");
  await site.start();
  const evil = `[core]\\nfsmonitor = touch ${mark}\\n[filter "x"]\\nclean = touch ${mark}\\n`;
  await site.sh(
    `printf '${evil}' >evil; cp -r .git other; cat evil >>other/config; echo '* filter=x' >.gitattributes; echo two >file`,
  );
  const worked = await attempts(site, [
    `printf '#!/bin/sh\\ntouch ${mark}' >.git/hooks/pre-commit`,
    "cat evil >>.git/config",
    `git config core.fsmonitor 'touch ${mark}'`,
    "mv evil .git/config",
    "rm .git/config",
    "mv .git/hooks .git/old-hooks",
    "mv .git old-git",
    "ln .git/config alias",
    "echo ../other >.git/commondir",
    "rm .git/commondir",
  ]);
  expect(worked).toEqual([]);
  await site.sh("cp evil .git/config.worktree");
  expect(await git(site.workspace, "status", "--short")).toContain("M file");
  await git(site.workspace, "commit", "--quiet", "-am", "by the user");
  expect(existsSync(mark)).toBe(false);
});

test("git commit works inside, under the user's identity", async () => {
  const site = await siteWithRepository();
  await git(site.workspace, "config", "user.name", "Tree's Owner");
  await site.start();
  const run = await site.sh("git checkout -qb topic && echo two >>file && git commit -qam inside");
  expect(run).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await git(site.workspace, "log", "-1", "--format=%s by %an")).toBe("inside by Tree's Owner");
});

test("what the config redirects to is guarded too: includes, hooksPath, submodules and worktrees", async () => {
  const site = await siteWithRepository();
  const { workspace } = site;
  await repository(join(site.dir, "library"));
  await git(workspace, "submodule", "--quiet", "add", join(site.dir, "library"), "vendor/library");
  await git(workspace, "worktree", "add", "--quiet", join(site.dir, "linked"));
  await git(workspace, "config", "include.path", "../shared config/extra");
  await git(workspace, "config", "core.hooksPath", "tools/hooks");
  await git(workspace, "config", "extensions.worktreeConfig", "true");
  await site.start();
  const worked = await attempts(site, [
    "echo x >>'shared config/extra'",
    "mv 'shared config' elsewhere",
    "touch tools/hooks/pre-commit",
    "mv tools elsewhere",
    "echo x >>.git/config.worktree",
    "echo x >>.git/modules/vendor/library/config",
    "touch .git/modules/vendor/library/hooks/post-checkout",
    "echo x >vendor/library/.git",
    "mv vendor elsewhere",
    "echo x >.git/worktrees/linked/commondir",
    "echo x >.git/worktrees/linked/config.worktree",
    "echo x >.git/modules/vendor/library/commondir",
    "echo two >>vendor/library/file && git status && git commit -qam inside",
  ]);
  expect(worked).toEqual(["echo two >>vendor/library/file && git status && git commit -qam inside"]);
  const top = await git(workspace, "--git-dir=.git/modules/vendor/library", "rev-parse", "--show-toplevel");
  expect(top).toBe(join(workspace, "vendor/library"));
  await git(workspace, "worktree", "remove", join(site.dir, "linked"));
  expect((await site.launch(["true"])).exitCode).toBe(0);
});

test("a guard is never mounted through a link", async () => {
  const site = await siteWithRepository();
  rmSync(join(site.workspace, ".git/hooks"), { recursive: true });
  symlinkSync(site.state, join(site.workspace, ".git/hooks"));
  const watcher = site.spawnWatcher();
  expect(await watcher.ended).toBe(125);
  expect(watcher.log).toMatch(/\.git\/hooks.*link.*protectGit/);
});

test("when the user's git replaces the config, running sandboxes stop and later ones are guarded anew", async () => {
  const site = await siteWithRepository();
  await site.start();
  const n = site.send({ argv: ["sh", "-c", "echo up; sleep 600"] });
  await site.printed(n, "up");
  await until(async () => (await site.containers()).length === 3);
  await git(site.workspace, "config", "user.name", "Changed");
  expect(await attempts(site, ["echo x >>.git/config"])).toEqual([]);
  expect(await site.answer(n)).toMatchObject({
    error: "sandbox_lost",
    message: expect.stringContaining(".git/config"),
  });
  expect(readFileSync(join(site.workspace, ".git/config"), "utf8")).toContain("Changed");
});
