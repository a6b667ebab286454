import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../rig/scratch.js";
import { newSite } from "../rig/suites.js";

test.for([
  ["garbage", () => "\0\0garbage"],
  ["empty", () => ""],
  ["garbage after its first line", (text) => `${text.split("\n")[0]}\n5\n{"claim":null}\n`],
])("a claims file that is %s is set aside, and nothing runs twice", async ([, damage]) => {
  const site = await newSite();
  const flags = ["--keep", "--concurrency", "1"];
  await site.start(flags);
  const ended = await site.ask({ argv: ["sh", "-c", "echo ended >>tally"] });
  const running = site.send({ argv: ["sh", "-c", "echo running >>tally; echo up; exec sleep 600"] });
  await site.printed(running, "up");
  const waiting = site.send({ argv: ["sh", "-c", "echo waiting >>tally"] });
  await until(() => site.host().next > waiting);
  const { session } = site.host();
  await site.watcher.stop("SIGKILL");
  writeFileSync(site.claimsFile(), damage(readFileSync(site.claimsFile(), "utf8")));
  await site.start(flags);
  expect(await site.answer(running)).toMatchObject({ exit: 125, error: "interrupted", out: "up\n" });
  expect((await site.answer(waiting)).exit).toBe(0);
  expect(await site.answer(ended.n)).toEqual(ended);
  expect((await site.sh("echo next")).stdout).toBe("next\n");
  expect(readFileSync(join(site.workspace, "tally"), "utf8")).toBe("ended\nrunning\nwaiting\n");
  expect(site.host().session).toBe(session);
  expect(readdirSync(dirname(site.claimsFile())).filter((name) => name.includes(".damaged-"))).toHaveLength(1);
  expect(site.watcher.log).toContain("the claims file was damaged");
});
