import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../rig/scratch.js";
import { newSite } from "../rig/suites.js";

const TALLY = { argv: ["sh", "-c", "echo ran >>tally"] };
const tallied = (site) => readFileSync(join(site.workspace, "tally"), "utf8");
const otherState = (site, name = "other") => ["--state", join(site.dir, name)];

function forge(site, real, beat) {
  writeFileSync(site.path("forgery"), JSON.stringify({ ...real, instance: "someone-else", beat }));
  renameSync(site.path("forgery"), site.path("host.json"));
}

function forgeBeats(site) {
  const real = site.host();
  let beat = 0;
  const timer = setInterval(() => forge(site, real, ++beat), 50);
  onTestFinished(() => clearInterval(timer));
  return () => clearInterval(timer);
}

test("a second watcher refuses to start, with the same state folder or another", async () => {
  const site = await newSite();
  await site.start();
  for (const flags of [[], otherState(site), ["--fresh", ...otherState(site)]]) {
    const second = site.spawnWatcher(flags);
    expect(await second.ended).toBe(125);
    expect(second.log).toContain("another watcher is serving");
  }
  expect((await site.ask(TALLY)).exit).toBe(0);
});

test("of watchers that start together on one request, one serves it", async () => {
  const site = await newSite();
  const n = site.send(TALLY);
  const ended = [];
  for (const name of ["a", "b", "c"]) site.spawnWatcher(otherState(site, name)).ended.then((code) => ended.push(code));
  await until(() => ended.length === 2);
  expect(ended).toEqual([125, 125]);
  expect((await site.answer(n)).exit).toBe(0);
  expect(tallied(site)).toBe("ran\n");
});

test("a watcher that was suspended and replaced stops, and runs nothing twice", async () => {
  const site = await newSite();
  const first = await site.start(["--keep"]);
  process.kill(first.pid, "SIGSTOP");
  await site.start(otherState(site));
  const n = site.send(TALLY);
  process.kill(first.pid, "SIGCONT");
  expect(await first.ended).toBe(125);
  expect((await site.answer(n)).exit).toBe(0);
  expect((await site.launch(["true"])).exitCode).toBe(0);
  expect(tallied(site)).toBe("ran\n");
});

test("a watcher that finds another instance beating stops", async () => {
  const site = await newSite();
  await site.start();
  const stopForging = forgeBeats(site);
  expect(await site.watcher.ended).toBe(125);
  stopForging();
});

test("a forged host.json is overwritten, and the watcher keeps serving", async () => {
  const site = await newSite();
  await site.start();
  const real = site.host();
  for (const write of [() => forge(site, real, 1), () => writeFileSync(site.path("host.json"), "null")]) {
    write();
    await until(() => site.host()?.instance === real.instance);
  }
  expect((await site.ask(TALLY)).exit).toBe(0);
});

test("a service cannot be stopped by a forged beat", async () => {
  const site = await newSite();
  await site.start(["--keep"]);
  await until(() => site.host().beat > 9);
  const stopForging = forgeBeats(site);
  expect((await site.ask({ argv: ["sleep", "3"] })).exit).toBe(0);
  stopForging();
  expect((await site.ask(TALLY)).exit).toBe(0);
});

test("a watcher whose mailbox is deleted says so and stops", async () => {
  const site = await newSite();
  await site.start();
  rmSync(site.mailbox, { recursive: true, maxRetries: 5 });
  expect(await site.watcher.ended).toBe(125);
  expect(site.watcher.log).toContain("was deleted");
});
