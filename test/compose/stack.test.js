import { chownSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { processesWith, uniqueSeconds } from "../rig/processes.js";
import { Cleanup, isRoot, scratch } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { KEY } from "../run/project.js";
import { SITE_SERVER, serveOnEngine } from "../run/servers.js";
import { newStack, noCompose } from "./stack.js";

describe("the Compose stack", () => {
  const reason = noCompose();
  const cleanup = new Cleanup();
  let stack;
  skipAll(reason);
  beforeAll(async () => {
    if (!reason) stack = await newStack(cleanup);
  });
  afterAll(() => cleanup.run());

  const isRunning = (seconds) => processesWith(`sleep\0${seconds}`).length > 0;

  test("shows the sandbox's user, its lack of network and a counter that grows, and then exits", async () => {
    const first = await stack.compose(["up", "--no-color"]);
    expect(first.all).toMatch(/user: uid=1000.*network: .*lo.*, with 0 routes.*runs in this home: 1\n/s);
    expect((await stack.compose(["up", "--no-color"])).all).toContain("runs in this home: 2\n");
    expect(await stack.sandboxes()).toEqual([]);
  });

  test("keeps the engine's socket and the network apart", async () => {
    await stack.compose(["up", "--no-start"]);
    const [watcher, egress] = await Promise.all([stack.inspect("watcher"), stack.inspect("egress")]);
    expect(watcher.HostConfig.NetworkMode).toBe("none");
    expect(egress.Mounts.map(({ Destination }) => Destination).sort()).toEqual(["/run/egress", "/run/memory"]);
    expect(egress.Config.User).toBe("1000:1000");
  });

  test("gives the session's code through --abort-on-container-exit, with no output lost", async () => {
    const ran = await stack.session({ POSTERN_COMMAND: "echo first; echo last >&2; exit 42" });
    expect(ran.exitCode, ran.all).toBe(42);
    expect(ran.all.match(/\| (first|last)$/gm)).toHaveLength(2);
  });

  test("has all of a long output in its log when it exits", async () => {
    await stack.session({ POSTERN_COMMAND: "seq 20000 | sed s/^/line-/" });
    const log = await docker(["logs", (await stack.inspect("egress")).Id]);
    expect(log.match(/^line-\d+$/gm)).toHaveLength(20_000);
  });

  test.for([
    [{ POSTERN_ALLOW: "bad:port" }, 'the rule "bad:port" is not valid'],
    [{ POSTERN_AGENT: "claude", POSTERN_IMAGE: NODE_IMAGE }, "the agent claude has no key: set ANTHROPIC_API_KEY"],
  ])("ends with 125 when the proxy cannot start with %j", async ([variables, cause]) => {
    const ran = await stack.compose(["up", "--no-color"], variables);
    expect(ran.all).toContain(cause);
    expect((await stack.inspect("watcher")).State.ExitCode).toBe(125);
  });

  test("takes a folder as its work tree, and writes there as the owner", async () => {
    const folder = scratch(testCleanup());
    if (isRoot) chownSync(folder, 4321, 4321);
    const ran = await stack.session({ POSTERN_WORKSPACE: folder, POSTERN_COMMAND: "echo made >file; touch ~/mine" });
    expect(ran.exitCode, ran.all).toBe(0);
    expect(readFileSync(join(folder, "file"), "utf8")).toBe("made\n");
    expect(statSync(join(folder, "file")).uid).toBe(statSync(folder).uid);
  });

  test("keeps what is held after the session, for the watcher's own diff and apply", async () => {
    const variables = { POSTERN_WORKSPACE: scratch(testCleanup()) };
    const ran = await stack.session({
      ...variables,
      POSTERN_COMMAND: "echo held >.envrc; printf '\\033]52;c;aGk=\\007x\\n'",
    });
    expect([ran.exitCode, ran.all]).toEqual([0, expect.not.stringContaining("\x1b]52")]);
    const own = (...args) => stack.compose(["run", "--rm", "-T", "watcher", ...args], variables);
    expect((await own("diff")).stdout).toMatch(/^\+held$/m);
    expect((await own("apply")).exitCode).toBe(0);
    expect(readFileSync(join(variables.POSTERN_WORKSPACE, ".envrc"), "utf8")).toBe("held\n");
  });

  test("runs an agent whose key stays in the egress service, and sums up refusals", async () => {
    const folder = scratch(testCleanup());
    const image = `${stack.name}-agent`;
    const agent = 'echo "asked: $*"; env; curl -fsS $ANTHROPIC_BASE_URL/v1/models/echo; curl -s http://refused.test/';
    writeFileSync(join(folder, "claude"), `#!/bin/sh\n${agent}\n`, { mode: 0o755 });
    writeFileSync(join(folder, "Dockerfile"), `FROM ${NODE_IMAGE}\nCOPY claude /usr/bin/\n`);
    await docker(["build", "--tag", image, folder]);
    cleanup.add(() => docker(["rmi", image]));
    await stack.compose(["up", "--no-start"]);
    const site = await serveOnEngine(testCleanup(), SITE_SERVER, folder, { network: `${stack.name}_default` });

    const ran = await stack.session({
      POSTERN_AGENT: "claude",
      POSTERN_IMAGE: image,
      POSTERN_PROMPT: "say $ANTHROPIC_API_KEY",
      POSTERN_ROUTE: `anthropic=${site.url}`,
      ANTHROPIC_API_KEY: KEY,
    });
    expect(ran.exitCode, ran.all).toBe(0);
    expect(ran.all).toContain("-p say $ANTHROPIC_API_KEY");
    expect(ran.all).toContain("refused refused.test: allow it with --allow refused.test");
    expect(ran.all).not.toContain('"event":');
    expect(site.requests[0].headers["x-api-key"]).toBe(KEY);
    const watcher = await stack.inspect("watcher");
    expect(ran.all + JSON.stringify(watcher)).not.toContain(KEY);
    const search = ["grep", "-rlF", "-e", KEY, "/run/memory", "/var/lib/postern", "/work"];
    const found = await docker(
      ["run", "--rm", "--volumes-from", watcher.Id, NODE_IMAGE, ...search],
      {},
      { reject: false },
    );
    expect(found).toBe("");
  });

  test("gives an interactive shell in one line, and ends the session with it", async () => {
    await stack.compose(["down"]);
    const terminal = openTerminal(testCleanup(), [...stack.argv, "run", "--rm", "egress", "bash"], { env: stack.env });
    await terminal.shows(/\$ ?$/m);
    terminal.type('echo "on $(hostname), $(stty size)"\r');
    await terminal.shows("on sandbox, 28 100");
    terminal.type("echo sleep$((1+1)); sleep 600\r");
    await terminal.shows("sleep2");
    terminal.type("\x03");
    await terminal.shows(/\^C\n(.*\n)?.*\$ ?$/m);
    terminal.type("exit 6\r");
    expect(await terminal.ended).toBe(6);
    await expect
      .poll(async () => (await stack.inspect("watcher")).State)
      .toMatchObject({ Running: false, ExitCode: 6 });
  });

  test("is healthy during a run, and leaves no sandbox after down", async () => {
    const seconds = uniqueSeconds();
    await stack.compose(["up", "--detach"], { POSTERN_COMMAND: `sleep ${seconds}` });
    await expect.poll(() => isRunning(seconds)).toBe(true);
    await expect
      .poll(async () => (await stack.inspect("watcher")).State.Health.Status, { interval: 500 })
      .toBe("healthy");
    expect(await stack.sandboxes()).toHaveLength(1);
    await stack.compose(["down"]);
    expect(await stack.sandboxes()).toEqual([]);
    expect(isRunning(seconds)).toBe(false);
  });

  test("starts afresh after both services were killed", async () => {
    const seconds = uniqueSeconds();
    await stack.compose(["up", "--detach"], { POSTERN_COMMAND: `sleep ${seconds}` });
    await expect.poll(() => isRunning(seconds)).toBe(true);
    await stack.compose(["kill"]);
    const ran = await stack.session({ POSTERN_COMMAND: "exit 9" });
    expect(ran.exitCode, ran.all).toBe(9);
    expect(isRunning(seconds)).toBe(false);
  });
});
