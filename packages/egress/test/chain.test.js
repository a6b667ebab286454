import { expect, test } from "vitest";
import { certificate, companyProxy, getOverTls, KEY, proxy, rulesFor, site, tcpServer } from "./rig.js";

test.each([443, 8443])("CONNECT through a company's proxy keeps the port %i and gives the password", async (port) => {
  const identity = certificate();
  const company = await companyProxy((await site(undefined, identity)).port);
  const env = { HTTPS_PROXY: `http://me:p%40ss@${company.at}` };
  const egress = await proxy({ allow: [`site.test:${port}`], names: {}, env });
  const { socket } = await egress.connect(`site.test:${port}`);
  expect(await getOverTls(socket, { ca: identity.cert })).toContain("200 OK");
  const headers = { host: `site.test:${port}`, "proxy-authorization": `Basic ${btoa("me:p@ss")}` };
  expect(company.requests).toMatchObject([{ method: "CONNECT", url: `site.test:${port}`, headers }]);
  expect(egress.decisions).toMatchObject([{ event: "allowed", via: company.at }]);
  expect(JSON.stringify(egress.decisions)).not.toContain("ss@");
});

test("plain HTTP goes to the company's proxy by its URL, also out of a tunnel to port 80", async () => {
  const company = await companyProxy((await site()).port);
  const egress = await proxy({ allow: ["far.test", "far.test:8080"], upstreamProxy: company.url });
  expect((await egress.fetch("http://far.test:8080/a?b")).body).toBe("from the company");
  await egress
    .raw("CONNECT far.test:80 HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\nHost: far.test\r\n\r\n")
    .until("from the company");
  expect(company.requests.map(({ url }) => url)).toEqual(["http://far.test:8080/a?b", "http://far.test/c"]);
});

test("a route goes through a TLS proxy, which sees neither the key nor the path", async () => {
  const identity = certificate();
  const server = await site(undefined, identity);
  const company = await companyProxy(server.port, identity);
  const env = { ANTHROPIC_API_KEY: KEY, https_proxy: company.url };
  const egress = await proxy({ route: ["anthropic=https://site.test"], ca: [identity.caFile], names: {}, env });
  expect((await egress.fetch("/anthropic/v1/models")).body).toBe("ok");
  expect(server.requests[0].headers["x-api-key"]).toBe(KEY);
  expect(company.requests.map(({ url, headers }) => [url, headers["x-api-key"]])).toEqual([
    ["site.test:443", undefined],
  ]);
});

test("the allowlist and the address check hold before a company's proxy, and NO_PROXY goes round it", async () => {
  const server = await site();
  const company = await companyProxy(server.port);
  const names = { "site.test": ["127.0.0.1"], "inner.test": ["127.0.0.1"] };
  const allow = [...rulesFor(server), "inner.test"];
  const egress = await proxy({ allow, names, upstreamProxy: company.url, env: { no_proxy: "site.test" } });
  expect((await egress.connect("other.test:443")).status).toBe(403);
  expect((await egress.connect("inner.test:443")).status).toBe(403);
  expect((await egress.fetch(`http://site.test:${server.port}/`)).body).toBe("ok");
  expect(company.sockets).toEqual([]);
});

test("a company's proxy that wants a password is named", async () => {
  const company = await tcpServer((socket) => socket.once("data", () => socket.end("HTTP/1.1 407 Who\r\n\r\n")));
  const egress = await proxy({ allow: ["far.test"], upstreamProxy: company.at });
  expect((await egress.connect("far.test:443")).status).toBe(502);
  expect((await egress.fetch("http://far.test/")).body).toMatch(/answered 407.*USER:PASSWORD/);
  expect(egress.decisions[0]).toMatchObject({ event: "failed", reason: "upstream_proxy" });
});

test("a company's proxy that never answers is given up on", async () => {
  const company = await tcpServer(() => {});
  const egress = await proxy({
    allow: ["far.test"],
    upstreamProxy: company.at,
    config: { limits: { connectTimeoutMs: 100 } },
  });
  expect((await egress.connect("far.test:443")).status).toBe(502);
  expect(egress.decisions[0].message).toMatch(/upstream proxy.*no answer in 100 ms/);
});

test("a proxy that ends while a look-up gets no answer says what its process waits for", async () => {
  const names = { "silent.test": new Promise(() => {}) };
  const egress = await proxy({
    allow: ["silent.test", "gone.test"],
    names,
    config: { limits: { connectTimeoutMs: 50 } },
  });
  for (const host of ["gone.test", "silent.test"]) expect((await egress.fetch(`http://${host}/`)).status).toBe(502);
  await egress.proxy.close();
  expect(egress.notices).toEqual(["waiting for this machine's DNS to give up on silent.test"]);
});
