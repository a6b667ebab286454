import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import tls from "node:tls";
import { listenOn } from "@postern/system";
import { expect, onTestFinished } from "vitest";
import { resolvePlan } from "../../settings/src/plan.ts";
import { isDecision } from "../src/log/events.ts";
import { EgressProxy } from "../src/proxy.ts";
import { prepareProxy } from "../src/settings/settings.ts";
import { socketServer } from "../src/socket.ts";

export const KEY = "sk-dummy-0123456789/abcdef+ghij";

export function folder() {
  const path = mkdtempSync(join(tmpdir(), "egress-"));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

export function file(content, name = "file") {
  const path = join(folder(), name);
  writeFileSync(path, content);
  return path;
}

/** A self-signed certificate for site.test, localhost and 127.0.0.1. */
export function certificate() {
  const [keyFile, caFile] = [file(""), file("")];
  const words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=site.test -addext";
  const names = "subjectAltName=DNS:site.test,DNS:localhost,IP:127.0.0.1";
  execFileSync("openssl", [...words.split(" "), names, "-keyout", keyFile, "-out", caFile], { stdio: "pipe" });
  return { key: readFileSync(keyFile), cert: readFileSync(caFile), caFile };
}

/** Puts a server on loopback for the length of the test. */
export async function listening(server) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const { port } = server.address();
  return { server, sockets, port, at: `127.0.0.1:${port}` };
}

export const tcpServer = (serve) => listening(net.createServer({ allowHalfOpen: true }, serve));

export const textOf = async (stream) => Buffer.concat(await stream.toArray()).toString();

const echoBody = (request, response) =>
  textOf(request).then(
    (body) => response.end(`ok${body}`),
    () => {},
  );

/** A web server that keeps its requests. By default it answers "ok" and the request's body. */
export async function site(serve = echoBody, identity = undefined) {
  const requests = [];
  const handle = (request, response) => {
    requests.push(request);
    serve(request, response);
  };
  const started = await listening(identity ? https.createServer(identity, handle) : http.createServer(handle));
  return { ...started, requests, url: `${identity ? "https" : "http"}://${started.at}` };
}

/** A company's proxy, which joins every tunnel to one local port and answers plain requests itself. */
export async function companyProxy(port, identity = undefined) {
  const company = await site((_, response) => response.end("from the company"), identity);
  company.server.on("connect", (request, socket) => {
    company.requests.push(request);
    const onward = net.connect({ port, host: "127.0.0.1", allowHalfOpen: true }).on("error", () => socket.destroy());
    socket.on("close", () => onward.destroy()).write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(onward).pipe(socket);
  });
  return company;
}

/** A raw client. `seen()` is all that it has received, and `closed` gives the same once the proxy has hung up. */
export function rawClient(path, first) {
  const socket = net.connect({ path, allowHalfOpen: true }).on("error", () => {});
  onTestFinished(() => socket.destroy());
  let received = "";
  socket.on("data", (chunk) => {
    received += chunk.toString("latin1");
  });
  const closed = new Promise((resolve) => {
    socket.once("end", () => resolve(received)).once("close", () => resolve(received));
  });
  if (first) socket.write(first);
  return { socket, closed, seen: () => received, until: (text) => expect.poll(() => received).toContain(text) };
}

export function clientOf(socketPath) {
  const open = async (path, { body, ...options } = {}) => {
    const request = http.request({ socketPath, path, agent: false, ...options });
    return (await once(request.end(body), "response"))[0];
  };
  return {
    socketPath,
    open,
    raw: (first) => rawClient(socketPath, first),
    async fetch(path, options) {
      const reply = await open(path, options);
      return {
        status: reply.statusCode,
        phrase: reply.statusMessage,
        headers: reply.headers,
        body: await textOf(reply),
      };
    },
    async connect(path) {
      const request = http.request({ socketPath, method: "CONNECT", path, agent: false });
      const [reply, socket, head] = await once(request.end(), "connect");
      onTestFinished(() => socket.destroy());
      socket.on("error", () => {}).unshift(head);
      return { status: reply.statusCode, socket };
    },
  };
}

/** The settings that `postern egress` would have with these flags and variables. */
export const loadSettings = async ({ only, ...flags }, env) =>
  prepareProxy(resolvePlan("egress", flags, { env }), env, only);

/** A proxy whose resolver knows only `names`, so that no test can leave the machine. */
export async function proxy({
  config,
  profiles,
  passHash,
  more,
  env = {},
  names = { "site.test": ["127.0.0.1"] },
  ...flags
} = {}) {
  const socket = join(folder(), "egress.sock");
  const decisions = [];
  const events = [];
  const lookups = [];
  const resolver = async (name) => {
    lookups.push(name);
    if (!names[name]) throw Object.assign(new Error("not found"), { code: "ENOTFOUND" });
    return names[name];
  };
  const settings = await loadSettings(
    { ...flags, config: (config || profiles) && file(JSON.stringify({ proxy: config, profiles })) },
    env,
  );
  const notices = [];
  const notice = (message) => notices.push(message);
  const running = new EgressProxy({ ...settings, ...more }, { resolver, passHash, notice });
  running.on("entry", (entry) => (isDecision(entry) ? decisions : events).push(entry));
  const server = socketServer((client) => running.accept(client));
  await listenOn(server, socket, "owner");
  onTestFinished(() => server.close() && running.close());
  return { ...clientOf(socket), decisions, events, lookups, notices, proxy: running };
}

/** The rules that let site.test reach a local server. */
export const rulesFor = ({ port, at }) => [`site.test:${port}`, at];

/** The ClientHello that Node's own TLS sends. */
export async function helloFor(servername) {
  let heard;
  const hello = new Promise((resolve) => {
    heard = resolve;
  });
  const { port } = await tcpServer((socket) => socket.once("data", heard));
  const client = tls.connect({ port, host: "127.0.0.1", servername }).on("error", () => {});
  return hello.finally(() => client.destroy());
}

/** The same handshake message, in records of `size` bytes. */
export function inRecords(hello, size) {
  const records = [];
  for (let at = 5; at < hello.length; at += size) {
    const part = hello.subarray(at, at + size);
    records.push(Buffer.from([22, 3, 1, part.length >> 8, part.length & 255]), part);
  }
  return Buffer.concat(records);
}

export async function getOverTls(socket, options) {
  const secure = tls.connect({ socket, servername: "site.test", ...options });
  await once(secure, "secureConnect");
  secure.write("GET / HTTP/1.1\r\nHost: site.test\r\nConnection: close\r\n\r\n");
  return textOf(secure);
}

export const WEBSOCKET = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
export const SWITCHING = `HTTP/1.1 101 Switching Protocols\r\n${WEBSOCKET}`;
