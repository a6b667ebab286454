import { expect, test } from "vitest";
import { activityOf } from "../src/agents/activity.ts";
import { stillRefused } from "../src/spending/spending.ts";

const NEVER = -Infinity;
const NO_CALLS = { underWay: 0, beganAt: NEVER, endedAt: NEVER };
const output = (beganAt, endedAt) => ({ firstAt: 0, beganAt, endedAt });
/** A minute after the start, and half a minute after the model's last reply. */
const IDLE = {
  now: 60_000,
  prompts: true,
  output: output(10_000, 30_100),
  inputAt: 10_000,
  calls: { underWay: 0, beganAt: 25_000, endedAt: 30_000 },
  childAt: NEVER,
  computes: false,
  waitedAt: 9000,
};

test.for([
  ["has answered", {}, "waiting"],
  ["has answered just now", { now: 31_000 }, "working"],
  ["awaits its model in silence", { calls: { ...IDLE.calls, underWay: 1 } }, "working"],
  ["runs a tool in silence", { childAt: 29_000 }, "working"],
  ["computes in silence after a reply", { computes: true }, "working"],
  ["collects its garbage while it waits", { computes: true, waitedAt: 40_000 }, "waiting"],
  ["has left a server running", { childAt: 24_000 }, "waiting"],
  ["has started its MCP servers, and has no task yet", { calls: NO_CALLS, childAt: 500 }, "waiting"],
  ["shows a spinner", { output: output(10_000, 59_900) }, "working"],
  ["shows a spinner while its user types ahead", { output: output(10_000, 59_900), inputAt: 59_800 }, "working"],
  ["has begun to draw by itself", { output: output(58_000, 59_900) }, "working"],
  ["echoes what its user types", { output: output(50_000, 59_900), inputAt: 59_800 }, "waiting"],
  ["moves a clock on", { output: output(59_800, 59_900) }, "waiting"],
  ["is drawing its first screen", { now: 500, calls: NO_CALLS, inputAt: NEVER, output: output(0, 400) }, "working"],
  ["cannot be typed to", { prompts: false }, "working"],
])("an agent that %s", ([, signs, activity]) => {
  expect(activityOf({ ...IDLE, ...signs })).toBe(activity);
});

test("a refused host needs the user until it is allowed or reached", () => {
  const tally = (destination, state, last, more) => ({ destination, state, last, ...more });
  const destinations = [
    tally("open.test:443", "refused", "1", { allow: "open.test" }),
    tally("open.test", "refused", "1", { allow: "open.test" }),
    tally("db.test:5432", "refused", "1", { allow: "db.test:5432" }),
    tally("allowed.test:443", "refused", "1", { allow: "allowed.test" }),
    tally("reached.test", "refused", "1", { allow: "reached.test" }),
    tally("reached.test:443", "allowed", "2"),
    tally("telemetry.test:443", "refused", "1", { background: true }),
  ];
  expect(stillRefused({ destinations, allow: ["allowed.test"] })).toEqual(["open.test", "db.test:5432"]);
});
