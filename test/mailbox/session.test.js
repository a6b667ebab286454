import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { endSession } from "../../packages/client/src/session.ts";
import { Folder } from "../../packages/system/src/mailbox/folder.ts";
import { until } from "../rig/scratch.js";
import { newSite } from "../rig/suites.js";

const SLEEPER = { argv: ["sh", "-c", "echo up; exec sleep 600"] };
const tally = (word) => ({ argv: ["sh", "-c", `echo ${word} >>tally`] });
const tallied = (site) => readFileSync(join(site.workspace, "tally"), "utf8").trim().split("\n");

async function started(flags, config) {
  const site = await newSite();
  await site.start(flags, config);
  return site;
}

test("requests that land before and while the watcher starts each run exactly once", async () => {
  const site = await newSite();
  const numbers = [site.send(tally(0))];
  const starting = site.start();
  await until(() => site.has("host.json"));
  for (let word = 1; word < 6; word++) numbers.push(site.send(tally(word)));
  await starting;
  for (const n of numbers) expect((await site.answer(n)).exit).toBe(0);
  expect(tallied(site).sort()).toEqual(["0", "1", "2", "3", "4", "5"]);
});

test("waiting requests start lowest first, whatever their order of arrival", async () => {
  const site = await started(["--concurrency", "1"]);
  const blocker = site.send(SLEEPER);
  await site.printed(blocker, "up");
  for (const n of [900, 7, 999_999_999_999_999, 31]) site.send(tally(n), n);
  expect((await site.ask({ op: "cancel", target: 31 })).exit).toBe(0);
  expect(await site.answer(31)).toMatchObject({ exit: 125, error: "aborted" });
  site.control(blocker, { action: "abort" });
  await site.answer(999_999_999_999_999);
  expect(tallied(site)).toEqual(["7", "900", "999999999999999"]);
  expect((await site.launch(["true"])).exitCode).toBe(0);
});

test("names outside the protocol are ignored", async () => {
  const site = await started();
  const names = ["req-01.json", "req--1.json", "req-1.json.tmp", "req-1000000000000000.json", "REQ-1.JSON"];
  for (const name of names) writeFileSync(site.path(name), JSON.stringify(tally("no")));
  await site.ask(tally("yes"));
  expect(tallied(site)).toEqual(["yes"]);
});

test("done stops running requests, refuses waiting ones, and gives the watcher its code", async () => {
  const site = await started(["--concurrency", "1"]);
  const [running, waiting] = [site.send(SLEEPER), site.send(tally("no"))];
  await site.printed(running, "up");
  expect((await site.cli(["done", "9"])).exitCode).toBe(0);
  expect(await site.watcher.ended).toBe(9);
  expect(await site.answer(running)).toMatchObject({ exit: 143, error: "session_ended", out: "up\n" });
  expect(await site.answer(waiting)).toMatchObject({ exit: 125, error: "session_ended" });
  expect(site.host().state).toBe("stopped");
});

test("each request that races done is run or refused, and none is lost", async () => {
  const site = await started();
  const launches = Array.from({ length: 6 }, (_, word) => site.sh(`echo ${word} >>tally`));
  await until(() => site.has("req-0.exit"));
  const byHand = site.send(tally("hand"), 500);
  writeFileSync(site.path("done"), "0\n");
  expect(await site.watcher.ended).toBe(0);
  expect([undefined, "session_ended"]).toContain((await site.answer(byHand)).error);
  for (const [word, { exitCode, stderr }] of (await Promise.all(launches)).entries()) {
    if (exitCode === 0) expect(tallied(site)).toContain(String(word));
    else expect(stderr).toMatch(/session (has )?ended/);
  }
});

test("launch --done ends the session with the command's code, also when it is refused", async () => {
  const site = await started();
  expect(await site.sh("echo bye; exit 6", ["--done"])).toMatchObject({ stdout: "bye\n", exitCode: 6 });
  expect(await site.watcher.ended).toBe(6);
  await site.start();
  expect((await site.launch(["--done", "--home", "../x", "true"])).exitCode).toBe(125);
  expect(await site.watcher.ended).toBe(125);
});

test("of several parties that write done at once, one wins, and its code stays", async () => {
  const site = await newSite();
  const folder = new Folder(site.mailbox);
  const wrote = await Promise.all([3, 4, 5].map((code) => endSession(folder, code)));
  folder.close();
  expect([wrote, site.read("done")]).toEqual([[true, false, false], "3\n"]);
});

test("a run that ends the session leaves a done that was there first", async () => {
  const site = await newSite();
  await site.start();
  await site.ask({ argv: ["sh", "-c", `echo 3 >'${site.path("done")}'; exit 4`], last: true });
  expect([await site.watcher.ended, site.read("done")]).toEqual([3, "3\n"]);
});

test("a done that never holds a code means 125", async () => {
  const site = await started();
  writeFileSync(site.path("done"), "finished");
  expect(await site.watcher.ended).toBe(125);
  expect(site.watcher.log).toContain("done holds no exit code");
});

test("a service takes done away and carries on", async () => {
  const site = await started(["--keep"]);
  const running = site.send(SLEEPER);
  await site.printed(running, "up");
  const [answer] = await Promise.all([site.answer(running), site.cli(["done", "3"])]);
  expect(answer.error).toBe("session_ended");
  expect(await site.sh("echo again", ["--done"])).toMatchObject({ stdout: "again\n", exitCode: 0 });
  expect(await site.sh("echo and again")).toMatchObject({ stdout: "and again\n", exitCode: 0 });
});

test("a stopped watcher interrupts what runs and leaves what waits to the next", async () => {
  const site = await started(["--concurrency", "1"]);
  const [running, waiting] = [site.send(SLEEPER), site.send(tally("later"))];
  await site.printed(running, "up");
  const { session } = site.host();
  expect(await site.watcher.stop()).toBe(143);
  expect(await site.answer(running)).toMatchObject({ exit: 125, error: "interrupted", out: "up\n" });
  expect(site.has(`req-${waiting}.exit`) || site.has("done")).toBe(false);
  await site.start();
  expect((await site.answer(waiting)).exit).toBe(0);
  expect(site.host().session).toBe(session);
});

test.for([
  ["a finished session", [], (site) => writeFileSync(site.path("done"), "0")],
  ["--fresh", ["--fresh"], () => {}],
])("after a crash, %s leaves no stale answer", async ([, flags, finish]) => {
  const site = await started();
  await site.ask({ argv: ["echo", "old"] });
  const { session } = site.host();
  await site.watcher.stop("SIGKILL");
  site.send(tally("never"), 1);
  finish(site);
  await site.start(flags);
  expect(readdirSync(site.mailbox).filter((name) => !name.startsWith("."))).toEqual(["host.json"]);
  expect(site.host().session).not.toBe(session);
  expect((await site.answer(site.send({ argv: ["echo", "new"] }, 0))).out).toBe("new\n");
  expect(existsSync(join(site.workspace, "tally"))).toBe(false);
});

test("a mailbox that was emptied by hand is a new session", async () => {
  const site = await started();
  await site.ask({ argv: ["echo", "old"] });
  await site.watcher.stop();
  for (const name of readdirSync(site.mailbox)) rmSync(site.path(name), { recursive: true });
  site.send({ argv: ["echo", "new"] }, 0);
  await site.start();
  expect((await site.answer(0)).out).toBe("new\n");
});

test("a launcher trusts nothing across a change of session", async () => {
  const site = await started();
  const launch = site.launch(SLEEPER.argv);
  await site.printed(0, "up");
  await site.watcher.stop("SIGKILL");
  await site.start(["--fresh"]);
  expect(await launch).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("new session") });
});

test("a collected request's files go, and its number is never run again", async () => {
  const site = await started([], { historyMs: 1500 });
  await site.sh("echo once >>tally");
  expect(readdirSync(site.mailbox).filter((name) => name.startsWith("req"))).toEqual([
    "req-0.exit",
    "req-0.json",
    "req-0.summary",
  ]);
  const uncollected = await site.ask({ argv: ["true"] });
  await until(() => !site.has("req-0.exit"));
  expect(site.has(`req-${uncollected.n}.exit`)).toBe(true);
  const again = await site.answer(site.send(tally("twice"), 0));
  expect(again).toMatchObject({ exit: 125, message: expect.stringContaining("already used") });
  expect(tallied(site)).toEqual(["once"]);
});

test("launchers that share a mailbox each get their own answer", async () => {
  const site = await started();
  const words = Array.from({ length: 10 }, (_, index) => `word-${index}\n`);
  const runs = await Promise.all(words.map((input) => site.launch(["cat"], { input })));
  expect(runs.map(({ stdout }) => stdout)).toEqual(words);
});

test("with no watcher, launch says how to start one and its request never runs", async () => {
  const site = await started();
  await site.watcher.stop("SIGKILL");
  const [stale, absent] = await Promise.all([
    site.sh("echo no >>tally"),
    site.launch(["--mailbox", join(site.dir, "nowhere"), "true"]),
  ]);
  for (const run of [stale, absent]) {
    expect(run).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("postern watch --mailbox") });
  }
  await site.start();
  expect(await site.answer(0)).toMatchObject({ error: "aborted" });
  expect(existsSync(join(site.workspace, "tally"))).toBe(false);
});
