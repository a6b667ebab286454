import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { LOCAL, User } from "../named/user.js";
import { docker, NODE_IMAGE, noDocker } from "../rig/engines.js";
import { processesWith, uniqueSeconds } from "../rig/processes.js";
import { until } from "../rig/scratch.js";
import { skipAll } from "../rig/suites.js";

const sleeper = (seconds) => `echo started; exec sleep ${seconds}`;

/** In one step, since the run goes on writing there. */
function deleteState({ state }) {
  renameSync(state, `${state}-deleted`);
  // The run holds its mailbox open, and may put a file there until the folder has gone.
  execFileSync("sh", ["-c", 'for _ in 1 2 3 4 5; do rm -rf "$0" && break; done', `${state}-deleted`], {
    stdio: "ignore",
  });
}

function recordOfRun({ state }) {
  const runs = join(state, "postern/runs");
  return join(runs, readdirSync(runs)[0], "run.json");
}

describe("when the state folder is deleted", () => {
  skipAll(noDocker());

  test.for([
    ["a run", []],
    ["a named run", ["--name", "fix"]],
  ])("%s in a repository exits 125, and its sandbox is gone", async ([, flags]) => {
    const user = new User();
    const commit = "git init -q && git -c user.name=a -c user.email=a@b.test commit -q --allow-empty -m first";
    await execa("sh", ["-c", commit], { cwd: user.work });
    const running = user.sh(sleeper(uniqueSeconds()), flags);
    await running.printed("started");
    deleteState(user);
    expect(await running).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("was deleted") });
    expect([await user.containers(), await user.runs()]).toEqual([[], []]);
  });

  test("a run that is then killed still loses its containers", async () => {
    const user = new User();
    const running = user.sh(sleeper(uniqueSeconds()));
    await running.printed("started");
    const label = `postern.owner=${(await user.containers())[0].Config.Labels["postern.owner"]}`;
    await docker(["create", "--label", label, "--volume", `${user.work}:/work`, NODE_IMAGE, "true"]);
    running.kill("SIGSTOP");
    deleteState(user);
    running.kill("SIGKILL");
    await expect.poll(() => user.containers()).toEqual([]);
  });
});

test("SIGTERM ends a run whose command ignores it, and nothing is left", async () => {
  const user = new User();
  const seconds = uniqueSeconds();
  const running = user.sh(`trap '' TERM; ${sleeper(seconds)}`, LOCAL, { forceKillAfterDelay: false });
  await running.printed("started");
  running.kill("SIGTERM");
  expect(await running).toMatchObject({ exitCode: 143, stderr: expect.stringContaining("after SIGTERM") });
  expect([processesWith(seconds), user.leftovers()]).toEqual([[], []]);
});

test("SIGTERM gives a failing code to a run that leaves its named command running", async () => {
  const user = new User();
  const flags = [...LOCAL, "--name", "fix"];
  const running = user.sh(`trap '' TERM; ${sleeper(uniqueSeconds())}`, flags, { forceKillAfterDelay: false });
  await running.printed("started");
  running.kill("SIGTERM");
  expect(await running).toMatchObject({ exitCode: 143, stderr: expect.stringContaining("left fix running") });
});

test("SIGTERM ends a run whose reader has stalled", async () => {
  const user = new User();
  const options = { buffer: false, forceKillAfterDelay: false };
  const running = user.sh("head -c 5000000 /dev/zero; touch written", LOCAL, options);
  running.stdout.pause();
  await until(() => existsSync(join(user.work, "written")));
  const exited = new Promise((resolve) => running.once("exit", resolve));
  running.kill("SIGTERM");
  expect(await exited).toBe(143);
  running.stdout.resume();
  await expect.poll(() => user.leftovers()).toEqual([]);
});

test("a named run whose process is stopped fails `port`, and `stop` still ends it", async () => {
  const user = new User();
  const seconds = uniqueSeconds();
  await user.sh(sleeper(seconds), [...LOCAL, "-d", "--name", "fix"]);
  process.kill(JSON.parse(readFileSync(recordOfRun(user), "utf8")).process.pid, "SIGSTOP");
  const asked = await user.postern(["port", "fix"]);
  expect(asked).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("does not answer") });
  expect(await user.postern(["stop", "fix"])).toMatchObject({ exitCode: 0 });
  expect([processesWith(seconds), user.leftovers()]).toEqual([[], []]);
});

test("Ctrl-C while a named run starts leaves nothing", async () => {
  const user = new User();
  const seconds = uniqueSeconds();
  const running = user.sh(sleeper(seconds), [...LOCAL, "--name", "fix"]);
  await expect.poll(() => user.leftovers().length, { interval: 2 }).toBeGreaterThan(0);
  running.kill("SIGINT");
  expect((await running).exitCode).toBe(130);
  expect([processesWith(seconds), user.leftovers()]).toEqual([[], []]);
});

test("a command that waits for a run says so, and Ctrl-C ends the wait", async () => {
  const user = new User();
  await user.sh(sleeper(uniqueSeconds()), [...LOCAL, "-d", "--name", "fix"]);
  const record = readFileSync(recordOfRun(user), "utf8");
  writeFileSync(recordOfRun(user), JSON.stringify({ ...JSON.parse(record), adopted: true }));
  const copying = user.terminal(["cp", "fix:file", "."]);
  await copying.shows("waiting for fix to be cleaned up");
  copying.type("\x03");
  expect(await copying.ended).toBe(130);
  writeFileSync(recordOfRun(user), record);
});

test.for([
  [["--timeout", "0.2"], 124, "stopped at its timeout of 0.2 s"],
  [["--timeout", "2", "--limit", "maxTimeMs=1000"], 125, "a timeout of 2 s is more than limits.maxTimeMs"],
  [["--timeout", "9999999"], 125, "--timeout"],
])("%j ends the run, and names no field of the request", async ([flags, exitCode, said]) => {
  const ran = await new User().sh("exec sleep 600", [...LOCAL, ...flags]);
  expect(ran).toMatchObject({ exitCode, stderr: expect.stringContaining(said) });
  expect(ran.stderr).not.toContain("timeoutMs");
});
