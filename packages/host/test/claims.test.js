import { PosternError } from "@postern/protocol";
import { DEFAULT_LIMITS } from "@postern/settings";
import { Folder } from "@postern/system";
import { expect, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { Claims } from "../src/claims/claims.ts";
import { ClaimsFile } from "../src/claims/claims-file.ts";
import { DiskReserve } from "../src/claims/disk-reserve.ts";
import { summarise } from "../src/journal/summary.ts";
import { Pipeline } from "../src/requests/pipeline.ts";

function claimsWith(observer) {
  const cleanup = testCleanup();
  const folder = new Folder(scratch(cleanup));
  const claimsFile = ClaimsFile.of(scratch(cleanup), folder.name);
  claimsFile.begin("session", "instance");
  cleanup.add(() => [claimsFile.release(true), folder.close()]);
  const parts = { folder, claimsFile, limits: DEFAULT_LIMITS, settings: { concurrency: 1 }, notice() {} };
  const claims = new Claims({ ...parts, observer, secrets: [], reserve: new DiskReserve(folder), keepBeating() {} });
  return { ...parts, claims };
}

test("an entry is written before its answer, and synced while the next watcher would still find its claim", () => {
  const steps = [];
  const isOpen = () => new ClaimsFile(claimsFile.file).open.has(0);
  const note = (step) => steps.push({ step, answered: folder.stat("req-0.exit") !== undefined, open: isOpen() });
  const observer = { begin: () => ({ end: () => note("entry") }), sync: () => note("sync") };
  const { claims, claimsFile, folder } = claimsWith(observer);
  claims.refuse(summarise(0), new PosternError("denied", "no"));
  note("end");
  expect(steps).toEqual([
    { step: "entry", answered: false, open: true },
    { step: "sync", answered: true, open: true },
    { step: "end", answered: true, open: false },
  ]);
});

test("nothing runs in a sandbox whose claim could not be synced", async () => {
  const parts = claimsWith({ begin: () => ({ end() {} }) });
  parts.claimsFile.sync = () => new Promise((_, reject) => setImmediate(reject, { code: "EIO" }));
  const steps = [];
  const kind = { profile: { limits: DEFAULT_LIMITS, services: [] } };
  const sandboxes = {
    acquire: async () => ({ kind, link: { lost: new AbortController().signal } }),
    working: () => steps.push("worked"),
    release: () => steps.push("released"),
  };
  parts.folder.publish("req-0.json", '{"argv": ["true"]}');
  new Pipeline({ ...parts, sandboxes, kindOf: () => kind }).read(0);
  await expect.poll(() => steps).toEqual(["released"]);
  expect(JSON.parse(parts.folder.readText("req-0.result"))).toMatchObject({ exit: 125, error: "denied" });
});
