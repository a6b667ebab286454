import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BUSYBOX_IMAGE, noDocker } from "../rig/engines.js";
import { until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { KEY } from "../run/project.js";
import { LOCAL, User } from "./user.js";

const shown = (user, name, wanted) =>
  until(async () => (await user.runs()).find((run) => run.name === name && wanted(run)), String(wanted));

async function servedPort() {
  const service = createServer((socket) => socket.end("from the host")).listen(0, "127.0.0.1");
  await once(service, "listening");
  testCleanup().add(() => service.close());
  return service.address().port;
}

test("ls --watch rings once when a run starts to wait, and wait returns then and at its end", async () => {
  const user = new User();
  const script = "echo busy; until [ -e go ]; do sleep 0.1; done; node ask.js";
  // As Claude Code does under iTerm2, it keeps asking where the cursor is.
  user.write(
    "ask.js",
    String.raw`
    process.stdin.setRawMode(true).on("data", (keys) => keys.includes("\r") && process.exit(3));
    process.stdout.write("what now? ");
    setInterval(() => process.stdout.write("\x1b[6n"), 200);`,
  );
  await user.sh(script, [...LOCAL, "-d", "-t", "--name", "fix"]);
  const watching = user.terminal(["ls", "--watch"]);
  await watching.shows(/^fix +working /m);
  expect(watching.raw).not.toContain("\x07");
  const waited = user.postern(["wait", "fix"]);
  user.write("go", "");
  expect(await waited).toMatchObject({ exitCode: 0, stdout: "fix: waiting\n" });
  await watching.shows(/^fix +waiting /m);

  const attached = user.terminal(["attach", "fix"]);
  await attached.shows("what now?");
  attached.type("nothing\r");
  await attached.ended;
  expect(await user.postern(["wait", "fix"])).toMatchObject({ exitCode: 3, stdout: "fix: exit 3\n" });
  await watching.shows(/^fix +exit 3 /m);
  expect(watching.raw.split("\x07")).toHaveLength(2);
  watching.type("\x03");
  expect(await watching.ended).toBe(0);
  await until(() => watching.emulator.buffer.active.type === "normal");
  expect(await user.postern(["wait", "fix", "typo"])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining("no run is named"),
  });
});

test("wait fails for a run that is stopped or killed, and ls --watch rings for an end", async () => {
  const user = new User();
  const names = ["stopped", "killed"];
  await Promise.all(names.map((name) => user.sh("exec sleep 600", [...LOCAL, "-d", "--name", name])));
  const waits = names.map((name) => user.terminal(["wait", name]));
  await Promise.all(waits.map((terminal) => terminal.shows("still at work")));
  await user.postern(["stop", "stopped"]);
  const watching = user.terminal(["ls", "--watch"]);
  await watching.shows(/^killed +running /m);
  expect(watching.raw).not.toContain("\x07");
  const runs = join(user.env.XDG_STATE_HOME, "postern/runs");
  process.kill(JSON.parse(readFileSync(join(runs, readdirSync(runs)[0], "run.json"), "utf8")).process.pid, "SIGKILL");
  await until(() => watching.raw.includes("\x07"), "the bell");
  await until(() => watching.emulator.modes.wraparoundMode, "wrapping to be on between frames");
  for (const terminal of waits) expect(await terminal.ended, terminal.screen()).toBeGreaterThanOrEqual(125);
});

test("a flood leaves the screen whole for whoever attaches, and a notification reaches them", async () => {
  const user = new User();
  const flood = String.raw`yes "$(printf '\033[3;1Hstep on and on')" | tr -d '\n' | head -c 6000000`;
  const script = String.raw`printf '\033[?1049h\033[Htitle'; ${flood}; printf '\033[3;1H\033[Kover'; touch over; read _; printf '\033]9;done\007'`;
  await user.sh(script, [...LOCAL, "-d", "-t", "--name", "fix"]);
  await until(async () => (await user.postern(["exec", "fix", "test", "-e", "over"])).exitCode === 0);
  const terminal = user.terminal(["attach", "fix"]);
  await terminal.shows(/^title\n\nover$/m);
  terminal.type("\r");
  await until(() => terminal.raw.includes("\x1b]9;done\x07"));
});

describe("a running sandbox", () => {
  skipAll(noDocker());

  test("tells its agent of its services and ports, and lists a dozen ports with no warning", async () => {
    const user = new User();
    const script = 'echo "$SANDBOX_PORTS" >told; sleep 600';
    const agents = { mine: { image: BUSYBOX_IMAGE, command: "sh", route: "openai", args: ["-c", script] } };
    const db = { image: BUSYBOX_IMAGE, command: ["httpd", "-f", "-p", "7000"], ready: { port: 7000 } };
    const config = user.write("../config.json", JSON.stringify({ agents, services: { db } }));
    const ports = Array.from({ length: 12 }, (_, index) => `--publish=0:${3000 + index}`);
    user.env.OPENAI_API_KEY = KEY;
    const flags = ["--agent", "mine", "--route", `openai=http://127.0.0.1:${await servedPort()}`, "--config", config];
    expect(await user.run(["-d", "--name", "fix", ...flags, ...ports])).toMatchObject({ exitCode: 0 });
    const listed = await user.postern(["port", "fix"]);
    expect(listed.stderr).toBe("");
    const told = await until(async () => (await user.postern(["exec", "fix", "cat", "told"])).stdout);
    expect(told).toContain(`The service db (${BUSYBOX_IMAGE}) is at db:7000.`);
    expect(told).toContain(`Your port 3000 is ${listed.stdout.split(" ")[0]} for your user.`);
  });

  test("is listed with its port, changes and needs, and takes a forward", async () => {
    const user = new User();
    const port = await servedPort();
    const inside = (code) => user.postern(["exec", "fix", "--", "node", "-e", code]);
    const server = `require("net").createServer(() => process.exit()).listen(4000, "127.0.0.1", () => {
      for (const name of ["notes.txt", ".envrc"]) require("fs").writeFileSync(name, "echo");
      require("dns").lookup("refused.test", () => {});
    })`;
    await user.run(["-d", "--name", "fix", "-p", "0:3000", "--", "node", "-e", server]);
    const run = await shown(user, "fix", ({ held, changed, refused }) => held && changed && refused.length > 0);
    expect(run).toMatchObject({ state: "running", ports: [{ port: 3000 }], changed: 1, held: 1, tokens: 0 });
    // A run that is slow to answer is listed without these.
    const table = async () => (await user.postern(["ls"])).stdout;
    await expect.poll(table).toMatch(/^fix +running +\w+ +\d+:3000 +1 +refused refused.test, 1 held /m);
    await user.postern(["allow", "--name", "fix", "refused.test"]);
    expect((await shown(user, "fix", ({ held }) => held)).refused).toEqual([]);

    const allowed = await user.postern(["allow", "--name", "fix", `localhost:${port}`]);
    expect(allowed).toMatchObject({ exitCode: 125, stdout: "" });
    expect(allowed.stderr).toContain(`postern port fix --forward ${port}`);
    const forward = (...words) => user.postern(["port", "fix", "--forward", ...words]);
    const read = `require("net").connect(${port}, "localhost").pipe(process.stdout)`;
    expect((await forward(`${port}`)).stdout).toBe(`localhost:${port} <- ${port}\n`);
    expect((await inside(read)).stdout).toBe("from the host");
    expect((await forward(`4000:localhost:${port}`)).stderr).toContain("port 4000 inside is in use");
    await forward(`${port}`, "--remove");
    expect((await inside(read)).stdout).toBe("");
    await forward(`${port}`);
    expect((await inside(read)).stdout).toBe("from the host");

    await inside('require("fs").writeFileSync("last.txt", ""); require("net").connect(4000, "127.0.0.1")');
    expect((await user.postern(["wait", "fix"])).stdout).toBe("fix: exit 0\n");
    expect(await user.runs()).toMatchObject([{ state: "ended", changed: 2, held: 1 }]);
    await user.postern(["apply"], { cwd: user.work });
    expect(await user.runs()).toMatchObject([{ held: 0 }]);
  });
});
