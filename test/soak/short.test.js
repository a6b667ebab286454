import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { skipAll } from "../rig/suites.js";
import { soak } from "./soak.js";
import { soakWorkTree } from "./work-tree.js";

skipAll(noDocker());

test("a short soak loses, doubles and leaks nothing, and interrupts no durable run", async () => {
  const report = await soak({ requests: 200, faultEvery: 25 });
  expect(report).toMatchObject({ lost: 0, doubled: 0, leaked: 0, wrong: 0, durableInterrupted: 0, examples: [] });
  expect(Object.keys(report.faults)).toHaveLength(5);
  expect(report.takenOver).toBeGreaterThan(0);
  expect(report.completed).toBeGreaterThan(20);
}, 600_000);

test("two runs, the user and kills leave the sides alike, lose no version of the user's and show no hidden byte", async () => {
  const report = await soakWorkTree({ rounds: 4 });
  expect(report).toMatchObject({ lost: [], exposed: [], diverged: [], wrong: [] });
  expect(report.killed).toBeGreaterThan(0);
  expect(report.versions).toBeGreaterThan(20);
}, 600_000);
