import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import {
  BUSYBOX_IMAGE,
  docker,
  importBusybox,
  noBusybox,
  noDocker,
  noPrivateEngine,
  privateEngine,
  unless,
} from "../rig/engines.js";
import * as portable from "../rig/platforms/portable.js";
import { processesWith, uniqueSeconds } from "../rig/processes.js";
import { CLI } from "../rig/programs.js";
import { isRoot, until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";

skipAll(noDocker());

const COLD = ["--warm", "0"];
const sleeper = (seconds = uniqueSeconds()) => ({ argv: ["sh", "-c", `echo up; exec sleep ${seconds}`] });

async function running(site, request) {
  const n = site.send(request);
  await site.printed(n, "up");
  return n;
}

async function expectRecovered(site) {
  expect(await site.ask({ argv: ["echo", "next"] })).toMatchObject({ exit: 0, out: "next\n" });
  await expect.poll(() => site.containers()).toEqual([]);
}

const STAGES = {
  "as the request lands": () => true,
  "once it is claimed": (site) => site.has("req-0.out"),
  "once its container exists": async (site) => (await site.containers()).length > 0,
  "while it prints": (site) => site.read("req-0.out")?.includes("up"),
  "as it ends"(site) {
    if (!site.read("req-0.out")?.includes("up")) return false;
    appendFileSync(site.path("req-0.in"), "\n");
    return true;
  },
};

describe.for(["SIGKILL", "SIGTERM"])("a watcher that gets %s", (signal) => {
  test.for(Object.entries(STAGES))("%s answers once, and runs nothing twice", async ([, reached]) => {
    const site = await newSite("docker");
    await site.start(COLD);
    site.send({ argv: ["sh", "-c", "echo ran >>tally; echo up; read _"], stdin: true });
    await until(() => reached(site));
    const before = site.read("req-0.out") ?? "";
    await site.watcher.stop(signal);
    const early = site.read("req-0.result");
    await site.start(COLD);
    appendFileSync(site.path("req-0.in"), "\n");
    const answer = await site.answer(0);
    expect(answer).toMatchObject(answer.error ? { exit: 125, error: "interrupted" } : { exit: 0, out: "up\n" });
    expect(answer.out.startsWith(before)).toBe(true);
    if (early) expect(site.read("req-0.result")).toBe(early);
    await expectRecovered(site);
    const tally = join(site.workspace, "tally");
    if (existsSync(tally) || answer.exit === 0) expect(readFileSync(tally, "utf8")).toBe("ran\n");
  });
});

test("a watcher that dies between its answer and the mailbox has that same answer published", async () => {
  const site = await newSite("docker");
  await site.start(COLD);
  const first = await site.ask({ argv: ["sh", "-c", "echo out; exit 3"] });
  await site.watcher.stop("SIGKILL");
  // Puts the files back as they were at that instant.
  await execa("sed", ["-i", '/^{"closed"/d', site.claimsFile()]);
  for (const part of ["exit", "result"]) rmSync(site.path(`req-0.${part}`));
  await site.start(COLD);
  expect(await site.answer(0)).toEqual(first);
});

test("a dead watcher leaves no command running, with no other watcher to end it", async () => {
  const site = await newSite("docker");
  await site.start();
  const seconds = uniqueSeconds();
  await running(site, sleeper(seconds));
  await site.watcher.stop("SIGKILL");
  await expect.poll(() => processesWith(seconds)).toEqual([]);
});

test("the next watcher removes a frozen leftover, and spares another installation's containers", async () => {
  const [ours, theirs] = [await newSite("docker"), await newSite("docker")];
  for (const site of [ours, theirs]) {
    await site.start(COLD);
    await running(site, { argv: ["sh", "-c", "echo up; cat"], stdin: true });
  }
  await docker(["pause", ...(await ours.containers())]);
  await ours.watcher.stop("SIGKILL");
  await ours.start(COLD);
  expect(await ours.containers()).toEqual([]);
  theirs.control(0, { action: "eof", bytes: 0 });
  expect((await theirs.answer(0)).exit).toBe(0);
});

test("a launcher that is killed loses its lease", async () => {
  const site = await newSite("docker");
  await site.start(COLD);
  const launch = site.launch(sleeper().argv);
  await site.printed(0, "up");
  launch.kill("SIGKILL");
  expect(await site.answer(0)).toMatchObject({ exit: 143, error: "lease_expired", out: "up\n" });
  await expectRecovered(site);
});

test("a detached run outlives any lease, and its answer outlives the watcher", async () => {
  const site = await newSite("docker");
  await site.start(COLD, { historyMs: 1 });
  const n = (await site.sh("echo early; sleep 12; echo late; exit 8", ["--detach"])).stdout.trim();
  await site.answer(n);
  await site.watcher.stop();
  expect(await site.cli(["attach", n])).toMatchObject({ stdout: "early\nlate\n", exitCode: 8 });
});

test("a container that is killed is reported lost", async () => {
  const site = await newSite("docker");
  await site.start(COLD);
  const n = await running(site, sleeper());
  await docker(["kill", ...(await site.containers())]);
  expect(await site.answer(n)).toMatchObject({ exit: 125, error: "sandbox_lost", out: "up\n" });
  await expectRecovered(site);
});

describe.for(["docker", "local"])("on the %s runner", (platform) => {
  test.for([
    ["kills", "KILL", {}, { exit: 125, error: "sandbox_lost" }],
    ["freezes", "STOP", { timeoutMs: 500 }, { exit: 124, error: "timeout" }],
  ])("a command that %s its guest does not outlive the run", async ([, signal, more, outcome]) => {
    const site = await newSite(platform);
    await site.start(COLD);
    const seconds = uniqueSeconds();
    const argv = ["sh", "-c", `echo up; read _; kill -${signal} $PPID; exec sleep ${seconds}`];
    const n = await running(site, { argv, stdin: true, ...more });
    appendFileSync(site.path(`req-${n}.in`), "\n");
    expect(await site.answer(n)).toMatchObject({ ...outcome, out: "up\n" });
    await expect.poll(() => processesWith(seconds)).toEqual([]);
    await expectRecovered(site);
  });
});

// With no direct link the stream is the engine's, to which a command can write.
describe("with the engine in another kernel", () => {
  skipAll(portable.skip());
  test.for([
    ["garbage", "echo garbage-on-the-stream"],
    ["endless garbage", "yes"],
    ["an endless frame", String.raw`printf '\3\0\0\0\3\177\377\377\377'; cat /dev/zero`],
    ["channels of its own", String.raw`while :; do printf '\1\0\0\0\2\0\0\0\2{}'; done`],
    ["frames for a closed channel", String.raw`while :; do printf '\3\0\0\0\1\0\1\0\0'; head -c 65536 /dev/zero; done`],
  ])("%s on a guest's stream ends only that run", async ([, script]) => {
    const site = await newSite("portable");
    await site.start(COLD);
    const bystander = await running(site, { argv: ["sh", "-c", "echo up; cat"], stdin: true });
    const answer = await site.ask({ argv: ["sh", "-c", `sleep 0.2; { ${script}; } >/proc/$PPID/fd/1; sleep 600`] });
    expect(answer).toMatchObject({ exit: 125, error: "sandbox_lost", message: expect.stringContaining("garbled") });
    site.control(bystander, { action: "eof", bytes: 0 });
    expect((await site.answer(bystander)).exit).toBe(0);
    await expectRecovered(site);
  });
});

test("a full mailbox disk ends the run with that reason, and keeps its output", async ({ skip }) => {
  const reason = unless(isRoot, "mounting a small disk needs root");
  skip(Boolean(reason), reason);
  const site = await newSite("docker");
  await execa("mount", ["-t", "tmpfs", "-o", "size=4m", "tmpfs", site.mailbox]);
  testCleanup().add(() => execa("umount", ["--lazy", site.mailbox]));
  await site.start(COLD);
  const answer = await site.ask({ argv: ["yes"] });
  expect(answer).toMatchObject({ exit: 125, error: "output_limit", message: expect.stringContaining("disk is full") });
  expect(answer.outBytes).toBeGreaterThan(3_000_000);
  expect(answer.out.length).toBe(answer.outBytes);
  const { beat } = site.host();
  await until(() => site.host().beat > beat + 1);
  rmSync(site.path("req-0.out"));
  await expectRecovered(site);
});

test("when the engine restarts, runs are answered, a terminal is restored, and the next request is served", async ({
  skip,
}) => {
  const reason = noPrivateEngine("dockerd") ?? noBusybox();
  skip(Boolean(reason), reason);
  const engine = await privateEngine(testCleanup(), "docker");
  await importBusybox(engine.env);
  const site = await newSite("docker");
  Object.assign(site.env, engine.env);
  await site.start(["--image", BUSYBOX_IMAGE]);
  const n = await running(site, sleeper());
  const fullScreen = String.raw`printf '\033[?1049h\033[?25l\033[?1000;1006h\033[?2004hdrawn'; sleep 600`;
  const session = 'before=$(stty -g); "$@"; echo "exit $?"; [ "$before" = "$(stty -g)" ] && echo cooked; read _';
  const launch = [process.execPath, CLI, "launch", "--mailbox", site.mailbox, "-t", "sh", "-c", fullScreen];
  const terminal = openTerminal(testCleanup(), ["sh", "-c", session, "-", ...launch]);
  await terminal.shows("drawn");

  await engine.stop();
  expect(await site.answer(n)).toMatchObject({ exit: 125, error: "engine_unavailable", out: "up\n" });
  await terminal.shows(/went away.*\nexit 125\ncooked/s);
  expect(terminal.emulator.buffer.active.type).toBe("normal");
  expect(terminal.emulator.modes).toMatchObject({ mouseTrackingMode: "none", bracketedPasteMode: false });
  expect(terminal.raw.lastIndexOf("\x1b[?25h")).toBeGreaterThan(terminal.raw.lastIndexOf("\x1b[?25l"));
  expect(await site.ask({ argv: ["true"] })).toMatchObject({ exit: 125, error: "engine_unavailable" });
  await until(() => site.host().fault);
  expect(await site.cli(["ping"])).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(engine.socket) });

  await engine.start();
  await until(() => !site.host().fault);
  expect((await site.cli(["ping"])).exitCode).toBe(0);
  expect((await site.ask({ argv: ["true"] })).exit).toBe(0);
  await site.watcher.stop();
  expect(await site.containers()).toEqual([]);
}, 180_000);
