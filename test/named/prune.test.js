import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { REPOSITORY } from "../rig/programs.js";
import { isRoot } from "../rig/scratch.js";
import { LOCAL, User } from "./user.js";

/** So that prune never sees the images of whoever runs the tests. */
const noEngine = (user) => ({
  DOCKER_HOST: `unix://${user.dir}/no-engine.sock`,
  XDG_CACHE_HOME: join(user.dir, "cache"),
});

async function userWithHomes(...names) {
  const user = new User();
  Object.assign(user.env, noEngine(user));
  const script = 'head -c 2097152 /dev/urandom >~/notes; mkdir -p ~/cache/x; chmod 500 ~/cache; echo "$HOME"';
  const homes = [];
  for (const name of names) homes.push((await user.sh(script, [...LOCAL, "--home", name])).stdout.trim());
  return { user, homes };
}

const age = (path, days) => utimesSync(path, new Date(), new Date(Date.now() - days * 86_400_000));

test("only what is old is listed, with its size, and work goes only after a yes", async () => {
  const { user, homes } = await userWithHomes("first", "recent", "second");
  const [first, recent, second] = homes;
  const empty = join(dirname(first), "empty");
  mkdirSync(empty);
  symlinkSync(dirname(user.write("precious/file", "")), join(first, "link"));
  for (const home of [first, recent, second, empty]) age(home, 20);
  await user.sh("cat ~/notes >/dev/null", [...LOCAL, "--home", "recent"]);

  const { stdout } = await user.postern(["prune", "--dry-run"]);
  expect(stdout).toMatch(/^home +2\.0 MiB +20d +yes +\S*first$/m);
  expect(stdout).not.toContain("recent");
  expect(existsSync(empty)).toBe(true);

  expect((await user.postern(["prune"], { input: "y\ny\n" })).stderr).toContain("kept 2 that may hold your work");
  expect(readdirSync(dirname(first))).toEqual(["first", "recent", "second"]);

  const terminal = user.terminal(["prune"], { cols: 300 });
  await terminal.shows(/Delete home \S*first/);
  terminal.type("y\r");
  await terminal.shows(/Delete home \S*second/);
  terminal.type("\r");
  expect(await terminal.ended).toBe(0);
  expect([first, recent, second].map(existsSync)).toEqual([false, true, true]);
  expect(user.read("precious/file")).toBe("");
});

test("what comes into use while the question is open, or is in use already, is never touched", async () => {
  const { user, homes } = await userWithHomes("busy");
  const terminal = user.terminal(["prune", "--older-than", "0"], { cols: 300 });
  await terminal.shows("Delete home");
  await user.sh("sleep 600", [...LOCAL, "--home", "busy", "-d", "--name", "fix"]);
  terminal.type("all\r");
  await terminal.shows("used meanwhile");
  age(homes[0], 20);
  expect((await user.postern(["prune", "--older-than", "0", "--yes"])).stdout).toContain("Nothing");
  expect(existsSync(join(homes[0], "notes"))).toBe(true);
  await user.sees("fix", "running");
});

test("a run's output and snapshots are taken with --yes", async ({ skip }) => {
  skip(Boolean(noDocker()), noDocker());
  const { user } = await userWithHomes();
  await user.sh("echo changed >file; head -c 2097152 /dev/urandom >large", ["--name", "fix"], {
    env: { DOCKER_HOST: process.env.DOCKER_HOST },
  });
  const { stdout } = await user.postern(["prune", "--older-than", "0", "--yes"]);
  expect(stdout).toMatch(/^snapshots +2\.0 MiB .*work\noutput .*fix\n/m);
  expect((await user.postern(["prune", "--older-than", "0"])).stdout).toContain("Nothing");
  expect(user.read("file")).toBe("changed\n");
});

test("a checkout goes once its run has ended, and its branch stays", async ({ skip }) => {
  skip(Boolean(noDocker()), noDocker());
  const user = new User();
  const git = (...args) =>
    execa("git", ["-c", "user.name=A", "-c", "user.email=a@example.com", ...args], { cwd: user.work });
  await git("init");
  await git("commit", "--allow-empty", "--message", "First");
  const prune = () =>
    user.postern(["prune", "--older-than", "0", "--yes"], { env: { ...user.env, ...noEngine(user) } });
  await user.sh("echo draft >file; sleep 600", ["-d", "--name", "fix", "--branch", "idea"]);
  expect((await prune()).stdout).not.toContain("checkout");
  await user.postern(["stop", "fix"]);
  await user.sh("true");
  const { stdout } = await prune();
  expect(stdout).toMatch(/^checkout .* yes +\S*work on idea$/m);
  expect(stdout).toMatch(/^git folder .* yes +\S*work \(folder-\w+\)$/m);
  expect((await prune()).stdout).toBe("Nothing to remove.\n");
  expect((await git("branch", "--list", "idea")).stdout).toContain("idea");
});

/** A checkout as a watcher leaves it, with one mark of a sandbox that was at work there. */
function storedCheckout(user, branch, mark, content = "") {
  const path = join(user.state, "postern/work-1/root/git/store", branch);
  for (const name of ["at-work", "top/cache/module"]) mkdirSync(join(path, name), { recursive: true });
  const about = { version: 1, workspace: user.work, gitDir: join(user.work, ".git"), branch, hidden: [] };
  writeFileSync(join(path, "about.json"), JSON.stringify(about));
  writeFileSync(join(path, "at-work", mark), content);
  age(join(path, "at-work", mark), 1 / 24);
  return path;
}

test("the question warns of commits that never came home, and a durable sandbox's checkout is not offered", async () => {
  const { user } = await userWithHomes();
  const busy = storedCheckout(user, "busy", "durable-1", JSON.stringify({ orphanMs: 86_400_000 }));
  const ended = storedCheckout(user, "ended", "durable-1", JSON.stringify({ orphanMs: 600_000 }));
  const terminal = user.terminal(["prune", "--older-than", "0"], { cols: 300 });
  await terminal.shows("on ended, with any commits that have not come home");
  terminal.type("all\r");
  expect(await terminal.ended).toBe(0);
  expect([busy, ended].map(existsSync)).toEqual([true, false]);
});

test("an ordinary user can prune a checkout that has read-only folders", async () => {
  const { user } = await userWithHomes();
  const path = storedCheckout(user, "idea", "elsewhere-1");
  chmodSync(join(path, "top/cache"), 0o500);
  // The repository may be somewhere that other users cannot read.
  cpSync(join(REPOSITORY, "dist"), join(user.dir, "dist"), { recursive: true });
  if (isRoot) await execa("chown", ["-R", "4321:4321", user.dir]);
  const options = { env: { ...user.env, HOME: user.dir }, cwd: user.dir, ...(isRoot && { uid: 4321, gid: 4321 }) };
  await execa(process.execPath, ["dist/cli.js", "prune", "--older-than", "0", "--yes"], options);
  expect(existsSync(path)).toBe(false);
});
