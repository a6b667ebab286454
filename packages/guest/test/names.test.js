import { createServer } from "node:http";
import { connect } from "node:net";
import { decode, encode } from "dns-packet";
import { expect, test } from "vitest";
import { exchange, freePort, listening } from "../../../test/ports/sockets.js";
import { skipAll, testCleanup } from "../../../test/rig/suites.js";
import { answer, Names } from "../src/network/names.ts";

skipAll(process.platform !== "linux" && "only Linux has all of 127.0.0.0/8 on loopback");

/** Names, and a way to query them, before a proxy that allows what `rules` says and answers a tunnel with its target. */
async function namesUnder(rules) {
  const asked = [];
  const proxy = createServer(({ url }, reply) => {
    const name = url.split("/").at(-1);
    asked.push(name);
    reply.writeHead(rules[name] ? 200 : 403).end(JSON.stringify({ ports: rules[name] }));
  }).on("connect", ({ url }, socket) => {
    socket.end(rules[url.split(":")[0]] ? `HTTP/1.1 200 OK\r\n\r\n${url}` : "HTTP/1.1 403 No\r\n\r\n");
  });
  const port = await listening(testCleanup(), proxy);
  const names = new Names(() => connect({ port, host: "127.0.0.1", allowHalfOpen: true }));
  const query = async (name, type = "A") =>
    decode(await answer(encode({ id: 7, questions: [{ name, type }] }), (name) => names.addressOf(name)));
  return { asked, query };
}

test("each allowed name has its own address, whose ports follow the rules as they change", async () => {
  const [first, second] = [await freePort(), await freePort()];
  const rules = { "a.test": [first], "b.test": [first] };
  const { query } = await namesUnder(rules);
  const addressOf = async (name) => (await query(name)).answers[0].data;
  const [a, b] = [await addressOf("A.test"), await addressOf("b.test")];
  expect(String(await exchange(first, "", a))).toBe(`a.test:${first}`);
  expect(String(await exchange(first, "", b))).toBe(`b.test:${first}`);
  await expect(exchange(second, "", a)).rejects.toMatchObject({ code: "ECONNREFUSED" });

  rules["a.test"].push(second);
  expect(await addressOf("a.test")).toBe(a);
  expect(String(await exchange(second, "", a))).toBe(`a.test:${second}`);

  rules["a.test"] = undefined;
  expect((await query("a.test")).rcode).toBe("NXDOMAIN");
  await expect(exchange(first, "", a)).rejects.toMatchObject({ code: "ECONNRESET" });
});

test("the proxy is asked once for a look-up, and never about other records or what is no host's name", async () => {
  const { asked, query } = await namesUnder({});
  const replies = await Promise.all([query("c.test"), query("c.test", "AAAA"), query("a b/c"), query("d.test", "TXT")]);
  expect(replies.map(({ rcode }) => rcode)).toEqual(["NXDOMAIN", "NXDOMAIN", "NXDOMAIN", "NOERROR"]);
  expect(asked).toEqual(["c.test"]);
});
