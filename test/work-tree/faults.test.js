import { chmodSync, chownSync, lstatSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { gate } from "../rig/durable.js";
import { noDocker, unless } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { isRoot } from "../rig/scratch.js";
import { openOn } from "../rig/sdk.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { filesHolding, Project } from "../run/project.js";
import { folderAt, homeGate, homeOf, mountAt, newTree } from "./rig.js";

skipAll(noDocker());

const WORK_LATE = `touch ~/up; ${homeGate("go")}; echo theirs >notes; rm gone; touch ~/done; sleep 600`;

/** The sandbox does its work while the process that would carry it is stopped. That is then killed. */
async function killBeforeItCarries(pid, home, user) {
  await home.gets("up");
  process.kill(pid, "SIGSTOP");
  home.write("go");
  await home.gets("done");
  process.kill(pid, "SIGKILL");
  expect(user.read("notes")).toBe("first\n");
  user.write("later", "mine");
}
const filled = (user) => ["notes", "gone"].map((name) => user.write(name, "first\n"));
const stateOf = (user) => ["notes", "gone", "later"].map(user.read);

test("a killed watcher's work arrives with the next one, and can be undone", async () => {
  const { site, user, own } = await newTree();
  filled(user);
  await site.start();
  site.send({ argv: ["sh", "-c", WORK_LATE] });
  await killBeforeItCarries(site.watcher.pid, homeOf(site.root), user);
  await site.start();
  expect(stateOf(user)).toEqual(["theirs\n", undefined, "mine"]);
  const { exitCode, all } = await own("undo");
  expect([exitCode, ...stateOf(user)], all).toEqual([0, "first\n", "first\n", "mine"]);
  expect((await site.sh("cat notes gone later")).stdout).toBe("first\nfirst\nmine");
});

test("a killed run's work arrives with the next run, and can be undone", async () => {
  const project = new Project(testCleanup());
  const [user, root] = [folderAt(project.work), join(project.dir, "root")];
  filled(user);
  const run = project.sh(WORK_LATE, ["--root", root]);
  await killBeforeItCarries(run.pid, homeOf(root), user);
  await expect.poll(() => project.containers()).toEqual([]);
  await expect.poll(() => project.leftovers()).toEqual([]);
  expect(await project.sh("cat notes later", ["--root", root])).toMatchObject({ exitCode: 0, stdout: "theirs\nmine" });
  expect(stateOf(user)).toEqual(["theirs\n", undefined, "mine"]);
  const { exitCode, all } = await postern(["undo"], { cwd: project.work, env: project.env, all: true });
  expect([exitCode, ...stateOf(user)], all).toEqual([0, "first\n", "first\n", "mine"]);
});

test("a durable sandbox keeps its copy while it has no watcher, and its files wait", async () => {
  const { site, user, own } = await newTree();
  filled(user);
  await site.start();
  const launch = site.sh(WORK_LATE.replace("sleep 600", `${gate("later")}; cat later`), ["--durable"]);
  await killBeforeItCarries(site.watcher.pid, homeOf(site.root), user);
  const meanwhile = await own("run", "--root", site.root, "--image", site.config.image, "--", "cat", "notes");
  expect([meanwhile.stdout, user.read("notes")], meanwhile.all).toEqual(["first\n", "first\n"]);
  await site.start();
  expect(await launch).toMatchObject({ exitCode: 0, stdout: "mine" });
  expect(stateOf(user)).toEqual(["theirs\n", undefined, "mine"]);
});

test("deleting the state folder during a run deletes nothing of the user's", async () => {
  const project = new Project(testCleanup());
  const user = folderAt(project.work);
  const names = Array.from({ length: 300 }, (_, number) => `src/${number % 20}/${number}`);
  for (const name of names) user.write(name, name);
  const run = project.sh("echo up; while [ -e src ]; do sleep 0.05; done");
  await run.printed("up");
  await execa("rm", ["-rf", project.state], { reject: false });
  const { exitCode, stderr } = await run;
  expect(names.map(user.read)).toEqual(names);
  expect([exitCode, stderr]).toEqual([125, expect.not.stringMatching(/^ +at /m)]);
  expect((await project.sh("find src -type f | wc -l")).stdout).toBe("300\n");
});

describe("with an ordinary user's work tree,", () => {
  skipAll(unless(isRoot, "only root can become another user"));
  const giveAway = ({ workspace }, { uid, gid }) => execa("chown", ["-hR", `${uid}:${gid}`, workspace]);

  test("work that permission was refused for waits, and arrives once that is mended", async () => {
    const { site, user } = await newTree("non-root");
    user.write("src/old", "old");
    await giveAway(site, site.processOptions);
    await site.start();
    const launch = site.sh(`touch up; ${gate("go")}; echo new >src/new; echo fine >fine`);
    await user.gets("up");
    chownSync(user.path("src"), 0, 0);
    user.write("go");
    expect(await launch).toMatchObject({
      exitCode: 125,
      stderr: expect.stringMatching(/src\/new.*permission was refused/),
    });
    expect([readdirSync(user.path("src")), user.read("fine")]).toEqual([["old"], "fine\n"]);
    await site.watcher.stop();
    await giveAway(site, site.processOptions);
    await site.start();
    expect(user.read("src/new")).toBe("new\n");
  });

  test("work that a full disk has no room for waits, leaves no part behind, and arrives once there is room", async () => {
    const { site, user } = await newTree("non-root");
    await mountAt(site.workspace, "mount", "-t", "tmpfs", "-o", "mode=755,size=4m", "tmpfs");
    user.write("notes", "first\n");
    await giveAway(site, site.processOptions);
    await site.start();
    const launch = await site.sh("head -c 6000000 /dev/zero >~/big; mv ~/big notes");
    expect(launch).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/notes.*the disk is full/) });
    expect(readdirSync(site.workspace)).toEqual(["notes"]);
    expect(statSync(user.path("notes")).size).toBeLessThan(6_000_000);
    await site.watcher.stop();
    await execa("mount", ["-o", "remount,size=16m", site.workspace]);
    await site.start();
    expect([readdirSync(site.workspace), statSync(user.path("notes")).size]).toEqual([["notes"], 6_000_000]);
  });

  test("a root watcher writes as the owner, and shows nothing that the owner could not read", async () => {
    const { site, user } = await newTree();
    user.write("mine", "mine\n");
    await giveAway(site, { uid: 4321, gid: 4321 });
    for (const name of ["roots", "closed/inner", "open/roots"]) user.write(name, "only for root\n");
    chmodSync(user.path("roots"), 0o600);
    chmodSync(user.path("open/roots"), 0o640);
    chmodSync(user.path("closed"), 0o700);
    await site.start();
    const box = await openOn(site);
    const script =
      "echo more >>mine; mkdir -p a/b; touch a/b/c; ln -s mine link; cat roots closed/inner open/roots; true";
    expect((await box.commands.run(script)).stdout).toBe("");
    const owners = ["mine", "a", "a/b", "a/b/c", "link"].map((name) => lstatSync(user.path(name)));
    expect(owners.map(({ uid, gid }) => `${uid}:${gid}`)).toEqual(Array(5).fill("4321:4321"));
    expect(await filesHolding("only for root", site.root)).toEqual([]);
  });

  test("a root watcher changes nothing for a sandbox that the owner could not change", async () => {
    const { site, user } = await newTree();
    await giveAway(site, { uid: 4321, gid: 4321 });
    for (const name of ["roots/edited", "roots/deleted"]) user.write(name, "root's\n");
    await site.start();
    await site.sh("echo theirs >roots/edited; rm -f roots/deleted; touch roots/new");
    expect(["edited", "deleted", "new"].map((name) => user.read(`roots/${name}`))).toEqual([
      "root's\n",
      "root's\n",
      undefined,
    ]);
  });
});
