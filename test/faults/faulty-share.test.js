import { appendFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allow, gate, reached } from "../rig/durable.js";
import { noDocker } from "../rig/engines.js";
import { until } from "../rig/scratch.js";
import { newSite } from "../rig/suites.js";

async function onFaultyShare(platform, flags) {
  const site = await newSite(platform);
  const switchFile = join(site.dir, "faults");
  const preload = join(import.meta.dirname, "faulty-share.cjs");
  Object.assign(site.env, { SHARE_FAULTS: switchFile, NODE_OPTIONS: `--require ${JSON.stringify(preload)}` });
  writeFileSync(join(site.workspace, ".env"), "secret");
  await site.start(flags);
  return {
    site,
    fail(pattern) {
      writeFileSync(`${switchFile}.new`, pattern);
      renameSync(`${switchFile}.new`, switchFile);
    },
    failed: (times) => until(() => statSync(`${switchFile}.count`, { throwIfNoEntry: false })?.size >= times),
    mend() {
      this.fail("^$");
    },
  };
}

test("a run goes on when its input and controls cannot be read for a while", async () => {
  const share = await onFaultyShare("local");
  const { site } = share;
  const n = site.send({ argv: ["sh", "-c", "echo up; cat"], stdin: true });
  await site.printed(n, "up");
  share.fail(String.raw`\.(in|ctl)$`);
  appendFileSync(site.path(`req-${n}.in`), "typed");
  site.control(n, { action: "eof", bytes: 5 });
  await share.failed(8);
  share.mend();
  expect(await site.answer(n)).toMatchObject({ exit: 0, out: "up\ntyped" });
});

test("a request that cannot be read at first, or at its turn, is read again", async () => {
  const share = await onFaultyShare("local", ["--concurrency", "1"]);
  const { site } = share;
  const first = site.send({ argv: ["sh", "-c", "echo up; cat"], stdin: true });
  await site.printed(first, "up");
  const waiting = site.send({ argv: ["echo", "waited"] });
  await until(() => site.host().next > waiting);
  share.fail(String.raw`req-\d+\.json$`);
  const late = site.send({ argv: ["echo", "late"] });
  site.control(first, { action: "eof", bytes: 0 });
  await site.answer(first);
  await share.failed(12);
  share.mend();
  expect(await site.answer(waiting)).toMatchObject({ exit: 0, out: "waited\n" });
  expect(await site.answer(late)).toMatchObject({ exit: 0, out: "late\n" });
});

test("files cross both ways, and a hidden one stays out, while the mailbox keeps failing", async ({ skip }) => {
  skip(Boolean(noDocker()), noDocker());
  const share = await onFaultyShare("docker", ["--hide", ".env", "--warm", "0"]);
  const { site } = share;
  const n = site.send({ argv: ["sh", "-c", `echo up; ${gate("go")}; ls -A; touch seen`] });
  await site.printed(n, "up");
  share.fail(String.raw`req-|host\.json`);
  await share.failed(4);
  allow(site, ".env");
  allow(site, "go");
  await reached(site, "seen");
  share.mend();
  expect(await site.answer(n)).toMatchObject({ exit: 0, out: "up\ngo\n" });
});

test("a service keeps done until the ended session's answers could be removed", async () => {
  const share = await onFaultyShare("local", ["--keep"]);
  const { site } = share;
  writeFileSync(site.path("req-0.json"), '{"argv": ["true"]}');
  await site.answer(0);
  share.fail(String.raw`req-0\.exit$`);
  writeFileSync(site.path("done"), "0");
  await until(() => !site.has("done") || site.watcher.log.includes("waiting for the mailbox"));
  expect(site.has("done")).toBe(true);
  share.mend();
  await until(() => !site.has("done"));
  expect(site.has("req-0.exit")).toBe(false);
  expect((await site.ask({ argv: ["echo", "again"] })).out).toBe("again\n");
});
