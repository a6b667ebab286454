import * as fs from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { z } from "zod";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import {
  isLocked,
  ownIdentity,
  parseStored,
  readStored,
  setAside,
  tryLock,
  withLock,
  writeStored,
} from "../src/index.ts";

const FORMAT = {
  what: "the record",
  version: 2,
  schema: z.object({ names: z.array(z.string()) }),
  migrations: { 1: ({ name }) => ({ names: [name] }) },
};

test("a value is stored with its version, for its owner alone, and read back", () => {
  const path = join(scratch(testCleanup()), "new/record.json");
  expect(readStored(FORMAT, path)).toBeUndefined();
  writeStored(FORMAT, path, { names: ["a"] });
  expect([fs.readFileSync(path, "utf8"), fs.statSync(path).mode & 0o777]).toEqual([
    '{"version":2,"names":["a"]}\n',
    0o600,
  ]);
  expect(readStored(FORMAT, path)).toEqual({ names: ["a"] });
  expect(readStored(FORMAT, setAside(path))).toEqual({ names: ["a"] });
  expect(readStored(FORMAT, path)).toBeUndefined();
});

test("an earlier version is migrated, and a later one is refused without being called damaged", () => {
  expect(parseStored(FORMAT, '{"version":1,"name":"a"}', "f")).toEqual({ names: ["a"] });
  expect(() => parseStored(FORMAT, '{"version":3}', "f")).toThrow(expect.objectContaining({ code: "newer_format" }));
});

test.for(["", "\0\0", '{"ver', "null", "[]", '{"version":"2"}', '{"version":0}', '{"version":2,"names":1}'])(
  "%j is reported as damaged",
  (text) => {
    expect(() => parseStored(FORMAT, text, "f")).toThrow(
      expect.objectContaining({ code: "damaged_file", message: expect.stringContaining('"f" is damaged') }),
    );
  },
);

function heldBy(identity) {
  const folder = scratch(testCleanup());
  const claim = join(folder, `other.${Buffer.from(JSON.stringify(identity)).toString("base64url")}`);
  fs.writeFileSync(claim, "");
  return { folder, claim };
}

test("a lock has one holder at a time", async () => {
  const folder = scratch(testCleanup());
  const steps = [];
  async function work() {
    steps.push("in");
    await setImmediate();
    steps.push("out");
  }
  await Promise.all([1, 2, 3].map(() => withLock(folder, work)));
  expect(steps.join(" ")).toBe("in out in out in out");
});

test("a lock that is tried is had until it is given back", () => {
  const folder = join(scratch(testCleanup()), "locks");
  expect(isLocked(folder)).toBe(false);
  const held = tryLock(folder, { heir: "watcher" });
  expect([isLocked(folder), tryLock(folder), tryLock(folder, { heir: "watcher" })]).toEqual([
    true,
    undefined,
    undefined,
  ]);
  held[Symbol.dispose]();
  expect([isLocked(folder), fs.readdirSync(folder)]).toEqual([false, []]);
});

test("only its heir takes over from a holder whose fate is unknown", () => {
  const { folder, claim } = heldBy({ pid: 7, world: "another container", started: "1" });
  fs.writeFileSync(claim, '"watcher"\n');
  expect([tryLock(folder), tryLock(folder, { heir: "other" })]).toEqual([undefined, undefined]);
  tryLock(folder, { heir: "watcher" })[Symbol.dispose]();
  expect(fs.readdirSync(folder)).toEqual([]);
});

test("a dead holder is passed over", async () => {
  const { folder } = heldBy({ ...ownIdentity(), started: "earlier" });
  expect(await withLock(folder, () => fs.readdirSync(folder).length)).toBe(1);
});

test("a holder whose fate is unknown is waited for aloud, until it has long been silent", async () => {
  const { folder, claim } = heldBy({ pid: 7, world: "another container", started: "1" });
  const said = [];
  function notice(line) {
    said.push(line);
    fs.utimesSync(claim, 0, 0);
  }
  expect(await withLock(folder, () => said, { notice })).toEqual([expect.stringContaining("waiting for process 7")]);
});
