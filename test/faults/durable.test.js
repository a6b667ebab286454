import { appendFileSync, linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execaSync } from "execa";
import { describe, expect, test } from "vitest";
import { allow, declareDurableContract, gate, served } from "../rig/durable.js";
import { noDocker } from "../rig/engines.js";
import { processesWith, uniqueSeconds } from "../rig/processes.js";
import { until } from "../rig/scratch.js";
import { gone, sleeping } from "../rig/sdk.js";
import { loadPlatform, newSite, skipAll } from "../rig/suites.js";
import { homeGate, homeOf } from "../work-tree/rig.js";

const podman = await loadPlatform("podman");

const durable = (site, script, more) => site.send({ argv: ["sh", "-c", script], durable: true, ...more });
const journal = (site) => readFileSync(join(site.state, "journal", `${site.host().session}.jsonl`), "utf8");

describe("durable runs on Podman", () => {
  skipAll(podman.skip());
  declareDurableContract("podman");
});

describe("durable runs on Docker", () => {
  skipAll(noDocker());
  declareDurableContract("docker");

  test("what happens in the gap comes out right: a flood, a timeout, an abort, signals and plain text", async () => {
    const site = await served("docker");
    const sandbox = site.send({ op: "open", durable: true });
    await site.printed(sandbox, "ready");
    const inside = (script, more) => durable(site, `echo up; ${script}`, { sandbox, ...more });
    const seconds = uniqueSeconds();
    const flood = inside(
      `${homeGate("go")}; head -c 1000000 /dev/zero; touch ~/some; head -c 30000000 /dev/zero; touch ~/all`,
    );
    const aborted = inside("sleep 600");
    const plain = inside(`printf '\\033[3'; ${homeGate("go")}; printf '1mred\\033[0m\\n'`, { plain: true });
    const signalled = inside(`trap 'echo USR1' USR1; trap 'exit 9' USR2; echo set; while :; do sleep 0.05; done`);
    await site.printed(signalled, "set");
    site.control(signalled, { action: "signal", signal: "SIGUSR1" });
    await site.printed(signalled, "USR1");
    const late = inside(`sleep ${seconds}`, { timeoutMs: 1500 });
    await sleeping(seconds);
    await site.watcher.stop("SIGKILL");

    const home = homeOf(site.root);
    home.write("go");
    site.control(aborted, { action: "abort" });
    site.control(signalled, { action: "signal", signal: "SIGUSR2" });
    await home.gets("some");
    await gone(seconds);
    expect(home.read("all")).toBeUndefined();
    await site.start();

    expect(await site.answer(flood)).toMatchObject({ exit: 0, outBytes: 31_000_003 });
    expect(await site.answer(late)).toMatchObject({ exit: 124, error: "timeout", out: "up\n" });
    expect(await site.answer(aborted)).toMatchObject({ exit: 143, error: "aborted" });
    expect(await site.answer(plain)).toMatchObject({ exit: 0, out: "up\nred\n" });
    expect(await site.answer(signalled)).toMatchObject({ exit: 9, out: "up\nset\nUSR1\n" });
    expect(journal(site).match(new RegExp(`"n":${plain},.*"output":"up\\\\nred`, "g"))).toHaveLength(1);
    site.control(sandbox, { action: "eof", bytes: 0 });
    expect(await site.answer(sandbox)).toMatchObject({ exit: 0, out: "ready\n" });
    expect(await site.containers()).toEqual([]);
  });

  test("a terminal run and a visitor both go on, and neither's keys are typed twice", async () => {
    const site = await served("docker");
    const terminal = { interactive: true, terminal: { cols: 80, rows: 24 } };
    const n = durable(site, "stty -echo; echo up; head -n 4 | tr -d '\\n'; stty size", terminal);
    await site.printed(n, "up");
    const visitor = site.send({ op: "attach", target: n, stdin: true, progress: true, durable: true });
    const type = (from, keys) => appendFileSync(site.path(`req-${from}.in`), keys);
    type(visitor, "aaa\n");
    await until(() => site.has(`req-${visitor}.progress`));
    await site.watcher.stop();
    type(n, "b\n");
    site.control(n, { action: "resize", cols: 100, rows: 30 });
    await site.start();
    await site.ask({ argv: ["true"] });
    type(visitor, "c\nd\n");
    expect(await site.answer(n)).toMatchObject({ exit: 0, out: "up\r\naaabcd30 100\r\n" });
    expect((await site.answer(visitor)).exit).toBe(0);
  });

  test("a run that cannot be taken over is answered interrupted with the cause, and is ended", async () => {
    const site = await served("docker");
    const seconds = uniqueSeconds();
    const [older, changed, linked] = [0, 1, 2].map(() => durable(site, `echo up; sleep ${seconds}`));
    for (const n of [older, changed, linked]) await site.printed(n, "up");
    await site.watcher.stop();
    const version = new RegExp(`("holds":${older},"record":\\{"version":)\\d+`);
    writeFileSync(site.claimsFile(), readFileSync(site.claimsFile(), "utf8").replace(version, "$1999"));
    site.send({ argv: ["touch", "other"], durable: true }, changed);
    const precious = join(site.dir, "precious");
    writeFileSync(precious, "u");
    rmSync(site.path(`req-${linked}.out`));
    linkSync(precious, site.path(`req-${linked}.out`));
    await site.start();

    const interrupted = (cause) => ({ exit: 125, error: "interrupted", message: expect.stringContaining(cause) });
    expect(await site.answer(older)).toMatchObject({ ...interrupted("link version 999"), out: "up\n" });
    expect(await site.answer(changed)).toMatchObject(interrupted(`req-${changed}.json was changed`));
    expect(await site.answer(linked)).toMatchObject(interrupted("is a hard link"));
    expect([readFileSync(precious, "utf8"), processesWith(seconds)]).toEqual(["u", []]);
  });

  test("a guest that gets no watcher ends itself", async () => {
    const site = await served("docker", { limits: { orphanMs: 300 } });
    const seconds = uniqueSeconds();
    const n = durable(site, `sleep ${seconds}`);
    await sleeping(seconds);
    await site.watcher.stop("SIGKILL");
    await until(async () => (await site.containers()).length === 0, "the container to go");
    await site.start();
    expect(await site.answer(n)).toMatchObject({ error: "interrupted", message: expect.stringContaining("orphanMs") });
  });

  test("a run whose sandbox was still starting is started by the next watcher, and done ends it", async () => {
    const site = await served("docker");
    const seconds = uniqueSeconds();
    const n = durable(site, `echo once; sleep ${seconds}`);
    await until(() => site.has(`req-${n}.out`));
    await site.watcher.stop("SIGKILL");
    await site.start();
    await site.printed(n, "once");
    await site.cli(["done"]);
    expect(await site.answer(n)).toMatchObject({ error: "session_ended", out: "once\n" });
    await site.watcher.ended;
    expect(processesWith(seconds)).toEqual([]);
  });

  test("a commit that is made in the gap comes home, and an abort from then still gives the output", async () => {
    const site = await newSite("docker");
    const git = (...args) => execaSync("git", args, { cwd: site.workspace }).stdout;
    git("init");
    git("config", "user.name", "A");
    git("config", "user.email", "a@example.com");
    git("commit", "--allow-empty", "-m", "first");
    await site.start([], { warm: 0 });
    const sandbox = site.send({ op: "open", durable: true });
    const script = `echo up; ${homeGate("go")}; git commit -q --allow-empty -m second; echo made; touch ~/made; sleep 600`;
    const n = durable(site, script, { sandbox, inherit: true });
    await site.printed(n, "up");
    await site.watcher.stop();
    expect(site.watcher.log).toContain("left running for the next watcher: 2");
    homeOf(site.root).write("go");
    await homeOf(site.root).gets("made");
    site.control(n, { action: "abort" });
    await site.start([], { warm: 0 });
    expect(await site.answer(n)).toMatchObject({ exit: 143, error: "aborted", out: "up\nmade\n" });
    expect(git("log", "--format=%s")).toBe("second\nfirst");
    await site.cli(["done"]);
  });

  test("launch and attach wait through a long gap, in which a signal makes launch give up", async () => {
    const site = await served("docker");
    const script = `echo up; ${gate("go")}; exit 4`;
    const detached = Number((await site.sh(script, ["--durable", "--detach"])).stdout);
    const attach = site.cli(["attach", `${detached}`], { stdin: "ignore" });
    await until(() => site.has(`req-${detached + 1}.out`), "the visit");
    const impatient = site.sh("echo up; sleep 600", ["--durable"]);
    await site.printed(detached + 2, "up");
    // It gives up about when the durable ones begin to wait.
    const ordinary = site.sh("echo up; sleep 600");
    await site.printed(detached + 3, "up");
    await site.watcher.stop("SIGKILL");
    expect((await ordinary).stderr).toContain("no watcher");
    const signals = setInterval(() => impatient.kill("SIGTERM"), 500);
    await impatient.finally(() => clearInterval(signals));
    expect(await impatient).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("gave up waiting") });
    allow(site, "go");
    await site.start();
    expect(await attach).toMatchObject({ exitCode: 4, stdout: "up\n", stderr: "" });
    expect((await site.answer(detached + 2)).exit).toBe(143);
  });

  test("durable is refused inside a sandbox that is not", async () => {
    const site = await served("docker");
    const sandbox = site.send({ op: "open" });
    expect(await site.answer(durable(site, "true", { sandbox }))).toMatchObject({
      error: "invalid_request",
      message: `sandbox ${sandbox} is not durable: open it with "durable" too`,
    });
  });
});

test("the local runner refuses durable", async () => {
  const { exitCode, stderr } = await (await served("local")).sh("true", ["--durable"]);
  expect([exitCode, stderr]).toEqual([125, expect.stringContaining("durable needs a container")]);
});
