import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { skipAll } from "../rig/suites.js";
import { soak } from "./soak.js";

skipAll(noDocker());

test("a short soak loses, doubles and leaks nothing", async () => {
  const report = await soak({ requests: 120, faultEvery: 8 });
  expect(report).toMatchObject({ lost: 0, doubled: 0, leaked: 0, wrong: 0 });
  expect(Object.keys(report.faults)).toHaveLength(5);
  expect(report.completed).toBeGreaterThan(20);
}, 600_000);
