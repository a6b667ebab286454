import {
  existsSync,
  linkSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { expect, test } from "vitest";
import { isRoot, until } from "../rig/scratch.js";
import { newSite } from "../rig/suites.js";

const fiveFields = (script) => ({
  argv: ["sh", "-c", script],
  env: {},
  cwd: "/work",
  home: "state/sandbox/default",
  interactive: false,
});

function write(site, n, script) {
  writeFileSync(site.path(`req-${n}.json.tmp`), JSON.stringify(fiveFields(script)));
  renameSync(site.path(`req-${n}.json.tmp`), site.path(`req-${n}.json`));
}

/** One start of a launcher that knows nothing of host.json, and counts from 0. */
async function countingLauncher(site, ...scripts) {
  const answers = [];
  for (const [n, script] of scripts.entries()) {
    write(site, n, script);
    for (let looks = 0; !site.has(`req-${n}.exit`) && looks < 300; looks++) await sleep(200);
    answers.push([Number(site.read(`req-${n}.exit`)), site.read(`req-${n}.out`)]);
  }
  writeFileSync(site.path("done"), "0");
  return answers;
}

async function service(...flags) {
  const site = await newSite();
  await site.start(["--keep", ...flags]);
  return site;
}

const doneIsGone = (site) => until(() => !site.has("done"));
const tally = (site) => readFileSync(join(site.workspace, "tally"), "utf8");
const journal = async (site) =>
  (await site.cli(["log", "last", "--json", "--state", site.state])).stdout.trim().split("\n").map(JSON.parse);

test.for([[[]], [["--poll"]]])("each start of a counting launcher gets its own answers, with %j", async ([flags]) => {
  const site = await service(...flags);
  expect(await countingLauncher(site, "echo one", "echo two")).toEqual([
    [0, "one\n"],
    [0, "two\n"],
  ]);
  await doneIsGone(site);
  expect(readdirSync(site.mailbox).filter((name) => name.startsWith("req-"))).toEqual([]);
  expect(await countingLauncher(site, "echo three; exit 3", "echo two")).toEqual([
    [3, "three\n"],
    [0, "two\n"],
  ]);
  await doneIsGone(site);
  await site.watcher.stop("SIGKILL");
  await site.start(["--keep", ...flags]);
  expect(await countingLauncher(site, "echo four")).toEqual([[0, "four\n"]]);
  expect(site.host().next).toBe(2);
  expect((await journal(site)).map(({ n }) => n)).toEqual([0, 1, 0, 1, 0]);
});

test("a launcher that starts again with no done fails at once, however it publishes, until done is written", async () => {
  const site = await service();
  write(site, 0, "echo old");
  await site.answer(0);
  const [draft, target] = [site.path("draft"), site.path("req-0.json")];
  function expectRefusals() {
    writeFileSync(draft, "{}");
    expect(() => renameSync(draft, target)).toThrow(/EISDIR/);
    expect(() => linkSync(draft, target)).toThrow(/EEXIST/);
    expect(() => writeFileSync(target, "{}")).toThrow(/EISDIR/);
  }
  expectRefusals();
  await site.watcher.stop("SIGKILL");
  expectRefusals();
  await site.start(["--keep"]);
  await site.cli(["done"]);
  await doneIsGone(site);
  expect(await countingLauncher(site, "echo new")).toEqual([[0, "new\n"]]);
});

test.for([[[]], [["--poll"]]])("mv onto an answered request fails, or as root runs anew, with %j", async ([flags]) => {
  const site = await service(...flags);
  write(site, 0, "echo old");
  await site.answer(0);
  writeFileSync(site.path("draft"), JSON.stringify(fiveFields("echo new; exit 4")));
  const { failed } = await execa("mv", ["draft", "req-0.json"], { cwd: site.mailbox, reject: false });
  expect(failed).toBe(!isRoot);
  if (failed) return;
  await until(() => site.read("req-0.exit") === "4\n");
  expect(site.read("req-0.out")).toBe("new\n");
});

test("an answer that an earlier Postern left beside its request is sealed, and not run again", async () => {
  const site = await service();
  const script = "echo ran >>tally";
  write(site, 0, script);
  await site.answer(0);
  await site.watcher.stop();
  for (const part of ["json", "summary"]) rmSync(site.path(`req-0.${part}`), { recursive: true });
  write(site, 0, script);
  await site.start(["--keep"]);
  expect(() => write(site, 0, script)).toThrow(/EISDIR/);
  expect(tally(site)).toBe("ran\n");
});

test("a request that is replaced while it runs is stopped, and the new one is answered", async () => {
  const site = await service();
  write(site, 0, "echo up; exec sleep 600");
  await site.printed(0, "up");
  write(site, 0, "echo new");
  await site.printed(0, "new");
  expect(await site.answer(0)).toMatchObject({ exit: 0, out: "new\n" });
  expect((await journal(site)).map(({ error }) => error)).toEqual(["aborted", null]);
});

test("a request whose file only gets a new date while it runs is not run again", async () => {
  const site = await service();
  write(site, 0, "echo ran >>tally; echo up; until [ -e go ]; do sleep 0.05; done");
  await site.printed(0, "up");
  utimesSync(site.path("req-0.json"), 1, 1);
  writeFileSync(join(site.workspace, "go"), "");
  expect((await site.answer(0)).exit).toBe(0);
  await site.cli(["done"]);
  await doneIsGone(site);
  await site.sh("true");
  expect(tally(site)).toBe("ran\n");
});

test("a crash during a run under a reused number is journalled", async () => {
  const site = await service();
  await countingLauncher(site, "true");
  await doneIsGone(site);
  write(site, 0, "echo up; exec sleep 600");
  await site.printed(0, "up");
  await site.watcher.stop("SIGKILL");
  await site.start(["--keep"]);
  expect((await journal(site)).map(({ error }) => error)).toEqual([null, "interrupted"]);
});

test("a result that was not collected outlasts done, and is no answer to a counting launcher", async () => {
  const site = await service();
  await site.sh("echo kept; exit 7", ["--detach"]);
  await site.answer(0);
  await site.cli(["done"]);
  await doneIsGone(site);
  expect(existsSync(site.path("req-0.exit"))).toBe(false);
  expect(await site.cli(["attach", "0"])).toMatchObject({ stdout: "kept\n", exitCode: 7 });
  expect(await countingLauncher(site, "echo new")).toEqual([[0, "new\n"]]);
});

test("a launcher that reads slowly gets all of its output after done has been taken away", async () => {
  const site = await service();
  const launch = site.sh("head -c 5000000 /dev/zero; exit 6", ["--done"], { buffer: false });
  launch.stdout.pause();
  await until(() => site.has("done"));
  await doneIsGone(site);
  const output = Buffer.concat(await launch.stdout.toArray());
  expect([output.length, (await launch).exitCode]).toEqual([5_000_000, 6]);
});
