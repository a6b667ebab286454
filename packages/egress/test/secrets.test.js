import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { join } from "node:path";
import tls from "node:tls";
import { gzipSync } from "node:zlib";
import { placeholderFor } from "@postern/system";
import { expect, test } from "vitest";
import { RefusalCollector } from "../src/log/refusals.ts";
import { formatRule } from "../src/policy/rules.ts";
import { makeAuthority } from "../src/secrets/authority.ts";
import {
  certificate,
  file,
  folder,
  KEY,
  listening,
  loadSettings,
  proxy,
  SWITCHING,
  site,
  textOf,
  WEBSOCKET,
} from "./rig.js";

const STAND_IN = placeholderFor("TOKEN");
const basic = (login) => `Basic ${Buffer.from(login).toString("base64")}`;

/** An HTTPS server as site.test, behind a proxy. `settings` gets the server's HOST:PORT. */
async function opened(serve, settings = (at) => ({ secret: [`TOKEN@${at}`] })) {
  const identity = certificate();
  const server = await site(serve, identity);
  const at = `site.test:${server.port}`;
  const { allow = [], ...more } = settings(at);
  const egress = await proxy({ env: { TOKEN: KEY }, ca: [identity.caFile], allow: [server.at, ...allow], ...more });
  const offered = folder();
  await egress.proxy.offerIn(offered, true);
  const offer = () => JSON.parse(readFileSync(join(offered, "egress.offer"), "utf8"));
  async function dial(options) {
    const { socket } = await egress.connect(at);
    const secure = tls.connect({ socket, servername: "site.test", ca: offer().certificates, ...options });
    await once(secure, "secureConnect");
    return secure;
  }
  async function start(path, { socket, headers, ...options } = {}) {
    const connection = socket ?? (await dial());
    return http.request({ path, headers: { host: at, ...headers }, createConnection: () => connection, ...options });
  }
  async function fetch(path, { body, ...options } = {}) {
    const [reply] = await once((await start(path, options)).end(body), "response");
    return { status: reply.statusCode, headers: reply.headers, body: await textOf(reply) };
  }
  const summary = () => {
    const refusals = new RefusalCollector();
    for (const decision of egress.decisions) refusals.add(decision);
    return refusals.summary().join("\n");
  };
  return { server, egress, at, offer, dial, start, fetch, summary };
}

test("the value takes the placeholder's place in any header and in Basic, and nowhere else", async () => {
  const { server, fetch, offer, egress } = await opened();
  const headers = { authorization: basic(`me:${STAND_IN}`), "x-key": `a ${STAND_IN} b`, "x-forwarded-host": "b.test" };
  expect((await fetch(`/${STAND_IN}`, { method: "POST", headers, body: STAND_IN })).body).toBe(`ok${STAND_IN}`);
  expect(server.requests[0]).toMatchObject({
    url: `/${STAND_IN}`,
    headers: { authorization: basic(`me:${KEY}`), "x-key": `a ${KEY} b` },
  });
  expect(server.requests[0].headers["x-forwarded-host"]).toBeUndefined();
  expect(offer().variables).toEqual({ TOKEN: STAND_IN });
  expect(JSON.stringify([offer(), egress.decisions])).not.toMatch(/dummy|PRIVATE/);
});

test("replies lose it, compressed or in base64, also for a call that did not carry it", async () => {
  const echo = `<${KEY}> ${basic(`me:${KEY}`)}`;
  const { server, fetch } = await opened((_, response) =>
    response.writeHead(200, { "Content-Encoding": "gzip", "X-Echo": KEY }).end(gzipSync(echo)),
  );
  const carried = await fetch("/", {
    headers: { authorization: basic(`me:${STAND_IN}`), "accept-encoding": "zstd, gzip", range: "bytes=0-3" },
  });
  expect(carried).toMatchObject({ body: "<[redacted]> Basic [redacted]", headers: { "x-echo": "[redacted]" } });
  expect([server.requests[0].headers["accept-encoding"], server.requests[0].headers.range]).toEqual([
    "gzip",
    undefined,
  ]);
  expect((await fetch("/")).body).toMatch(/^<\[redacted\]> Basic \w{4}\[redacted\].{0,4}$/);
  expect((await fetch("/", { method: "TRACE" })).status).toBe(400);
});

test("an upload and its reply pass piece by piece, and a value across pieces is removed", async () => {
  const { start } = await opened((request, response) => request.pipe(response));
  const request = await start("/", { method: "POST" });
  request.write(`one ${KEY.slice(0, 9)}`);
  const chunks = (await once(request, "response"))[0].setEncoding("utf8")[Symbol.asyncIterator]();
  expect((await chunks.next()).value).toBe("one ");
  request.write(`${KEY.slice(9)} two`);
  expect((await chunks.next()).value).toBe("[redacted] two");
  request.end();
  expect((await chunks.next()).done).toBe(true);
});

test("a WebSocket gets it, loses it from its frames, and ends with its rule", async () => {
  const { server, dial, at, egress } = await opened(undefined, (at) => ({
    secret: [`TOKEN@${at}`],
    allow: [`GET ${at}/ws`, `GET ${at}/other`],
  }));
  server.server.on("upgrade", ({ headers }, socket) => {
    socket.write(Buffer.from(`${SWITCHING}\r\n\x81${String.fromCharCode(KEY.length)}${headers["x-key"]}`, "latin1"));
  });
  const socket = await dial();
  let seen = "";
  socket.on("data", (chunk) => {
    seen += chunk.toString("latin1");
  });
  socket.write(`GET /ws HTTP/1.1\r\nHost: ${at}\r\n${WEBSOCKET}X-Key: ${STAND_IN}\r\n\r\n`);
  await expect.poll(() => seen).toContain("\x81\x0a[redacted]");
  await Promise.all([once(socket, "end"), egress.proxy.change({ rules: [`GET ${at}/ws`], remove: true })]);
});

test("calls share one connection to the server", async () => {
  const { server, fetch } = await opened();
  for (const path of ["/a", "/b", "/c"])
    expect((await fetch(path, { headers: { connection: "keep-alive" } })).body).toBe("ok");
  expect(server.sockets).toHaveLength(1);
});

test("a placeholder stays one for another host, or unencrypted, and the flag is named", async () => {
  const { server, fetch, summary, at } = await opened(undefined, (at) => ({
    secret: ["TOKEN@other.test"],
    allow: [`GET ${at}`],
  }));
  await fetch("/", { headers: { authorization: basic(`me:${STAND_IN}`) } });
  expect(server.requests[0].headers.authorization).toBe(basic(`me:${STAND_IN}`));
  expect(summary()).toContain(`start with --secret TOKEN@${at}`);

  const plain = await site();
  for (const binding of [plain.at, plain.url]) {
    const egress = await proxy({ env: { TOKEN: KEY }, secret: [`TOKEN@${binding}`] });
    await egress.fetch(`${plain.url}/`, { headers: { "x-key": STAND_IN } });
  }
  expect(plain.requests.map(({ headers }) => headers["x-key"])).toEqual([STAND_IN, KEY]);
});

test("a host with neither a secret nor a narrow rule shows its own certificate", async () => {
  const { dial } = await opened(undefined, (at) => ({ secret: ["TOKEN@other.test"], allow: [at] }));
  expect((await dial()).getPeerCertificate().issuer.CN).toBe("site.test");
});

test("the server's certificate is checked, and Host cannot name another server", async () => {
  const untrusted = await opened(undefined, (at) => ({ secret: [`TOKEN@${at}`], ca: [] }));
  expect(await untrusted.fetch("/")).toMatchObject({ status: 502, body: expect.stringContaining("--ca FILE") });
  const { server, fetch, dial } = await opened();
  expect((await fetch("/", { headers: { host: "other.test" } })).headers["postern-reason"]).toBe("name_mismatch");
  expect((await fetch("https://other.test/")).headers["postern-reason"]).toBe("name_mismatch");
  await expect(dial({ servername: "other.test" })).rejects.toThrow();
  expect([...untrusted.server.requests, ...server.requests]).toEqual([]);
});

test("an authority is worth nothing for other names and addresses", async () => {
  const { certificate: ca, issue } = await makeAuthority([
    { host: "site.test" },
    { host: "192.0.2.1" },
    { host: "2001:db8::1" },
  ]);
  expect(new X509Certificate(ca).ca).toBe(true);
  const outcomes = [];
  for (const name of ["site.test", "192.0.2.1", "2001:db8::1", "other.test", "192.0.2.2", "2001:db8::2"]) {
    const identity = await issue(name);
    const { port } = await listening(tls.createServer({ SNICallback: (_, give) => give(null, identity) }));
    const client = tls.connect({
      port,
      host: "127.0.0.1",
      servername: "any",
      ca,
      checkServerIdentity: () => undefined,
    });
    outcomes.push(
      await once(client, "secureConnect").then(
        () => "trusted",
        ({ message }) => message,
      ),
    );
    client.destroy();
  }
  expect(outcomes).toEqual([...Array(3).fill("trusted"), ...Array(3).fill("permitted subtree violation")]);
});

test("a client that offers HTTP/2 gets HTTP/1.1, and one that needs it or distrusts the proxy is explained", async () => {
  const { dial, summary, egress } = await opened();
  expect((await dial({ ALPNProtocols: ["h2", "http/1.1"] })).alpnProtocol).toBe("http/1.1");
  await expect(dial({ ALPNProtocols: ["other"] })).rejects.toThrow("no application protocol");
  await expect.poll(summary).toContain("for HTTP/2 or gRPC, allow the whole host");
  await expect(dial({ ca: undefined })).rejects.toThrow("certificate");
  await expect.poll(() => egress.decisions.at(-1).reason).toBe("untrusted_proxy");
});

test("a client that speaks only HTTP/2 or gRPC reads the reason itself, and the server hears nothing", async () => {
  const { dial, at, server, egress } = await opened();
  async function call(headers) {
    const socket = await dial({ ALPNProtocols: ["h2"] });
    const stream = http2.connect(`https://${at}`, { createConnection: () => socket }).request(headers);
    const [reply] = await once(stream.end(), "response");
    return { ...reply, body: await textOf(stream) };
  }
  const reason = expect.stringContaining("for HTTP/2 or gRPC, allow the whole host");
  expect(await call({})).toMatchObject({ ":status": 403, body: reason });
  const grpc = await call({ ":method": "POST", "content-type": "application/grpc" });
  expect(grpc).toMatchObject({ ":status": 200, "grpc-status": "12", "grpc-message": reason });
  expect(egress.decisions.map(({ reason }) => reason)).toEqual(["unknown_protocol", "unknown_protocol"]);
  expect(server.requests).toEqual([]);
});

test("each of a secret's hosts may have methods", async () => {
  const { secrets } = await loadSettings({ secret: ["TOKEN@a.test,GET,POST b.test/v1/*,PUT c.test"] }, { TOKEN: KEY });
  expect(secrets.map(formatRule)).toEqual(["a.test", "GET,POST b.test/v1/*", "PUT c.test"]);
});

test("narrow rules limit a secret's host, the server gets the path that was judged, and a refusal names the call", async () => {
  const { server, fetch, summary, at, egress } = await opened(undefined, (at) => ({
    secret: [`TOKEN@${at}`],
    allow: [`GET ${at}/v1/*`],
  }));
  expect(await fetch("/v1/a", { method: "DELETE" })).toMatchObject({
    status: 403,
    body: expect.stringContaining(`postern allow 'DELETE ${at}/v1/a'`),
  });
  expect((await fetch("/keys/..//v1/a?x=..")).status).toBe(200);
  expect(server.requests.map(({ url }) => url)).toEqual(["/v1/a?x=.."]);
  expect(summary()).toContain(`--allow 'DELETE ${at}/v1/a'`);
  expect(egress.proxy.report.destinations.map(({ allow }) => allow)).toEqual([`DELETE ${at}/v1/a`, undefined]);
});

test("a narrow rule that is added live gets an authority, which is offered before the answer", async () => {
  const { fetch, at, egress, offer } = await opened(undefined, () => ({}));
  expect(offer().certificates).toHaveLength(1);
  expect((await egress.proxy.change({ rules: [`GET ${at}/a`] })).opened).toEqual(["site.test"]);
  expect((await egress.proxy.change({ rules: [`GET ${at}/b`] })).opened).toBeUndefined();
  expect(offer().certificates).toHaveLength(2);
  expect([(await fetch("/b")).status, (await fetch("/c")).status]).toEqual([200, 403]);
});

test("a command is asked again after a 401, and the call is repeated with its body", async () => {
  const source = file("first-value-0123");
  let wanted = "first-value-0123";
  const serve = async (request, response) => {
    const body = await textOf(request);
    response.writeHead(request.headers["x-key"] === wanted ? 200 : 401).end(`${body} first-value-0123`);
  };
  const { server, fetch, egress } = await opened(serve, (at) => ({
    config: { secrets: { TOKEN: { hosts: [at], command: `cat ${source}` } } },
  }));
  const call = () => fetch("/", { method: "POST", headers: { "x-key": STAND_IN }, body: "sent" });
  expect((await call()).status).toBe(200);
  wanted = "second-value-0123";
  expect((await call()).status).toBe(401);
  writeFileSync(source, wanted);
  expect(await call()).toMatchObject({ status: 200, body: "sent [redacted]" });
  expect(server.requests).toHaveLength(4);
  wanted = "third";
  writeFileSync(source, "");
  expect((await call()).status).toBe(401);
  expect(egress.notices).toEqual([expect.stringContaining("printed nothing")]);
});

test("a WebSocket is repeated after a 401 too, and loses none of the bytes that its client sent early", async () => {
  const source = file("first-value-0123");
  const { server, dial, at } = await opened(undefined, (at) => ({
    config: { secrets: { TOKEN: { hosts: [at], command: `cat ${source}` } } },
  }));
  let heard = "";
  server.server.on("upgrade", ({ headers }, socket) => {
    if (headers["x-key"] !== "second-value-0123") return socket.end("HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n");
    socket.write(`${SWITCHING}\r\n`);
    socket.on("data", (chunk) => {
      heard += chunk;
    });
  });
  writeFileSync(source, "second-value-0123");
  (await dial()).write(`GET /ws HTTP/1.1\r\nHost: ${at}\r\n${WEBSOCKET}X-Key: ${STAND_IN}\r\n\r\nearly`);
  await expect.poll(() => heard).toBe("early");
});

test("the value comes from a file, the variable, or a dotenv file, but never from one of several", async () => {
  const workspace = folder();
  const valueWith = async (env, source = {}) => {
    const config = file(JSON.stringify({ proxy: { secrets: { TOKEN: source } } }));
    return (await loadSettings({ secret: ["TOKEN@a.test"], workspace, config }, env)).secrets[0].credential.value;
  };
  await expect(valueWith({})).rejects.toThrow("the secret TOKEN has no value: set TOKEN");
  writeFileSync(join(workspace, ".env"), 'TOKEN="of dotenv" # live\n');
  expect(await valueWith({})).toBe("of dotenv");
  expect(await valueWith({ TOKEN: "of variable" })).toBe("of variable");
  expect(await valueWith({ TOKEN: "of variable" }, { file: file("of file\n") })).toBe("of file");
  writeFileSync(join(workspace, ".env.test"), "TOKEN=of-test\n");
  await expect(valueWith({})).rejects.toThrow("has different values");
  expect(await valueWith({}, { dotenv: ".env.test" })).toBe("of-test");
  await expect(valueWith({ TOKEN: "a\r\nb" })).rejects.toThrow("one line");
});

test.each(["TOKEN", "TOKEN@", `TOKEN=${KEY}@a.test`, KEY])("--secret %s is refused, and not repeated", async (flag) => {
  await expect(loadSettings({ secret: [flag] }, { TOKEN: KEY })).rejects.toThrow(/^--secret takes(?!.*dummy)/);
});
