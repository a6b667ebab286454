import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { uniqueSeconds } from "../rig/processes.js";
import { until } from "../rig/scratch.js";
import { gone, sleeping } from "../rig/sdk.js";
import { newSite } from "../rig/suites.js";

async function listening(site, path) {
  const child = site.cli(["socket", path]);
  let said = "";
  child.stderr.on("data", (chunk) => {
    said += chunk;
  });
  await until(() => said.includes("ready"), "the socket");
  return { child };
}

async function newServer(platform) {
  const site = await newSite(platform);
  await site.start([], { warm: 0 });
  const path = join(site.dir, "rexec.sock");
  const { child } = await listening(site, path);
  /** Sends a line, and gives the connection and all that comes back before the server closes it. */
  function send(message) {
    const socket = connect({ path });
    socket.write(`${typeof message === "string" ? message : JSON.stringify(message)}\n`);
    const response = text(socket).then(JSON.parse);
    response.catch(() => {});
    return { socket, response };
  }
  const request = (exec, more) => ({ whoami: "tester", dir: site.workspace, exec, ...more });
  return { site, path, child, send, request, ask: (message) => send(message).response };
}

test("a private socket answers a ping, and runs a request with plain output", async () => {
  const { path, ask, request } = await newServer();
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(await ask({ action: "ping" })).toEqual({ result: "pong" });
  const script = String.raw`test -t 1 && printf '\033[1m%s\033[0m\r' "$WORD"; cat >&2; exit 3`;
  const more = { envs: { WORD: "bold" }, stdin: "fed €\n" };
  expect(await ask(request(["sh", "-c", script], more))).toEqual({ exit: 3, output: "bold\nfed €\n" });
  expect(await ask(request(["cat"], { stdin: null }))).toEqual({ exit: 0, output: "" });
});

test("a dir in the host's work tree is its place under /work, and a sibling is not", async ({ skip }) => {
  skip(Boolean(noDocker()), noDocker());
  const { site, ask, request } = await newServer("docker");
  mkdirSync(join(site.workspace, "..src"));
  mkdirSync(`${site.workspace}-sibling`);
  const pwd = (dir) => ask(request(["pwd"], { dir }));
  expect(await pwd(site.workspace)).toEqual({ exit: 0, output: "/work\n" });
  expect(await pwd(join(site.workspace, "..src"))).toEqual({ exit: 0, output: "/work/..src\n" });
  expect(await pwd(`${site.workspace}-sibling`)).toMatchObject({ exit: 126, error: "spawn_failed" });
});

test("a request's timeout is in seconds, and 0 is none", async () => {
  const { ask, request } = await newServer();
  const seconds = uniqueSeconds();
  const late = await ask(request(["sh", "-c", `echo begun; sleep ${seconds}`], { timeout: 1 }));
  expect(late).toEqual({ exit: 124, output: "begun\n", error: "timeout" });
  await gone(seconds);
  for (const timeout of [0, 60])
    expect(await ask(request(["sleep", "0.1"], { timeout }))).toEqual({ exit: 0, output: "" });
  expect(await ask(request(["true"], { timeout: "1s" }))).toMatchObject({
    exit: 127,
    error: expect.stringMatching(/timeout/),
  });
});

test("a missing program and malformed requests are exit 127, and the server carries on", async () => {
  const { ask, request } = await newServer();
  expect(await ask(request(["no-such-program"]))).toEqual({ exit: 127, output: "", error: "not_found" });
  const faults = [
    ["{", "not JSON"],
    ["null", "must be an object"],
    [request([]), "exec must not be empty"],
    [request([""]), "exec[0]"],
    [request("ls"), "exec must be an array"],
    [{ action: "abort" }, "is required"],
  ];
  for (const [message, fault] of faults) {
    expect(await ask(message)).toMatchObject({ exit: 127, error: expect.stringContaining(fault) });
  }
  expect(await ask(request(["true"]))).toEqual({ exit: 0, output: "" });
});

test("an abort stops the command, and gives its real code and its output", async () => {
  const { send, request } = await newServer();
  const seconds = uniqueSeconds();
  const { socket, response } = send(request(["sh", "-c", `trap 'exit 9' TERM; echo up; sleep ${seconds} & wait`]));
  await sleeping(seconds);
  socket.write('{"action":"abort"}\n');
  expect(await response).toEqual({ exit: 9, output: "up\n", error: "aborted" });
});

test("an abort before the command has started is exit 125 with no output", async () => {
  const { ask, request } = await newServer();
  const both = `${JSON.stringify(request(["sleep", uniqueSeconds()]))}\n{"action":"abort"}`;
  expect(await ask(both)).toEqual({ exit: 125, output: "", error: "aborted" });
});

test("a server with a bad --home does not start", async () => {
  const { site } = await newServer();
  const run = await site.cli(["socket", "--home", "../x", join(site.dir, "other.sock")]);
  expect(run).toMatchObject({ exitCode: 125, stderr: expect.stringContaining('home "../x" is not allowed') });
});

test("a client that vanishes stops its command, and one that only stops writing gets its answer", async () => {
  const { site, send, request } = await newServer();
  const patient = send(request(["sh", "-c", "until test -e go; do sleep 0.05; done; echo done"]));
  patient.socket.end();
  const seconds = uniqueSeconds();
  const { socket } = send(request(["sleep", seconds]));
  await sleeping(seconds);
  socket.destroy();
  await gone(seconds);
  writeFileSync(join(site.workspace, "go"), "");
  expect(await patient.response).toEqual({ exit: 0, output: "done\n" });
});

test("a live socket and a file are refused, and a stale socket is taken over", async () => {
  const { site, path, child, ask } = await newServer();
  expect(await site.cli(["socket", path])).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("in use") });
  const file = join(site.dir, "file");
  writeFileSync(file, "kept");
  expect((await site.cli(["socket", file])).exitCode).toBe(125);
  expect(readFileSync(file, "utf8")).toBe("kept");
  child.kill("SIGKILL");
  await child;
  expect(existsSync(path)).toBe(true);
  await listening(site, path);
  expect(await ask({ action: "ping" })).toEqual({ result: "pong" });
});

test("a stopped server answers its runs and removes its socket, whatever an idle client does", async () => {
  const { path, child, send, request } = await newServer();
  connect({ path }).on("error", () => {});
  const seconds = uniqueSeconds();
  const { response } = send(request(["sleep", seconds]));
  await sleeping(seconds);
  child.kill("SIGTERM");
  expect(await response).toEqual({ exit: 143, output: "", error: "aborted" });
  expect((await child).exitCode).toBe(143);
  expect(existsSync(path)).toBe(false);
});

test("20 MB of output come whole, and output that is too long for a response fails", async () => {
  const { ask, request } = await newServer();
  const print = (bytes) => ask(request(["sh", "-c", String.raw`head -c ${bytes} /dev/zero | tr '\0' x`]));
  const whole = await print(20_000_000);
  expect([whole.exit, whole.error, whole.output.length]).toEqual([0, undefined, 20_000_000]);
  const cut = await print(68_000_000);
  expect([cut.exit, cut.error]).toEqual([125, "output_limit"]);
  expect(cut.output.slice(-200)).toMatch(/x\npostern: the output is too long/);
});
