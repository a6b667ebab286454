import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sessionFolder } from "@postern/host";
import { expect, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { loadSpending, saveSpending } from "../src/spending/spending.ts";

/** As commit 8def974 writes it. */
const VERSION_1 = {
  version: 1,
  destinations: [
    {
      destination: "api.anthropic.com:443",
      route: "anthropic",
      allowed: 1,
      refused: 0,
      failed: 0,
      state: "allowed",
      last: "2026-12-30T10:00:00.000Z",
    },
    {
      destination: "example.org:443",
      allowed: 0,
      refused: 1,
      failed: 0,
      state: "refused",
      last: "2026-12-30T10:00:00.000Z",
      message: "example.org:443 is not on the allowlist",
      allow: "example.org",
    },
    {
      destination: "statsig.anthropic.com",
      allowed: 0,
      refused: 1,
      failed: 0,
      state: "refused",
      last: "2026-12-30T10:00:00.000Z",
      background: true,
    },
  ],
  unlisted: 0,
  tokens: { input: 1000, output: 200, cached: 300, calls: 1, estimated: false },
  allow: ["github.com"],
};

function load(text) {
  const state = scratch(testCleanup());
  mkdirSync(sessionFolder(state, "s"), { recursive: true });
  if (text !== undefined) writeFileSync(join(sessionFolder(state, "s"), "network.json"), text);
  const notices = [];
  return { state, report: loadSpending(state, "s", (line) => notices.push(line)), notices };
}

test("a network record of version 1 opens whole, and is the same when written again", () => {
  const { state, report, notices } = load(JSON.stringify(VERSION_1));
  expect([{ version: 1, ...report }, notices]).toEqual([VERSION_1, []]);
  saveSpending(state, "next", report, expect.unreachable);
  expect(loadSpending(state, "next", expect.unreachable)).toEqual(report);
});

test.for([
  [undefined, []],
  ["", [expect.stringContaining("is damaged")]],
  ['{"version":1,"destinations":7}', [expect.stringContaining("is damaged")]],
  ['{"version":2}', [expect.stringContaining("upgrade Postern")]],
])("the record %j gives no figures, and the user hears of one that is there", ([text, notices]) => {
  expect(load(text)).toMatchObject({ report: undefined, notices });
});
