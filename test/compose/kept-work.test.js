import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { postern, REPOSITORY } from "../rig/programs.js";
import { isRoot, until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { containersUnder } from "../run/project.js";
import { noCompose } from "./stack.js";
import { newUser } from "./written.js";

skipAll(noCompose());

/** The state folder is an ordinary user's, who also types the commands of `own`. */
async function ordinaryUser(command) {
  const user = await newUser(testCleanup());
  const stack = await user.stack(["--", "sh", "-c", command]);
  const state = join(user.dir, "state");
  cpSync(join(REPOSITORY, "dist"), join(user.dir, "dist"), { recursive: true });
  if (isRoot) await user.sh("chown -R 4321:4321 ../state");
  const as = { cli: join(user.dir, "dist/cli.js"), ...(isRoot && { uid: 4321, gid: 4321 }) };
  const own = (...args) => postern(args, { ...as, cwd: user.tree, env: { XDG_STATE_HOME: state, HOME: user.dir } });
  const notTheirs = async () => (await user.sh(`find ../state . ! -user ${statSync(user.tree).uid}`)).all;
  return { ...user, ...stack, own, notTheirs, read: (name) => readFileSync(join(user.tree, name), "utf8") };
}

test("the user's own diff, log, apply and undo find a stack's work after down --volumes", async () => {
  const user = await ordinaryUser("echo changed >readme.txt; git commit -qam inside; echo 'export A=1' >.envrc");
  const { exitCode, all } = await user.start();
  expect(exitCode, all).toBe(0);
  await user.compose("down", "--volumes");
  expect([user.read("readme.txt"), existsSync(join(user.tree, ".envrc"))]).toEqual(["changed\n", false]);
  expect((await user.own("diff")).stdout).toMatch(/^\+changed$/m);
  expect((await user.own("log", "last")).stdout).toContain("git commit -qam inside");
  expect(await user.own("undo")).toMatchObject({ exitCode: 0 });
  expect([user.read("readme.txt"), (await user.sh("git log --format=%s")).stdout]).toEqual(["hello\n", "first"]);
  expect(await user.notTheirs()).toBe("");

  const again = await user.start();
  expect([again.exitCode, (await user.sh("git log --format=%s")).stdout], again.all).toEqual([0, "inside\nfirst"]);
  expect(await user.own("apply", ".envrc")).toMatchObject({ exitCode: 0 });
  expect(user.read(".envrc")).toBe("export A=1\n");
}, 180_000);

test("what a killed stack had not brought home arrives with the next start, after down --volumes too", async () => {
  const wait = "until [ -e ~/go ]; do sleep 0.1; done";
  const user = await ordinaryUser(
    `[ ! -e up ] || exit 0; touch up; ${wait}; echo late >late.txt; touch ~/done; sleep 600`,
  );
  await user.compose("up", "--detach");
  await until(() => existsSync(join(user.tree, "up")));
  const [{ Id, Mounts }] = await containersUnder(user.dir);
  const home = Mounts.find(({ Destination }) => Destination === "/home/user").Source;
  await user.compose("pause", "watcher");
  writeFileSync(join(home, "go"), "");
  await until(() => existsSync(join(home, "done")));
  await user.compose("kill");
  await docker(["rm", "--force", Id], {}, { reject: false });
  await user.compose("down", "--volumes");
  expect(existsSync(join(user.tree, "late.txt"))).toBe(false);

  const { exitCode, all } = await user.start();
  expect([exitCode, user.read("late.txt")], all).toEqual([0, "late\n"]);
  expect(await user.own("undo")).toMatchObject({ exitCode: 0 });
  expect(existsSync(join(user.tree, "late.txt"))).toBe(false);
}, 180_000);

test("a home and a journal that an older stack kept in its volume still open", async () => {
  const user = await ordinaryUser("cat ~/login");
  await user.compose("up", "--no-start");
  const root = `/v/root-${createHash("sha256").update(user.tree).digest("hex").slice(0, 12)}`;
  const fill = `mkdir -p ${root}/state/sandbox/default /v/state; echo logged in >${root}/state/sandbox/default/login
    chown -R ${statSync(user.tree).uid} ${root}/state/sandbox/default; cp -r /journal /v/state/`;
  const journal = join(REPOSITORY, "test/compatibility/stored/journal");
  const mounts = ["-v", `${basename(user.folder)}_records:/v`, "-v", `${journal}:/journal:ro`];
  await docker(["run", "--rm", "--network", "none", "--user", "0", ...mounts, NODE_IMAGE, "sh", "-c", fill]);
  const { exitCode, all } = await user.start();
  expect([exitCode, all]).toEqual([0, expect.stringContaining("logged in")]);
  expect((await user.own("log")).stdout).toContain("20261225T194607Z-589e4cd9");
}, 180_000);
