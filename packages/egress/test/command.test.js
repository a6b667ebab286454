import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, existsSync, readFileSync, statSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import pty from "@lydell/node-pty";
import { expect, onTestFinished, test } from "vitest";
import { CLI } from "../../../test/rig/programs.js";
import { certificate, clientOf, file, folder, KEY, site, tcpServer } from "./rig.js";

/** The arguments of `postern egress` for flags that are given by their camel-case names. */
function argumentsFor(flags, command) {
  const words = Object.entries(flags).flatMap(([name, value]) => {
    const flag = `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`;
    return [value].flat().flatMap((one) => (one === true ? [flag] : [flag, one]));
  });
  return ["--", CLI, "egress", ...words, "--", ...command];
}

function start({ socket = join(folder(), "egress.sock"), ...flags } = {}, command = [], env = {}) {
  const argv = argumentsFor({ socket, ...flags }, command);
  const child = spawn(process.execPath, argv, { env: { PATH: process.env.PATH, ...env }, detached: true });
  onTestFinished(() => child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].on("data", (chunk) => {
      output[name] += chunk;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  const prints = (text) => expect.poll(() => output.stdout).toContain(text);
  return { ...clientOf(socket), child, ended, prints };
}

async function serving(flags, env) {
  const egress = start(flags, [], env);
  await egress.prints("listening");
  return egress;
}

const linesOf = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test.each(["SIGTERM", "SIGINT"])("it logs JSON lines until %s, then sums up and removes its socket", async (signal) => {
  const [open, shut] = [await site((_, response) => response.write("endless")), await site()];
  const egress = await serving(
    {},
    { POSTERN_ALLOW: open.at, POSTERN_ROUTE: `openai=${open.url}`, OPENAI_API_KEY: KEY },
  );
  for (const path of [open.url, "/openai/v1/models", shut.url, shut.url])
    (await egress.open(path)).on("error", () => {});
  egress.child.kill(signal);
  const { code, stdout, stderr } = await egress.ended;
  expect(code).toBe(0);
  expect(linesOf(stdout)).toMatchObject([
    { event: "listening", version: 1, allow: [open.at], routes: ["openai"] },
    ...["allowed", "allowed", "refused", "refused"].map((event) => ({ event })),
  ]);
  expect(stdout).not.toContain(KEY);
  expect(stderr).toBe(`postern: refused 127.0.0.1 (2 times): allow it with --allow ${shut.at}\n`);
  expect(existsSync(egress.socketPath)).toBe(false);
});

test.for([
  ["755", 0o600],
  ["775", 0o600],
  ["1777", 0o600],
  ["770", 0o660],
  ["777", 0o666],
])("in a folder of mode %s, the socket is open only to those with whom that shares it", async ([given, mode]) => {
  const [place, control] = [folder(), join(folder(), "control.sock")];
  for (const path of [place, join(control, "..")]) chmodSync(path, given);
  const egress = await serving({ socket: join(place, "egress.sock"), control });
  expect([egress.socketPath, control].map((path) => statSync(path).mode & 0o777)).toEqual([mode, 0o600]);
});

test("a socket that root makes is for its folder's owner, and for no other user", async ({ skip }) => {
  skip(process.getuid() !== 0, "only root can act as other users");
  const place = folder();
  chmodSync(place, 0o755);
  chownSync(place, 4321, 4321);
  const { socketPath } = await serving({ socket: join(place, "egress.sock") });
  const script = `process.setgid(+process.argv[2]); process.setuid(+process.argv[2]);
    net.connect(process.argv[1], () => process.exit(console.log("connected"))).on("error", (e) => console.log(e.code))`;
  const as = async (uid) => (await promisify(execFile)(process.execPath, ["-e", script, socketPath, uid])).stdout;
  expect([await as("4321"), await as("4322")]).toEqual(["connected\n", "EACCES\n"]);
});

test("it can end with its stdin", async () => {
  const egress = await serving({ untilStdinCloses: true });
  egress.child.stdin.end();
  expect((await egress.ended).code).toBe(0);
});

test("a live socket is refused and a stale one is taken over", async () => {
  const first = await serving();
  const socket = first.socketPath;
  expect(await start({ socket }).ended).toMatchObject({ code: 125, stderr: expect.stringContaining("is in use") });
  expect((await first.fetch("/")).status).toBe(404);
  first.child.kill("SIGKILL");
  await first.ended;
  expect((await (await serving({ socket })).fetch("/")).status).toBe(404);
});

test.each([
  [() => ({ allow: ["a b"] }), 'the rule "a b" is not valid'],
  [() => ({ socket: join(folder(), "x".repeat(108)) }), "choose a shorter one"],
  [() => ({ socket: file("precious") }), "is taken by something else"],
  [() => ({ log: folder() }), "cannot be opened"],
  [() => ({ untilStdinCloses: true }), "cannot go with a command"],
])("bad input stops it before the command starts (%#)", async (flags, message) => {
  const { ended } = start(flags(), ["echo", "started"]);
  expect(await ended).toEqual({ code: 125, stdout: "", stderr: expect.stringContaining(message) });
});

test("a command starts once the socket is there, and has stdin and stdout to itself", async () => {
  const socket = join(folder(), "new", "egress.sock");
  const egress = start({ socket }, ["sh", "-c", 'test -S "$0" && cat; exit 7', socket]);
  egress.child.stdin.end("hello");
  expect(await egress.ended).toEqual({ code: 7, stdout: "hello", stderr: expect.stringContaining('"listening"') });
});

test("--log appends to a file and keeps stderr clear", async () => {
  const log = file('{"event":"earlier"}\n');
  expect(await start({ log }, ["true"]).ended).toEqual({ code: 0, stdout: "", stderr: "" });
  expect(linesOf(readFileSync(log, "utf8"))).toMatchObject([{ event: "earlier" }, { event: "listening" }]);
});

test("a command's failure gives a shell's code", async () => {
  const commands = [["no-such-command"], [file("text")], ["sh", "-c", "kill -KILL $$"]];
  const results = await Promise.all(commands.map((command) => start({}, command).ended));
  expect(results.map(({ code }) => code)).toEqual([127, 126, 137]);
});

test.each(["SIGTERM", "SIGINT", "SIGHUP"])("%s is passed to the command", async (signal) => {
  const script = `process.on("${signal}", () => process.exit(9)); process.stdin.resume(); console.log("ready")`;
  const egress = start({}, [process.execPath, "-e", script]);
  await egress.prints("ready");
  egress.child.kill(signal);
  expect((await egress.ended).code).toBe(9);
});

test("a command that ignores SIGTERM is killed in the end", async () => {
  const egress = start({}, [
    process.execPath,
    "-e",
    'process.on("SIGTERM", () => {}).stdin.resume(); console.log("ready")',
  ]);
  await egress.prints("ready");
  egress.child.kill();
  expect(await egress.ended).toMatchObject({
    code: 137,
    stderr: expect.stringContaining("after SIGTERM, and is killed"),
  });
});

test("at a terminal, decisions stay off the screen and Ctrl-C reaches the command once", async () => {
  const socket = join(folder(), "egress.sock");
  const script = `let n = 0;
    process.on("SIGINT", () => console.log("interrupt", ++n)).on("SIGTERM", () => process.exit(n));
    process.stdin.resume();
    console.log("ready")`;
  const argv = argumentsFor({ socket }, [process.execPath, "-e", script]);
  const terminal = pty.spawn(process.execPath, argv, { env: {} });
  let screen = "";
  terminal.onData((text) => {
    screen += text;
  });
  const ended = new Promise((resolve) => terminal.onExit(resolve));
  onTestFinished(() => terminal.destroy());
  await expect.poll(() => screen).toContain("ready");
  terminal.write("\x03");
  await expect.poll(() => screen).toContain("interrupt");
  expect((await clientOf(socket).fetch("/")).status).toBe(404);
  terminal.kill("SIGTERM");
  expect((await ended).exitCode).toBe(1);
  expect(screen).not.toContain('"event"');
});

test.each(["pause", "destroy"])("it serves on and still exits when its log's reader does %s", async (act) => {
  const egress = await serving();
  egress.child.stdout[act]();
  const request = `GET /${"x".repeat(200)} HTTP/1.1\r\n\r\n`;
  for (let round = 0; round < 40; round++) {
    const client = egress.raw(request.repeat(50));
    client.socket.end();
    expect((await client.closed).match(/404 Not Found/g)).toHaveLength(50);
  }
  egress.child.kill();
  expect(await once(egress.child, "exit")).toEqual([0, null]);
});

test("curl, git and npm work through it with only the usual variables", async () => {
  const identity = certificate();
  const commit = "1".repeat(40);
  const serve = ({ url }, response) => {
    if (url.startsWith("/repo/info/refs")) response.end(`${commit}\trefs/heads/main\n`);
    else if (url === "/repo/HEAD") response.end("ref: refs/heads/main\n");
    else
      response.end(
        JSON.stringify({
          name: "thing",
          "dist-tags": { latest: "1.2.3" },
          versions: { "1.2.3": { version: "1.2.3" } },
        }),
      );
  };
  const servers = [await site(serve), await site(serve, identity)];
  const egress = await serving({ allow: servers.flatMap(({ at, port }) => [at, `localhost:${port}`]) });
  const relay = await tcpServer((socket) => {
    const onward = net.connect({ path: egress.socketPath, allowHalfOpen: true }).on("error", () => socket.destroy());
    socket.pipe(onward).pipe(socket);
  });
  const home = folder();
  const trust = ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO"].map((name) => [name, identity.caFile]);
  const proxies = { http_proxy: `http://${relay.at}`, https_proxy: `http://${relay.at}` };
  const env = { PATH: process.env.PATH, HOME: home, ...proxies, ...Object.fromEntries(trust) };
  for (const url of servers.map((server) => server.url.replace("127.0.0.1", "localhost"))) {
    for (const [[name, ...args], expected] of [
      [["curl", "-fsS", "--http2", `${url}/thing`], "1.2.3"],
      [["git", "ls-remote", `${url}/repo`], commit],
      [
        [
          "npm",
          "view",
          "thing",
          "version",
          "--no-update-notifier",
          "--fetch-retries=0",
          `--cafile=${identity.caFile}`,
          `--registry=${url}`,
        ],
        "1.2.3",
      ],
    ]) {
      const before = relay.sockets.length;
      expect((await promisify(execFile)(name, args, { env, cwd: home })).stdout).toContain(expected);
      expect(relay.sockets.length).toBeGreaterThan(before);
    }
  }
});

test("--ca adds to the authorities that its Node trusts, also where those are the system's", async () => {
  const identities = [certificate(), certificate(), certificate()];
  const servers = await Promise.all(identities.map((identity) => site(undefined, identity)));
  const env = { NODE_OPTIONS: "--use-openssl-ca", SSL_CERT_FILE: identities[0].caFile };
  const egress = await serving({ allow: servers.map(({ at }) => at), ca: identities[1].caFile }, env);
  const replies = await Promise.all(servers.map(({ url }) => egress.fetch(url)));
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 502]);
});
