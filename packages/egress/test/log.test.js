import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { DecisionLog } from "../src/log/decision-log.ts";
import { RefusalCollector } from "../src/log/refusals.ts";
import { textOf } from "./rig.js";

const refused = (host, allow = host) => ({ event: "refused", reason: "not_allowed", host, allow });

test("a rule that has been added since is no longer advised", () => {
  const refusals = new RefusalCollector();
  for (const decision of [refused("a.test"), refused("b.test"), refused("b.test", "b.test:81")]) refusals.add(decision);
  refusals.add({ event: "rules", added: ["a.test", "b.test"] });
  expect(refusals.summary()).toEqual(["refused b.test (2 times): allow it with --allow b.test:81"]);
});

test("each refused host is named once, with the flags that would allow it", () => {
  const collector = new RefusalCollector();
  for (const decision of [
    refused("a.test"),
    { event: "allowed", host: "b.test" },
    refused("a.test", "a.test:81"),
    refused("a.test"),
    refused("::1", "[::1]"),
    { ...refused("c.test", "127.0.0.1"), reason: "private_address", message: "it is \x1b[2Jprivate" },
    { event: "refused", route: "openai", host: "d.test", reason: "missing_key", message: "set a key" },
  ]) {
    collector.add(decision);
  }
  expect(collector.summary()).toEqual([
    "refused a.test (3 times): allow it with --allow a.test --allow a.test:81",
    "refused ::1: allow it with --allow '[::1]'",
    "refused c.test: it is \\x1b[2Jprivate; allow it with --allow 127.0.0.1",
    "refused the route openai: set a key",
  ]);
});

test("hosts past the limit are only counted", () => {
  const collector = new RefusalCollector();
  for (let n = 0; n < 1000; n++) collector.add(refused(`${n}.test`));
  expect(collector.summary()).toEqual([...Array(50).fill(expect.any(String)), expect.stringContaining("950 more")]);
});

test("a stalled reader costs bounded memory, and is told how many lines it missed", async () => {
  const stream = new PassThrough();
  const log = new DecisionLog(stream, () => {});
  for (let n = 0; n < 50_000; n++) log.write(refused("a.test"));
  expect(stream.writableLength).toBeLessThan(1.1 * 2 ** 20);
  expect(await log.flush(1)).toBe(false);
  const lines = (await textOf(stream.end())).trim().split("\n");
  expect(JSON.parse(lines.at(-1))).toMatchObject({ event: "dropped", count: 50_000 - (lines.length - 1) });
});
