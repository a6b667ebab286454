import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { DEFAULT_LIMITS } from "../../settings/src/index.ts";
import { Folder } from "../../system/src/index.ts";
import { Claims } from "../src/claims/claims.ts";
import { ClaimsFile } from "../src/claims/claims-file.ts";
import { DiskReserve } from "../src/claims/disk-reserve.ts";
import { Pipeline } from "../src/requests/pipeline.ts";
import { RequestScanner } from "../src/requests/request-scanner.ts";

/** A polled mailbox under a clock that the test moves. Sandboxes never come, so a run stays until it is stopped. */
function scanned() {
  vi.useFakeTimers();
  const dir = fs.mkdtempSync(join(tmpdir(), "postern-scanner-"));
  const folder = new Folder(fs.mkdtempSync(join(dir, "mailbox-")));
  const claimsFile = ClaimsFile.of(dir, folder.name);
  claimsFile.begin("session", "instance");
  const seen = { begun: [], notices: [], done: false };
  const observer = { begin: ({ n, argv }) => seen.begun.push([n, ...argv].join(" ")) && { end() {} } };
  const parts = {
    folder,
    claimsFile,
    limits: DEFAULT_LIMITS,
    settings: { concurrency: 4, poll: true, historyMs: 60_000 },
    notice: (message) => seen.notices.push(message),
  };
  const claims = new Claims({ ...parts, observer, secrets: [], reserve: new DiskReserve(folder), keepBeating() {} });
  const acquire = (_, signal) => new Promise((_, reject) => signal.addEventListener("abort", reject));
  const kindOf = () => ({ profile: { limits: DEFAULT_LIMITS, services: [] } });
  const pipeline = new Pipeline({ ...parts, claims, sandboxes: { acquire }, kindOf });
  const onDone = () => Object.assign(seen, { done: true });
  const scanner = new RequestScanner({ ...parts, claims, pipeline, holds: () => true, onDone });
  onTestFinished(() => {
    scanner.close();
    vi.useRealTimers();
    claimsFile.release(true);
    folder.close();
    fs.rmSync(dir, { recursive: true });
  });
  const path = (name) => join(folder.name, name);
  return {
    seen,
    folder,
    pass: (ms) => vi.advanceTimersByTimeAsync(ms),
    write: (name, text) => fs.writeFileSync(path(name), text),
    send: (n, word) => folder.publish(`req-${n}.json`, JSON.stringify({ argv: [word] })),
    result: (n) => JSON.parse(folder.readText(`req-${n}.result`) ?? "null"),
  };
}

test("the next number is found by probing, past reserved ones, and any other by a listing", async () => {
  const { seen, send, write, pass } = scanned();
  await pass(600);
  send(0, "next");
  write("req-1.ctl", "");
  send(2, "after a reserved one");
  send(500, "far");
  await pass(100);
  expect(seen.begun).toEqual(["0 next", "2 after a reserved one"]);
  await pass(600);
  expect(seen.begun.slice(2)).toEqual(["500 far"]);
});

test("a request that is cut short gets time, and is refused once it has stopped changing", async () => {
  const { seen, write, pass, result } = scanned();
  for (const n of [0, 1]) write(`req-${n}.json`, '{"argv": ["wh');
  await pass(1200);
  expect(seen.begun).toEqual([]);
  write("req-0.json", '{"argv": ["whole"]}');
  await pass(1500);
  expect([seen.begun, result(1).error]).toEqual([["0 whole", "1"], "invalid_request"]);
});

test("controls and done are noticed without events", async () => {
  const { seen, send, write, pass, result } = scanned();
  send(0, "run");
  await pass(100);
  write("req-0.ctl", '{"action":"abort"}\n');
  await pass(100);
  expect([result(0).error, seen.done]).toEqual(["aborted", false]);
  write("done", "0");
  await pass(100);
  expect(seen.done).toBe(true);
});

test("a request that is rewritten while it runs gives its number, and no answer, to the new one", async () => {
  const { seen, folder, send, write, pass } = scanned();
  send(0, "old");
  await pass(100);
  write("req-0.json", '{"argv": ["old"]}\n\n');
  await pass(1000);
  expect(seen.begun).toEqual(["0 old"]);
  write("req-0.json", '{"argv": ["the new one"]}');
  await pass(1000);
  expect([seen.begun, folder.stat("req-0.exit")]).toEqual([["0 old", "0 the new one"], undefined]);
});

test("a collected request's files go after historyMs, and its number is then refused", async () => {
  const { seen, folder, send, write, pass, result } = scanned();
  for (const n of [0, 1]) write(`req-${n}.json`, "[]");
  await pass(100);
  for (const part of ["out", "err", "result"]) folder.remove(`req-0.${part}`);
  const leftOf = (n) => folder.list().filter((name) => name.startsWith(`req-${n}.`));
  await pass(59_000);
  expect(leftOf(0)).toHaveLength(3);
  await pass(3000);
  expect([leftOf(0), result(1).exit]).toEqual([[], 125]);
  send(0, "again");
  await pass(2000);
  expect([result(0).message, seen.begun]).toEqual([expect.stringContaining("already used"), ["0", "1", "0"]]);
});

test("a share that fails is reported once, and what came meanwhile is served", async () => {
  const { seen, folder, send, pass } = scanned();
  const list = vi.spyOn(folder, "list").mockImplementation(() => {
    throw new Error("EIO");
  });
  send(7, "meanwhile");
  await pass(3000);
  expect([seen.notices, seen.begun]).toEqual([["the mailbox cannot be read: EIO"], []]);
  list.mockRestore();
  await pass(1000);
  expect(seen.begun).toEqual(["7 meanwhile"]);
});
