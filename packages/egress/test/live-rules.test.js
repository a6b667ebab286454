import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { RefusalCollector } from "../src/log/refusals.ts";
import { Traffic } from "../src/log/traffic.ts";
import { formatRule } from "../src/policy/rules.ts";
import { expandRules } from "../src/settings/rule-sets.ts";
import { folder, proxy, rulesFor, site, tcpServer } from "./rig.js";

const allow = (egress, ...rules) => egress.proxy.change({ rules });
const remove = (egress, ...rules) => egress.proxy.change({ rules, remove: true });
const asked = (egress) => egress.events.filter(({ event }) => event === "asking").map(({ rule }) => rule);

test("a rule that is added holds for the next request, and one that is removed does not", async () => {
  const [server, egress] = [await site(), await proxy()];
  expect((await egress.fetch(server.url)).body).toContain(`ask your user to run \`postern allow ${server.at}\``);
  await allow(egress, server.at);
  expect((await egress.fetch(server.url)).body).toBe("ok");
  await remove(egress, server.at, "never.test");
  expect((await egress.fetch(server.url)).status).toBe(403);
  expect(egress.events).toMatchObject([{ added: [server.at] }, { removed: [server.at], allow: [] }]);
});

test("a refused CONNECT says what to ask for in its status line", async () => {
  const reply = await (await proxy()).raw("CONNECT a.test:443 HTTP/1.1\r\n\r\n").closed;
  expect(reply.split("\r\n")[0]).toMatch(/^HTTP\/1.1 403 .*`postern allow a.test`/);
});

test("the refusal of a name that no public server can have also names --add-host", async () => {
  const egress = await proxy({ allow: ["gone.test"] });
  const refusals = new RefusalCollector();
  egress.proxy.on("entry", (entry) => refusals.add(entry));
  const body = async (host) => (await egress.fetch(`http://${host}/`)).body;
  for (const host of ["shop.test", "api.localhost", "db", "gone.test"]) {
    expect(await body(host)).toContain(`for a server in the sandbox, start with --add-host ${host}\n`);
  }
  for (const host of ["test.example.com", "192.0.2.1", "[2001:db8::1]"])
    expect(await body(host)).not.toContain("add-host");
  await egress.fetch("/.postern/names/looked-up.test");
  expect(refusals.summary().at(-1)).toBe(
    "refused looked-up.test: allow it with --allow looked-up.test; for a server in the sandbox, start with --add-host looked-up.test",
  );
  expect(egress.lookups).toEqual(["gone.test"]);
});

test("removing a rule closes its tunnels and downloads, and no others", async () => {
  const echo = () => tcpServer((socket) => socket.pipe(socket));
  const [gone, kept, web] = [await echo(), await echo(), await site((_, response) => response.write("part"))];
  const egress = await proxy({ allow: [...rulesFor(gone), kept.at, web.at] });
  const tunnels = [`site.test:${gone.port}`, kept.at].map((at) => egress.raw(`CONNECT ${at} HTTP/1.1\r\n\r\n\0one`));
  const download = egress.raw(`GET ${web.url} HTTP/1.1\r\n\r\n`);
  await Promise.all([...tunnels.map((tunnel) => tunnel.until("one")), download.until("part")]);
  // The name stays allowed, and loses the address that it needs.
  await remove(egress, gone.at, web.at);
  await tunnels[0].closed;
  expect(await download.closed).not.toMatch(/0\r\n\r\n$/);
  tunnels[1].socket.write("two");
  await tunnels[1].until("two");
});

test("an idle tunnel of plain HTTP does not outlive its rule", async () => {
  const server = await site();
  const egress = await proxy({ allow: [server.at] });
  const get = `GET / HTTP/1.1\r\nHost: ${server.at}\r\n\r\n`;
  const client = egress.raw(`CONNECT ${server.at} HTTP/1.1\r\n\r\n${get}`);
  await client.until("ok");
  await remove(egress, server.at);
  client.socket.write(get);
  await client.until("403");
  expect(server.requests).toHaveLength(1);
});

test("a look-up gives a name's ports or a refusal, and asks no resolver", async () => {
  const egress = await proxy({ allow: ["*.a.test", "db.a.test:5432"] });
  expect(JSON.parse((await egress.fetch("/.postern/names/DB.a.test.")).body)).toEqual({ ports: [80, 443, 5432] });
  expect((await egress.fetch("/.postern/names/b.test")).status).toBe(403);
  expect((await egress.fetch("/.postern/names/no/name")).status).toBe(400);
  expect(egress.decisions[0]).toMatchObject({ event: "refused", kind: "lookup", host: "b.test", allow: "b.test" });
  expect(egress.lookups).toEqual([]);
});

test("a profile's rules need the watcher's pass, and neither its hash nor a header will do", async () => {
  const server = await site();
  const hash = createHash("sha256").update("secret").digest("hex");
  const egress = await proxy({ profiles: { open: { allow: [server.at] } }, passHash: () => hash });
  const get = (header = "") => `GET ${server.url} HTTP/1.0\r\n${header}\r\n`;
  const pass = (text) => `CONNECT postern:0 HTTP/1.1\r\nPostern-Pass: ${text}\r\n\r\n`;
  const status = async (bytes) => {
    const client = egress.raw();
    client.socket.end(bytes);
    return (await client.closed).split(" ")[1];
  };
  expect(await status(pass("secret a1 open") + get())).toBe("200");
  expect(await status(pass("secret a1 shut") + get())).toBe("403");
  expect(await status(pass(`${hash} a1 open`) + get())).toBe("400");
  expect(await status(get("Postern-Pass: secret a1 open\r\n"))).toBe("403");
  await remove(egress, server.at);
  expect(await status(pass("secret a1 open") + get())).toBe("403");
  expect(server.requests).toHaveLength(1);
});

describe("while the user is there to be asked", () => {
  async function asking(options) {
    const egress = await proxy(options);
    const user = new AbortController();
    egress.proxy.askUntil(user.signal);
    return { ...egress, user };
  }

  test("requests wait on one question, unresolved, and a private address is a second question", async () => {
    const [server, egress] = [await site(), await asking()];
    const [name, address] = rulesFor(server);
    const replies = [1, 2].map(() => egress.fetch(`http://${name}/`));
    await expect.poll(() => asked(egress)).toEqual([name]);
    expect(egress.lookups).toEqual([]);
    await allow(egress, name);
    await expect.poll(() => asked(egress)).toEqual([name, address]);
    await allow(egress, address);
    expect(await Promise.all(replies)).toMatchObject([{ body: "ok" }, { body: "ok" }]);
  });

  test.for([
    ["a no", (egress) => egress.proxy.decline("a.test"), 60_000],
    ["the user's leaving", ({ user }) => user.abort(), 60_000],
    ["no answer", undefined, 50],
  ])("%s refuses, and is not asked about again", async ([, answer, askTimeoutMs]) => {
    const egress = await asking({ config: { limits: { askTimeoutMs } } });
    const reply = egress.fetch("http://a.test/");
    await expect.poll(() => asked(egress)).toEqual(["a.test"]);
    answer?.(egress);
    expect([(await reply).status, (await egress.fetch("http://a.test/")).status]).toEqual([403, 403]);
    expect(asked(egress)).toEqual(["a.test"]);
  });

  test("a question stays open for as long as one of two users is there", async () => {
    const egress = await asking();
    const second = new AbortController();
    egress.proxy.askUntil(second.signal);
    const reply = egress.fetch("http://a.test/");
    await expect.poll(() => egress.proxy.questions).toMatchObject([{ rule: "a.test" }]);
    egress.user.abort();
    expect(egress.proxy.questions).toHaveLength(1);
    second.abort();
    expect([(await reply).status, egress.proxy.questions]).toEqual([403, []]);
  });

  test("a flood of new hosts opens a bounded number of questions", async () => {
    const egress = await asking();
    const clients = Array.from({ length: 40 }, (_, n) => egress.raw(`CONNECT h${n}.test:443 HTTP/1.1\r\n\r\n`));
    await expect.poll(() => egress.decisions.length).toBe(8);
    expect(asked(egress)).toHaveLength(32);
    egress.user.abort();
    await Promise.all(clients.map(({ closed }) => closed));
  });

  test("only the first call to a host that the agent calls at its start goes unasked", async () => {
    const egress = await asking({ more: { callsAtStart: ["a.test"] } });
    expect((await egress.fetch("http://a.test/")).status).toBe(403);
    egress.raw("CONNECT a.test:443 HTTP/1.1\r\n\r\n");
    await expect.poll(() => asked(egress)).toEqual(["a.test"]);
  });

  test("an agent's telemetry is refused with no question and no advice", async () => {
    const egress = await asking();
    expect((await egress.fetch("/.postern/names/statsig.anthropic.com")).status).toBe(403);
    const refusals = new RefusalCollector();
    refusals.add(egress.decisions[0]);
    expect([egress.decisions[0].background, asked(egress), refusals.summary()]).toEqual([true, [], []]);
  });
});

test("a flood of refusals is only counted, and does not hide what got through", () => {
  const traffic = new Traffic();
  for (let n = 0; n < 600; n++) traffic.add({ event: "refused", host: `${n}.test` });
  for (const event of ["refused", "allowed"]) traffic.add({ event, host: "0.test" });
  traffic.add({ event: "allowed", host: "::1", port: 81 });
  const { destinations, unlisted } = traffic.report();
  expect(unlisted).toBe(100);
  expect(destinations[0]).toMatchObject({ refused: 2, allowed: 1, state: "allowed" });
  expect(destinations.at(-1)).toMatchObject({ destination: "[::1]:81", allowed: 1 });
});

describe("a set of rules", () => {
  const expanded = async (texts, sets = {}, env = {}) => (await expandRules(texts, sets, env)).map(formatRule);

  test("may name others, also in a circle", async () => {
    const rules = await expanded(["@a"], { a: ["a.test", "@b"], b: ["@a", "b.test:22", "@github"] });
    expect(rules.slice(0, 3)).toEqual(["a.test", "b.test:22", "github.com"]);
  });

  test.for(["@nmp", "@", "@constructor"])("is refused by name when it is unknown, as %s is", async (name) => {
    await expect(expanded([name])).rejects.toThrow(
      `there is no set "${name}": use one of @npm, @pypi, @cargo, @go, @maven, @github`,
    );
  });

  test("@npm is the user's own registries, private ones too, and never a project's", async () => {
    const [home, project, mirror] = [folder(), folder(), await site()];
    const registries = `registry=http://site.test:${mirror.port}/npm/\n@corp:registry=https://corp.test/\n`;
    writeFileSync(join(home, ".npmrc"), registries);
    writeFileSync(join(project, ".npmrc"), "registry=https://planted.test/\n");
    writeFileSync(join(project, "package.json"), "{}");
    const before = process.cwd();
    process.chdir(project);
    onTestFinished(() => process.chdir(before));
    const egress = await proxy({ allow: ["@npm"], env: { HOME: home, PATH: process.env.PATH } });
    expect((await egress.fetch(`http://site.test:${mirror.port}/`)).body).toBe("ok");
    await allow(egress);
    const read = [`GET site.test:${mirror.port}/npm/*`, `GET site.test:${mirror.port}/*`, "GET corp.test/*"];
    expect(egress.events[0].allow.filter((rule) => !rule.includes("/security/"))).toEqual(read);
  });

  test("@npm follows the user's file on a machine with no npm", async () => {
    const HOME = folder();
    writeFileSync(join(HOME, ".npmrc"), "registry=https://corp.test/");
    expect(await expanded(["@npm"], {}, { HOME, PATH: folder() })).toContain("GET corp.test/*");
  });
});
