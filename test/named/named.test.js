import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { processesWith, uniqueSeconds } from "../rig/processes.js";
import { until } from "../rig/scratch.js";
import { skipAll } from "../rig/suites.js";
import { filesHolding } from "../run/project.js";
import { LOCAL, User } from "./user.js";

const UNTIL_GO = "until [ -e go ]; do sleep 0.05; done";

/** The folder of the user's only run. */
function runFolder(user) {
  const runs = join(user.state, "postern/runs");
  return join(runs, readdirSync(runs)[0]);
}

describe("a named run in a container", () => {
  skipAll(noDocker());

  test("is listed, takes a second command, keeps its name, and leaves nothing after stop", async () => {
    const user = new User();
    user.write("src/keep", "");
    const script = "trap 'echo tidy >../tidied; exit' TERM; echo mine >/tmp/note; touch ../up; sleep 600 & wait";
    const started = await user.sh(script, ["-d", "--name", "fix", "-e", "COLOUR=red", "-w", "src"]);
    expect(started).toMatchObject({ exitCode: 0, stdout: "fix\n" });
    expect(await user.runs()).toMatchObject([
      { name: "fix", state: "running", workspace: user.work, argv: ["sh", "-c", script] },
    ]);
    expect((await user.postern(["ls"])).stdout).toMatch(/^fix +running +\d+[sm] +(1 +)?\/.*work +sh -c /m);

    const second = "until [ -e ../up ]; do sleep 0.05; done; cat /tmp/note -; echo $COLOUR $PWD; exit 3";
    const inside = await user.postern(["exec", "fix", "--", "sh", "-c", second], { input: "piped\n" });
    expect(inside).toMatchObject({ exitCode: 3, stdout: "mine\npiped\nred /work/src\n" });
    const again = await user.sh("touch twice", ["--name", "fix"]);
    expect(again).toMatchObject({ exitCode: 125, stderr: expect.stringContaining('"fix" is in use') });

    expect(await user.postern(["stop", "fix"])).toMatchObject({ exitCode: 0 });
    expect(user.read("tidied")).toBe("tidy\n");
    expect([await user.containers(), user.leftovers(), await user.runs()]).toEqual([[], [], []]);
  });

  test("whose process is killed loses its container, and keeps its output", async () => {
    const user = new User();
    await user.sh("echo so far; sleep 600", ["-d", "--name", "fix"]);
    await until(() => readFileSync(join(runFolder(user), "mailbox/req-0.out"), "utf8"));
    process.kill(JSON.parse(readFileSync(join(runFolder(user), "run.json"), "utf8")).process.pid, "SIGKILL");
    await user.sees("fix", "ended");
    expect(await user.containers()).toEqual([]);
    const back = await user.postern(["attach", "fix"]);
    expect(back).toMatchObject({ exitCode: 125, stdout: "so far\n", stderr: expect.stringContaining("was killed") });
  });
});

test("in the foreground it is an ordinary run, and afterwards attach gives its output and exit code", async () => {
  const user = new User();
  const flags = [...LOCAL, "--name", "fix", "-e", "TOKEN=given-in-a-variable"];
  const ran = await user.sh("wc -c; echo warning >&2; exit 7", flags, { input: "typed-in\n" });
  expect(ran).toMatchObject({ exitCode: 7, stdout: "9\n", stderr: expect.stringMatching(/isolation.*\nwarning\n$/) });
  expect(await user.runs()).toMatchObject([{ state: "ended", exit: 7 }]);
  expect(await user.postern(["attach", "fix"])).toMatchObject({ exitCode: 7, stdout: "9\n", stderr: "warning\n" });
  for (const secret of ["typed-in", "given-in"]) expect(await filesHolding(secret, runFolder(user))).toEqual([]);
  expect((await user.postern(["exec", "fix", "true"])).stderr).toContain("fix has ended");
});

test("of two that want the name of an ended run at once, one gets it", async () => {
  const user = new User();
  await user.sh("true", [...LOCAL, "--name", "fix"]);
  const both = await Promise.all([1, 2].map(() => user.sh("sleep 600", [...LOCAL, "-d", "--name", "fix"])));
  expect(both.map(({ exitCode }) => exitCode).sort()).toEqual([0, 125]);
  expect(await user.runs()).toMatchObject([{ name: "fix", state: "running" }]);
});

test("it outlives its terminal, and attach follows it to its end", async () => {
  const user = new User();
  const terminal = user.terminal(["run", ...LOCAL, "--name", "fix", "sh", "-c", `echo one; ${UNTIL_GO}; exit 4`]);
  await terminal.shows("one");
  process.kill(terminal.pid, "SIGHUP");
  await terminal.ended;
  const back = user.terminal(["attach", "fix"]);
  await back.shows("one");
  user.write("go", "");
  expect(await back.ended).toBe(4);
});

test("a run with no name is listed, and stop kills one that ignores TERM", async () => {
  const user = new User();
  const running = user.sh("trap '' TERM; echo started; sleep 600", LOCAL);
  await running.printed("started");
  const [{ name }] = await user.runs();
  expect(await user.postern(["stop", "--time", "0", name])).toMatchObject({ exitCode: 0 });
  expect((await running).exitCode).toBe(137);
  expect(user.leftovers()).toEqual([]);
});

test("a slow pipe and a later attach both get every line", async () => {
  const user = new User();
  const slow = user.sh("seq 1 11000000", [...LOCAL, "--name", "loud"], { buffer: false });
  slow.stdout.pause();
  await user.sees("loud", "ended");
  const count = async (child) => {
    let lines = 0;
    for await (const chunk of child.stdout) lines += chunk.toString("latin1").split("\n").length - 1;
    return [lines, (await child).exitCode];
  };
  expect(await count(slow)).toEqual([11_000_000, 0]);
  expect(await count(user.postern(["attach", "loud"], { buffer: false }))).toEqual([11_000_000, 0]);
});

test("output beyond the limit neither stops it nor stays on disk, and a pipe that misses some fails", async () => {
  const user = new User();
  const flags = [...LOCAL, "-d", "--name", "loud", "--limit", "runOutputBytes=64MiB"];
  await user.sh("head -c 150000000 /dev/zero | tr '\\0' x; echo end", flags);
  expect(await user.sees("loud", "ended")).toMatchObject({ exit: 0 });
  const { size, blocks } = statSync(join(runFolder(user), "mailbox/req-0.out"));
  expect(size).toBe(150_000_004);
  expect(blocks * 512).toBeLessThan(17 * 2 ** 20);
  const { stdout, stderr, exitCode } = await user.postern(["attach", "loud"]);
  expect(stdout === `${"x".repeat(4 * 2 ** 20 - 4)}end\n`).toBe(true);
  expect(stderr).toMatch(/139.1 MiB of earlier stdout is left out\n.*incomplete.*runOutputBytes/);
  expect(exitCode).toBe(125);
});

describe.for([
  ["empty", ""],
  ["cut short", '{"version":2,"na'],
  ["of the wrong shape", '{"version":2,"label":7}'],
])("a run whose record is %s", ([, text]) => {
  async function damaged(script, state) {
    const user = new User();
    await user.sh(script, [...LOCAL, "-d", "--name", "fix"]);
    await user.sees("fix", state);
    writeFileSync(join(runFolder(user), "run.json"), text);
    return user;
  }

  test("says so, and gives its name to a new run", async () => {
    const user = await damaged("true", "ended");
    const back = await user.postern(["attach", "fix"]);
    expect(back).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/damaged: `postern stop fix` frees/) });
    expect(await user.sh("echo new", [...LOCAL, "--name", "fix"])).toMatchObject({ exitCode: 0, stdout: "new\n" });
  });

  test("is removed by stop", async () => {
    const user = await damaged("true", "ended");
    expect(await user.postern(["stop", "fix"])).toMatchObject({ exitCode: 0 });
    expect(user.leftovers()).toEqual([]);
  });

  test("keeps its name while it lives, and stop still ends it", async () => {
    const seconds = uniqueSeconds();
    const user = await damaged(`sleep ${seconds}`, "running");
    expect((await user.sh("true", [...LOCAL, "--name", "fix"])).stderr).toContain("is in use");
    expect(await user.postern(["stop", "fix"])).toMatchObject({ exitCode: 0 });
    expect([processesWith(seconds), user.leftovers()]).toEqual([[], []]);
  });
});

test("neither ls nor an ended run's folder has a password of its command", async () => {
  const user = new User();
  await user.run([...LOCAL, "--name", "fix", "--", "true", "--password", "hunter2hunter2"]);
  expect(JSON.stringify(await user.runs())).not.toContain("hunter2");
  expect(await filesHolding("hunter2", runFolder(user))).toEqual([]);
});

test.for([
  [["run", "--name", "7", "true"], 125, "start with a letter"],
  [["run", "--name", "a/../b", "true"], 125, "cannot be a run's name"],
  [["run", "-d", "--runner", "vm", "true"], 125, "runner must be"],
  [["run", "-d", ...LOCAL, "no-such-program"], 127, "was not found"],
  [["attach", "nobody"], 125, 'no run is named "nobody"'],
  [["stop", "nobody"], 125, 'no run is named "nobody"'],
  [["exec", "fix", "-t", "sh"], 125, "the flags, the name and then a command"],
])("postern %j names the fault and leaves nothing", async ([args, exitCode, fault]) => {
  const user = new User();
  const refused = await user.postern(args, { cwd: user.work });
  expect(refused).toMatchObject({ exitCode, stdout: "", stderr: expect.stringContaining(fault) });
  expect(user.leftovers()).toEqual([]);
});
