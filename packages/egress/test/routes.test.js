import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { certificate, file, KEY, proxy, SWITCHING, site, textOf, WEBSOCKET } from "./rig.js";

async function routed(serve, { base = "", env = { ANTHROPIC_API_KEY: KEY }, everyCall = true } = {}) {
  const server = await site(serve);
  const route = ["anthropic", "openai", "gemini"].map((name) => `${name}=${server.url}${base}`);
  return { server, egress: await proxy({ route, env, allow: everyCall ? [`${server.at}/*`] : [] }) };
}

test.each([
  ["anthropic", "ANTHROPIC_API_KEY", { "x-api-key": KEY }],
  ["openai", "OPENAI_API_KEY", { authorization: `Bearer ${KEY}` }],
  ["gemini", "GEMINI_API_KEY", { "x-goog-api-key": KEY }],
])("%s swaps the sandbox's credentials for %s", async (name, variable, added) => {
  const { server, egress } = await routed(undefined, { env: { [variable]: KEY } });
  const dropped = "Authorization X-Api-Key X_Api_Key X-Goog-Api-Key Cookie Range Host X-Forwarded-Host Accept-Encoding";
  const headers = { ...Object.fromEntries(dropped.split(" ").map((header) => [header, "mine"])), "X-Kept": "1" };
  const reply = await egress.fetch(`/${name}/v1/x?key=mine&alt=sse&%6Bey=mine`, { method: "POST", headers, body: "!" });
  expect(reply.body).toBe("ok!");
  expect(server.requests[0].url).toBe("/v1/x?alt=sse");
  expect(server.requests[0].headers).toEqual({
    ...added,
    host: server.at,
    "x-kept": "1",
    "accept-encoding": "identity",
    "content-length": "1",
    connection: "keep-alive",
  });
  expect(egress.decisions).toMatchObject([{ event: "allowed", kind: "route", route: name, path: `/${name}/v1/x` }]);
});

test("a route is reached in origin form, in absolute form and through CONNECT, over one upstream connection", async () => {
  const { server, egress } = await routed();
  expect((await egress.fetch("/anthropic/a")).body).toBe("ok");
  expect((await egress.fetch("http://127.0.0.1:4100/anthropic/b")).body).toBe("ok");
  expect((await egress.fetch("http://localhost:4100/anthropic")).body).toBe("ok");
  const client = egress.raw("CONNECT 127.0.0.1:4100 HTTP/1.1\r\n\r\n");
  await client.until("200");
  client.socket.write("GET /anthropic/d HTTP/1.1\r\nHost: 127.0.0.1:4100\r\n\r\n");
  await client.until("\r\nok");
  expect(server.requests.map((request) => request.url)).toEqual(["/a", "/b", "/", "/d"]);
  expect(server.sockets).toHaveLength(1);
});

test("a route does not put its upstream on the allowlist", async () => {
  const { server, egress } = await routed(undefined, { everyCall: false });
  expect((await egress.fetch(`${server.url}/anthropic/a`)).status).toBe(403);
});

test("a route with no key names the variable, and an unknown route names the known ones", async () => {
  const { server, egress } = await routed();
  const reply = await egress.fetch("/openai/v1/responses");
  expect(reply.status).toBe(403);
  expect(JSON.parse(reply.body).error.message).toContain("OPENAI_API_KEY");
  expect(await egress.fetch("/constructor/x")).toMatchObject({ status: 404, body: expect.stringContaining("gemini") });
  expect(server.requests).toEqual([]);
});

test("no path leads out of a route", async () => {
  const { server, egress } = await routed(undefined, { base: "/base/" });
  for (const path of ["..", "a/../../x", "%2e%2E/x", ".%2e%2fx", "%252e%252e/x", "..;/x", "..\\x", "a%5c..%5cx"]) {
    expect((await egress.fetch(`/anthropic/${path}`)).status, path).toBe(400);
  }
  expect((await egress.fetch("/anthropic/", { method: "TRACE" })).status).toBe(400);
  expect((await egress.fetch("//anthropic/x")).status).toBe(404);
  expect((await egress.fetch("/anthropic@other.test/x")).status).toBe(404);
  for (const path of ["//other.test/x", "@other.test", "a..b/c%2Fd?x=../"]) await egress.fetch(`/anthropic/${path}`);
  expect(server.requests.map(({ url }) => url)).toEqual([
    "/base/other.test/x",
    "/base/@other.test",
    "/base/a..b/c%2Fd?x=../",
  ]);
});

test("an echoed key is removed from the status line, headers and body, and no redirect is followed", async () => {
  const { server, egress } = await routed((_, response) => {
    const body = `bad key ${KEY}.`;
    const headers = { Location: `/next?k=${encodeURIComponent(KEY)}`, "X-Echo": KEY, "Content-Length": body.length };
    response.writeHead(307, `No ${KEY}`, headers).end(body);
  });
  expect(await egress.fetch(`/anthropic/${KEY}`)).toMatchObject({
    status: 307,
    phrase: "No [redacted]",
    headers: { location: "/next?k=[redacted]", "x-echo": "[redacted]" },
    body: "bad key [redacted].",
  });
  expect(server.requests).toHaveLength(1);
  expect(JSON.stringify(egress.decisions)).not.toContain(KEY);
});

test("headers and each event arrive before the next is sent, and a key across chunks is removed", async () => {
  let stream;
  const { egress } = await routed((_, response) => {
    stream = response.writeHead(200, { "Content-Type": "text/event-stream" });
    stream.flushHeaders();
  });
  const chunks = (await egress.open("/anthropic/")).setEncoding("utf8")[Symbol.asyncIterator]();
  for (const [sent, received] of [
    ["data: 1\n\n", "data: 1\n\n"],
    [`data: ${KEY.slice(0, 10)}`, "data: "],
    [`${KEY.slice(10)}\n\n`, "[redacted]\n\n"],
  ]) {
    stream.write(sent);
    expect((await chunks.next()).value).toBe(received);
  }
  stream.end("sk-");
  expect(await chunks.next()).toMatchObject({ value: "sk-" });
});

test.each([
  ["gzip", gzipSync],
  ["deflate", deflateSync],
  ["br", brotliCompressSync],
])("a reply in %s is decoded and redacted", async (coding, compress) => {
  const { egress } = await routed((_, response) =>
    response.setHeader("Content-Encoding", coding).end(compress(`<${KEY}>`)),
  );
  const reply = await egress.fetch("/anthropic/");
  expect([reply.body, reply.headers["content-encoding"]]).toEqual(["<[redacted]>", undefined]);
  expect((await egress.fetch("/anthropic/", { method: "HEAD" })).status).toBe(200);
});

test.each([
  ["Content-Encoding", "zstd"],
  ["Content-Encoding", "gzip, gzip"],
  ["Transfer-Encoding", "gzip, chunked"],
  ["Content-Type", "text/plain; charset=UTF-16LE"],
])("a reply with %s: %s is refused", async (name, value) => {
  const { egress } = await routed((_, response) => response.setHeader(name, value).end("opaque"));
  expect((await egress.fetch("/anthropic/")).status).toBe(502);
});

test("a damaged compressed reply breaks off, and is logged", async () => {
  const { egress } = await routed((_, response) => response.setHeader("Content-Encoding", "gzip").end("not gzip"));
  await expect(egress.open("/anthropic/").then(textOf)).rejects.toThrow();
  await expect.poll(() => egress.decisions.at(-1).reason).toBe("bad_reply");
});

test("a client that leaves a stream ends it upstream", async () => {
  const { server, egress } = await routed((_, response) => response.write("data: 1\n\n"));
  (await egress.open("/anthropic/")).destroy();
  await expect.poll(() => server.sockets[0].destroyed).toBe(true);
  expect(egress.decisions).toHaveLength(1);
});

test("a WebSocket on a route gets the key, no compression, and redacted frames", async () => {
  const { server, egress } = await routed();
  server.server.on("upgrade", (request, socket) => {
    server.requests.push(request);
    socket.end(Buffer.from(`${SWITCHING}X-Echo: ${KEY}\r\n\r\n\x81${String.fromCharCode(KEY.length)}${KEY}`, "latin1"));
  });
  const client = egress.raw(
    `GET /anthropic/ HTTP/1.1\r\n${WEBSOCKET}Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n`,
  );
  expect(await client.closed).toContain("X-Echo: [redacted]\r\n\r\n\x81\x0a[redacted]");
  expect(server.requests[0].headers["x-api-key"]).toBe(KEY);
  expect(server.requests[0].headers["sec-websocket-extensions"]).toBeUndefined();
});

test("the config adds routes, and a key goes only to a server whose certificate is trusted", async () => {
  const identity = certificate();
  const server = await site(undefined, identity);
  const upstream = `https://site.test:${server.port}`;
  const routes = { own: { upstream, header: "X-Token", keyFile: file(`${KEY}\r\n`) }, open: { upstream } };
  expect((await (await proxy({ config: { routes } })).fetch("/own/")).status).toBe(502);
  const egress = await proxy({ config: { routes, ca: [identity.caFile] } });
  for (const name of ["own", "own", "open"]) await egress.fetch(`/${name}/`, { headers: { "x-token": "mine" } });
  expect(server.requests.map(({ headers }) => headers["x-token"])).toEqual([KEY, KEY, "mine"]);
});
