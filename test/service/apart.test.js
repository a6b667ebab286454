import {
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noDocker, unless } from "../rig/engines.js";
import { isRoot, until } from "../rig/scratch.js";
import { openOn } from "../rig/sdk.js";
import { newSite, newSiteOrSkip, skipAll } from "../rig/suites.js";

skipAll(noDocker());

const temporaryFiles = ({ root }) =>
  readdirSync(root, { recursive: true }).filter((path) => /^temporary\/.*netrc/.test(path));
const LEAVE = "ls -A ~; echo secret >~/.netrc; mkdir ~/locked; touch ~/locked/.netrc; chmod 0 ~/locked";

test.for(["docker", "non-root"])(
  "on %s, a temporary home starts empty and is gone afterwards",
  async (name, { skip }) => {
    const site = await newSiteOrSkip(name, skip);
    await site.start([], { warm: 1, profiles: { jobs: { temporaryHome: true } } });
    for (const flags of [["--temporary-home"], ["--temporary-home"], ["--profile", "jobs", "--home", "named"]]) {
      expect(await site.sh(LEAVE, flags)).toMatchObject({ exitCode: 0, stdout: "" });
    }
    await expect.poll(() => temporaryFiles(site)).toEqual([]);
    expect(readdirSync(join(site.root, "state/sandbox"))).toEqual(["default"]);
    expect(await site.ask({ argv: ["true"], temporaryHome: true, home: "state/sandbox/a" })).toMatchObject({
      message: expect.stringContaining("exclude each other"),
    });
    await site.watcher.stop();
    expect(readdirSync(join(site.root, "temporary"))).toEqual([]);
  },
);

test("the next watcher removes a killed one's temporary homes, but not a durable sandbox's", async () => {
  const site = await newSite("docker");
  await site.start(["--warm", "0"]);
  const durable = await openOn(site, { temporaryHome: true, durable: true });
  await durable.commands.run("echo kept >~/.netrc");
  await (await openOn(site, { temporaryHome: true })).commands.run("echo lost >~/.netrc");
  await site.watcher.stop("SIGKILL");
  await site.start(["--warm", "0"]);
  expect(temporaryFiles(site)).toHaveLength(1);
  expect((await durable.commands.run("cat ~/.netrc")).stdout).toBe("kept\n");
  await durable.close();
  expect(temporaryFiles(site)).toEqual([]);
});

test("a temporary home goes with a durable sandbox that ended itself, and with one that could not start", async () => {
  const site = await newSite("docker");
  const mounts = [{ source: join(site.dir, "data"), target: "/work/data" }];
  mkdirSync(mounts[0].source);
  Object.assign(site.config, { warm: 0, limits: { orphanMs: 300 }, profiles: { mounting: { mounts } } });
  await site.start();
  const n = site.send({
    argv: ["sh", "-c", "echo a >~/.netrc; echo up; sleep 600"],
    temporaryHome: true,
    durable: true,
  });
  await site.printed(n, "up");
  await site.watcher.stop("SIGKILL");
  await until(async () => (await site.containers()).length === 0, "the container to go");
  await site.start();
  expect((await site.answer(n)).error).toBe("interrupted");
  expect(temporaryFiles(site)).toEqual([]);

  symlinkSync("/etc", join(site.workspace, "data"));
  expect((await site.ask({ argv: ["true"], temporaryHome: true, profile: "mounting" })).error).toBe("denied");
  await site.watcher.stop();
  expect(readdirSync(join(site.root, "temporary"))).toEqual([]);
});

test("a profile has a work tree of its own, with its git kept apart, or an empty one that is thrown away", async () => {
  const site = await newSite("docker");
  const other = join(site.dir, "other");
  mkdirSync(other);
  writeFileSync(join(site.workspace, "main"), "");
  writeFileSync(join(other, ".env"), "secret");
  await execa("git", ["init", "--quiet", other]);
  await site.start(["--warm", "0"], {
    profiles: { other: { workspace: "other", hide: [".env"] }, empty: { workspace: null } },
  });
  const commit =
    "ls; cat .env; git config a.b c; git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m inside";
  expect(await site.sh(commit, ["--profile", "other"])).toMatchObject({ exitCode: 0, stdout: "" });
  expect((await execa("git", ["log", "--format=%s"], { cwd: other })).stdout).toBe("inside");
  expect((await execa("git", ["config", "a.b"], { cwd: other, reject: false })).stdout).toBe("");
  for (const _ of [1, 2]) {
    expect(await site.sh("ls -A; touch .netrc", ["--profile", "empty"])).toMatchObject({ exitCode: 0, stdout: "" });
  }
  expect((await site.launch(["--profile", "empty", "--branch", "a", "true"])).stderr).toContain("empty work tree");
  await expect.poll(() => temporaryFiles(site)).toEqual([]);
  expect(readdirSync(site.workspace)).toEqual(["main"]);
});

test.for([
  ["workspace/part", "overlaps workspace"],
  ["state", "overlaps state"],
  ["absent", "is not a folder"],
])("a profile's work tree at %s stops the watcher at start", async ([workspace, fault]) => {
  const site = await newSite("docker");
  mkdirSync(join(site.workspace, "part"));
  const watcher = site.spawnWatcher([], { profiles: { a: { workspace } } });
  expect([await watcher.ended, watcher.log]).toEqual([125, expect.stringContaining(fault)]);
});

test("a home follows a change of the work tree's owner, and what its links point to does not", async ({ skip }) => {
  const reason = unless(isRoot, "changing an owner needs root");
  skip(Boolean(reason), reason);
  const site = await newSite("docker");
  await site.start(["--warm", "0"]);
  await site.sh("mkdir ~/deep; echo mine >~/deep/file; chmod 600 ~/deep/file");
  await site.watcher.stop();
  const link = join(site.root, "state/sandbox/default/link");
  symlinkSync(site.state, link);
  chownSync(site.workspace, 1234, 1234);
  await site.start(["--warm", "0"]);
  expect(await site.sh("cat ~/deep/file; touch ~/new")).toMatchObject({ exitCode: 0, stdout: "mine\n" });
  expect([lstatSync(link).uid, statSync(link).uid, existsSync(link)]).toEqual([1234, 0, true]);
});
