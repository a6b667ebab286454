import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { JournalFile } from "../../packages/host/src/journal/journal-file.ts";
import { partsOf } from "../../packages/host/src/journal/layout.ts";
import { TranscriptReader } from "../../packages/host/src/journal/readers.ts";
import { removeExpired } from "../../packages/host/src/journal/retention.ts";
import { postern } from "../rig/programs.js";
import { scratch, until } from "../rig/scratch.js";
import { newSite, testCleanup } from "../rig/suites.js";
import { jsonLines, log, sh, transcriptOf } from "./rig.js";

const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);

function bytesIn(folder) {
  const stats = fs.readdirSync(folder, { recursive: true }).map((name) => {
    return fs.statSync(join(folder, name), { throwIfNoEntry: false });
  });
  return stats.reduce((sum, one) => sum + (one?.isFile() ? one.size : 0), 0);
}

/** A transcript, and a way to append entries that each end a part. */
function splitting() {
  const folder = scratch(testCleanup());
  const file = new JournalFile(join(folder, "journal", "20200101T000000Z-00000000.jsonl"));
  testCleanup().add(() => file.close());
  const append = (n) => file.append({ version: 1, n, exec: ["true"], exit: 0 });
  function appendParts(...numbers) {
    for (const n of numbers) {
      append(n);
      file.splitAt(1);
    }
  }
  return { state: folder, path: file.path, append, appendParts };
}

test("a service stays near keepBytes, and keeps its newest entries", async () => {
  const site = await newSite();
  const keepBytes = 64 * 1024;
  await site.start(["--keep"], { journal: { keepBytes } });
  for (const _ of range(0, 24)) await site.ask(sh("seq 1200"));
  await until(() => bytesIn(dirname(transcriptOf(site))) <= keepBytes, "retention");
  const kept = jsonLines((await log(site, ["last", "--json"])).stdout).map(({ n }) => n);
  expect(kept.length).toBeGreaterThan(6);
  expect(kept).toEqual(range(24 - kept.length, 24));
  expect(jsonLines((await log(site, ["--json"])).stdout)).toMatchObject([
    { entries: kept.length, bytes: bytesIn(dirname(transcriptOf(site))) },
  ]);
});

test("a reader gives each line once, however many splits and removals fall between its reads", () => {
  const { path, append, appendParts } = splitting();
  const reader = new TranscriptReader(path);
  testCleanup().add(() => reader[Symbol.dispose]());
  const read = () => Array.from(reader.lines(false), (line) => JSON.parse(line).n);
  appendParts(0, 1);
  append(2);
  expect([read(), read()]).toEqual([[0, 1, 2], []]);
  appendParts(3, 4, 5);
  append(6);
  expect(read()).toEqual([3, 4, 5, 6]);
  appendParts(7, 8);
  for (const part of partsOf(path).slice(0, -1)) fs.rmSync(part.path);
  expect([read(), read()]).toEqual([[7, 8], []]);
});

test("--follow goes on across a split, and after the transcript was deleted", async () => {
  const { state, path, append, appendParts } = splitting();
  append(0);
  const child = postern(["log", "--follow", "--json", "--state", state], { buffer: false });
  testCleanup().add(() => child.kill());
  let text = "";
  child.stdout.on("data", (chunk) => {
    text += chunk;
  });
  await until(() => text.includes('"n":0'));
  appendParts(1, 2);
  await until(() => text.includes('"n":2'));
  fs.rmSync(path);
  append(3);
  await until(() => text.includes('"n":3'));
  expect(jsonLines(text).map(({ n }) => n)).toEqual([0, 1, 2, 3]);
});

test("a crash in the middle of a split loses no entry and repeats none", async () => {
  const { state, path, appendParts } = splitting();
  appendParts(0, 1);
  fs.rmSync(path);
  await removeExpired(dirname(path), { keepDays: 30, keepBytes: 0 });
  expect(jsonLines((await log({ state }, ["last", "--json"])).stdout)).toMatchObject([{ n: 0 }, { n: 1 }]);
  const later = new JournalFile(path);
  expect([0, 1, 2].map((n) => later.had(n))).toEqual([true, true, false]);
  later.close();
});

test("a finished session that is too large loses only its oldest parts", async () => {
  const { state, path, append, appendParts } = splitting();
  appendParts(0, 1);
  await removeExpired(dirname(path), { keepDays: 30, keepBytes: 2 * append(2) });
  expect(jsonLines((await log({ state }, ["last", "--json"])).stdout)).toMatchObject([{ n: 1 }, { n: 2 }]);
});
