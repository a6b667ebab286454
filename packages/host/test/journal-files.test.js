import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { JournalFile } from "../src/journal/journal-file.ts";
import { expired, Retention, removeExpired } from "../src/journal/retention.ts";

const DAY_MS = 86_400_000;

test("a later watcher knows exactly which entries are whole, wherever they lie in the file", () => {
  const path = join(scratch(testCleanup()), "session.jsonl");
  const line = (n, bytes) => `${`{"version":1,"n":${n},"output":"`.padEnd(bytes - 3, "x")}"}\n`;
  const whole = line(0, 2 ** 20) + line(2, 2 ** 20 - 5) + line(4, 3 * 2 ** 20) + line(6, 40);
  writeFileSync(path, whole);
  appendFileSync(path, line(7, 2 * 2 ** 20).slice(0, -1));
  const file = new JournalFile(path);
  expect([0, 1, 2, 3, 4, 5, 6, 7].filter((n) => file.had(n))).toEqual([0, 2, 4, 6]);
  file.append({ version: 1, n: 7 });
  file.close();
  expect(readFileSync(path, "utf8").slice(whole.length)).toBe('{"version":1,"n":7}\n');
});

test.for([
  [{ keepDays: 30, keepBytes: 0 }, ["40 days"]],
  [{ keepDays: 0, keepBytes: 20 }, ["40 days", "2 days"]],
  [{ keepDays: 0, keepBytes: 40 }, []],
  [{ keepDays: 0, keepBytes: 1 }, ["40 days", "2 days", "1 days"]],
])("retention of %j removes %j", ([rules, expected]) => {
  const item = (days, inUse) => ({ paths: [`${days} days`], bytes: 10, modifiedMs: -days * DAY_MS, inUse });
  expect(expired([item(1), item(50, true), item(40), item(2)], rules, 0).flatMap(({ paths }) => paths)).toEqual(
    expected,
  );
});

test("a sweep takes a dead watcher's session whole, and of a live one only the oldest recordings", async () => {
  const folder = scratch(testCleanup());
  const [dead, live] = ["20200101T000000Z-00000000", "20200101T000000Z-11111111"];
  const hoursOld = {
    ...{ [`${dead}.jsonl`]: 5, [`${dead}.live`]: 5, [`${dead}/0.cast`]: 5 },
    ...{ [`${live}.jsonl`]: 9, [`${live}.live`]: 0, [`${live}/0.cast`]: 3, [`${live}/1.cast`]: 2 },
  };
  for (const session of [dead, live]) mkdirSync(join(folder, session));
  for (const [name, hours] of Object.entries(hoursOld)) {
    const time = Date.now() / 1000 - hours * 3600;
    writeFileSync(join(folder, name), "x".repeat(100));
    utimesSync(join(folder, name), time, time);
  }
  await removeExpired(folder, { keepDays: 30, keepBytes: 250 });
  const left = [live, `${live}.jsonl`, `${live}.live`, `${live}/1.cast`];
  expect(readdirSync(folder, { recursive: true }).sort()).toEqual(left);
});

test("a run that starts just after another applied retention leaves it for later", async () => {
  const folder = join(scratch(testCleanup()), "journal");
  const old = join(folder, "20200101T000000Z-00000000.jsonl");
  async function startAndStop() {
    writeFileSync(old, "");
    utimesSync(old, 0, 0);
    const retention = new Retention(folder, "20200102T000000Z-00000001", { keepDays: 30, keepBytes: 0 }, expect.fail);
    retention.applyIfDue();
    await retention.close();
    return existsSync(old);
  }
  mkdirSync(folder);
  expect(await startAndStop()).toBe(false);
  expect(await startAndStop()).toBe(true);
  utimesSync(`${folder}.retained`, 0, 0);
  expect(await startAndStop()).toBe(false);
});
