import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { folder, proxy, tcpServer } from "./rig.js";

test("npm ends with an error when its registry is refused and it has more requests than sockets", async () => {
  const egress = await proxy({ allow: ["other.test"] });
  const door = await tcpServer((client) => {
    const inner = connect(egress.socketPath);
    for (const socket of [client, inner]) socket.on("error", () => {});
    client.pipe(inner).pipe(client);
  });
  const cwd = folder();
  const dependencies = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`part-${n}`, "1.0.0"]));
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ dependencies }));
  const locked = Object.keys(dependencies).map((name) => [`node_modules/${name}`, { version: "1.0.0" }]);
  const packages = { "": { dependencies }, ...Object.fromEntries(locked) };
  writeFileSync(join(cwd, "package-lock.json"), JSON.stringify({ lockfileVersion: 3, packages }));
  const flags = ["--registry=https://site.test", `--https-proxy=http://127.0.0.1:${door.port}`, "--fetch-retries=0"];
  const env = { PATH: process.env.PATH, HOME: folder() };
  const npm = await execa("npm", ["ci", "--no-audit", ...flags], {
    cwd,
    env,
    extendEnv: false,
    reject: false,
    timeout: 60_000,
  });
  expect(npm).toMatchObject({ timedOut: false, exitCode: 1 });
  expect(npm.stderr).toMatch(/E403|ALERT_ACCESS_DENIED/);
  expect(egress.lookups).toEqual([]);
});

test("other clients get their 403 however often they ask", async () => {
  const egress = await proxy({ allow: ["other.test"] });
  for (let n = 0; n < 150; n++) expect((await egress.connect("site.test:443")).status).toBe(403);
});
