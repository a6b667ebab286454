// stored/ holds what the released commit wrote in one session, whose watcher was killed during request 3.
import { cpSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shortHash } from "../../packages/settings/src/places.ts";
import { entriesOf, jsonLines, log } from "../journal/rig.js";
import { noDocker } from "../rig/engines.js";
import { newSite } from "../rig/suites.js";

const STORED = join(import.meta.dirname, "stored");
const read = (name) => readFileSync(join(STORED, name), "utf8");
const { session } = JSON.parse(read("mailbox/host.json"));

async function restored(platform) {
  const site = await newSite(platform);
  cpSync(join(STORED, "mailbox"), site.mailbox, { recursive: true });
  cpSync(join(STORED, "journal"), join(site.state, "journal"), { recursive: true });
  cpSync(join(STORED, "claims.jsonl"), join(site.state, "claims", `${shortHash(site.mailbox)}.jsonl`));
  return site;
}

test("a released journal reads as it did, as text, as JSON and as a recording", async () => {
  const site = await restored();
  expect((await log(site, [session])).stdout).toBe(read("log.txt"));
  expect(jsonLines((await log(site, [session, "--json"])).stdout)).toEqual(jsonLines(read(`journal/${session}.jsonl`)));
  expect((await log(site, [session, "--cast", "2"])).stdout).toBe(read(`journal/${session}/2.cast`));
});

test("a watcher takes up a released session from its claims, under its config", async ({ skip }) => {
  skip(Boolean(noDocker()), noDocker());
  const site = await restored("docker");
  mkdirSync(join(site.dir, "data"));
  await site.start([], JSON.parse(read("config.json")));
  const limits = { concurrency: 3, memoryBytes: 2 ** 31, maxTimeMs: 3_600_000 };
  expect(site.host()).toMatchObject({ session, next: 4, limits, profiles: ["review"] });
  expect(await site.answer(3)).toMatchObject({ exit: 125, error: "interrupted", out: "so far\n" });
  const ran = await site.sh("echo $GREETING; ls -d /data; touch x 2>&- || echo read-only", ["--profile", "review"]);
  expect(ran.stdout).toBe("hello\n/data\nread-only\n");
  expect(entriesOf(site).map(({ n, exit }) => [n, exit])).toEqual([0, 3, 0, 125, 0].map((exit, n) => [n, exit]));
});
