import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import {
  certificate,
  companyProxy,
  getOverTls,
  helloFor,
  inRecords,
  proxy,
  rulesFor,
  site,
  tcpServer,
  textOf,
} from "./rig.js";

const connect = (authority) => `CONNECT ${authority} HTTP/1.1\r\n\r\n`;
const echoServer = () => tcpServer((socket) => socket.pipe(socket));

test("TLS runs end to end to an allowed name, in any letter case and with a trailing dot", async () => {
  const identity = certificate();
  const server = await site(undefined, identity);
  const egress = await proxy({ allow: rulesFor(server) });
  const { socket } = await egress.connect(`SITE.test.:${server.port}`);
  expect(await getOverTls(socket, { ca: identity.cert })).toMatch(/200 OK.*ok$/s);
  expect(egress.decisions).toMatchObject([
    { event: "allowed", kind: "connect", host: "site.test", address: "127.0.0.1" },
  ]);
});

test("a name that is not allowed is refused without being looked up", async () => {
  const server = await echoServer();
  const egress = await proxy();
  expect(await egress.raw(connect(`site.test:${server.port}`)).closed).toMatch(
    /^HTTP\/1.1 403.*--allow site.test:\d+/s,
  );
  expect(egress.lookups).toEqual([]);
  expect(egress.decisions).toMatchObject([
    { event: "refused", reason: "not_allowed", allow: `site.test:${server.port}` },
  ]);
});

test.each(["127.0.0.1", "::ffff:127.0.0.1"])(
  "a name that resolves to %s needs that address allowed too",
  async (address) => {
    const server = await echoServer();
    const [names, target] = [{ "site.test": [address] }, `site.test:${server.port}`];
    const strict = await proxy({ allow: [target], names });
    expect((await strict.connect(target)).status).toBe(403);
    expect((await strict.fetch(`http://${target}/`)).status).toBe(403);
    expect(strict.decisions).toMatchObject(Array(2).fill({ reason: "private_address", allow: server.at }));
    expect(server.sockets).toHaveLength(0);
    expect((await (await proxy({ allow: [target, server.at], names })).connect(target)).status).toBe(200);
  },
);

test.each(["[::ffff:127.0.0.1]", "[::ffff:7f00:1]", "2130706433"])("%s gets the verdict of 127.0.0.1", async (host) => {
  const server = await echoServer();
  const [closed, open] = [await proxy(), await proxy({ allow: [server.at] })];
  expect((await closed.connect(`${host}:${server.port}`)).status).toBe(403);
  expect(closed.decisions[0].allow).toBe(server.at);
  expect((await open.connect(`${host}:${server.port}`)).status).toBe(200);
});

test("a name is resolved once, even for several requests in its tunnel", async () => {
  const server = await site();
  const egress = await proxy({ allow: rulesFor(server) });
  const get = `GET / HTTP/1.1\r\nHost: site.test:${server.port}\r\n\r\n`;
  const client = egress.raw(connect(`site.test:${server.port}`) + get + get);
  await expect.poll(() => client.seen().match(/\r\n\r\nok/g)?.length).toBe(2);
  expect(egress.lookups).toEqual(["site.test"]);
  expect(server.sockets).toHaveLength(2);
});

test.each(["other.test", undefined])("a hello that names %s never reaches the server", async (name) => {
  let received;
  const server = await tcpServer((socket) => {
    received = textOf(socket);
  });
  const egress = await proxy({ allow: [...rulesFor(server), "other.test"] });
  const { socket } = await egress.connect(`site.test:${server.port}`);
  socket.write(inRecords(await helloFor(name), 9));
  await once(socket.resume(), "end");
  expect(await received).toBe("");
  expect(egress.decisions).toMatchObject([{ event: "refused", reason: "name_mismatch" }]);
});

test("a hello split over records and chunks arrives unchanged", async () => {
  const server = await echoServer();
  const egress = await proxy({ allow: rulesFor(server) });
  const hello = inRecords(await helloFor("site.test"), 20);
  const { socket } = await egress.connect(`site.test:${server.port}`);
  for (let at = 0; at < hello.length; at += 3) {
    socket.write(hello.subarray(at, at + 3));
    await setImmediate();
  }
  expect(Buffer.concat(await socket.end().toArray())).toEqual(hello);
});

test.each([
  "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n",
  "GET http://other.test/ HTTP/1.1\r\nHost: site.test\r\n\r\n",
  "CONNECT other.test:443 HTTP/1.1\r\n\r\n",
])("plain HTTP in a tunnel cannot turn to another host later: %j", async (second) => {
  const server = await site();
  const egress = await proxy({ allow: [...rulesFor(server), "other.test"] });
  const client = egress.raw(`${connect(`site.test:${server.port}`)}GET / HTTP/1.1\r\nHost: site.test\r\n\r\n`);
  await client.until("\r\n\r\nok");
  client.socket.write(second);
  await client.until("Postern-Reason");
  expect(server.requests).toHaveLength(1);
});

test("HTTP/2 in the clear does not get through a tunnel", async () => {
  const server = await echoServer();
  const egress = await proxy({ allow: [server.at] });
  expect(await egress.raw(`${connect(server.at)}PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n`).closed).toContain("400 Bad Request");
});

test("on a port that a rule names, a server may speak first and answer after the client's half-close", async () => {
  const server = await tcpServer((socket) => {
    let heard = "";
    socket.write("220 ready\r\n");
    socket.on("data", (chunk) => {
      heard += chunk;
    });
    socket.on("end", () => socket.end(`heard ${heard}`));
  });
  const egress = await proxy({ allow: [server.at] });
  for (const words of ["EHLO me\r\n", "unfinished", ""]) {
    const client = egress.raw(connect(server.at));
    await client.until("220 ready");
    client.socket.end(words);
    expect(await client.closed).toContain(`220 ready\r\nheard ${words}`);
  }
  expect(egress.decisions.map((made) => made.event)).toEqual(["allowed", "allowed", "allowed"]);
});

test("a client may go on sending after the server's half-close", async () => {
  let received;
  const server = await tcpServer((socket) => {
    received = textOf(socket.end("bye"));
  });
  const client = (await proxy({ allow: [server.at] })).raw(`${connect(server.at)}\0`);
  await client.closed;
  client.socket.end("late");
  expect(await received).toBe("\0late");
});

test("megabytes pass both ways unchanged", async () => {
  const server = await echoServer();
  const { socket } = await (await proxy({ allow: [server.at] })).connect(server.at);
  const sent = randomBytes(16 << 20).fill(0, 0, 1);
  expect(Buffer.concat(await socket.end(sent).toArray()).equals(sent)).toBe(true);
});

test("a half-closed tunnel that stays silent is closed", async () => {
  const server = await tcpServer((socket) => socket.resume());
  const client = (await proxy({ allow: [server.at], config: { limits: { halfCloseTimeoutMs: 50 } } })).raw(
    connect(server.at),
  );
  await client.until("200");
  client.socket.end("\0");
  expect(await client.closed).toMatch(/established\r\n\r\n$/);
});

test.each([
  ["SSH-2.0-client\r\n", "unknown_protocol"],
  ["\x16\x03\x01", "too_slow"],
])("on port 443, %j is refused as %s", async (first, reason) => {
  const company = await companyProxy((await echoServer()).port);
  const config = reason === "too_slow" ? { limits: { headerTimeoutMs: 500 } } : {};
  const egress = await proxy({ allow: ["far.test"], upstreamProxy: company.url, config });
  expect(await egress.raw(connect("far.test:443") + first).closed).toMatch(/established\r\n\r\n$/);
  expect(egress.decisions).toMatchObject([{ event: "refused", reason }]);
});

test("a server that is down, or a name with no address, is a failure and not a refusal", async () => {
  const server = await echoServer();
  const egress = await proxy({ allow: [...rulesFor(server), "lost.test"] });
  await once(server.server.close(), "close");
  expect((await egress.connect(`site.test:${server.port}`)).status).toBe(502);
  expect((await egress.connect("lost.test:443")).status).toBe(502);
  expect(egress.decisions).toMatchObject([
    { event: "failed", reason: "unreachable" },
    { event: "failed", reason: "unresolved" },
  ]);
});

test.each(["site.test", "site.test:0", "me@site.test:443", "[::1:443"])(
  "CONNECT %s is a bad request",
  async (target) => {
    expect(await (await proxy()).raw(connect(target)).closed).toMatch(/^HTTP\/1.1 400/);
  },
);
