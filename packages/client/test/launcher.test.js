import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Launcher } from "../src/launcher.ts";

/** A launcher under a clock that the test moves. The test is its watcher. */
async function launched() {
  const dir = fs.mkdtempSync(join(tmpdir(), "postern-launcher-"));
  const write = (name, text) => fs.writeFileSync(join(dir, name), text);
  const host = { protocol: 1, session: "one", instance: "a", state: "ready", next: 5, beat: 0 };
  const limits = { orphanMs: 20_000 };
  const beat = (more) => write("host.json", JSON.stringify(Object.assign(host, { limits, beat: host.beat + 1 }, more)));
  beat();
  vi.useFakeTimers({ now: 0, toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date"] });
  vi.spyOn(process, "uptime").mockImplementation(() => 1 + Date.now() / 1000);
  const launcher = await Launcher.open(dir);
  onTestFinished(() => {
    launcher.close();
    vi.useRealTimers();
    vi.restoreAllMocks();
    fs.rmSync(dir, { recursive: true });
  });
  /** Sends a request and follows it. `end` becomes its result or its error. */
  async function follow(fields) {
    const exchange = await launcher.submit({ argv: ["true"], ...fields });
    const followed = { exchange, output: "", end: undefined };
    const settle = (end) => Object.assign(followed, { end });
    exchange.finish((chunk) => Object.assign(followed, { output: followed.output + chunk })).then(settle, settle);
    return followed;
  }
  return {
    launcher,
    write,
    beat,
    follow,
    read: (name) => fs.readFileSync(join(dir, name), "utf8"),
    names: () => fs.readdirSync(dir).filter((name) => name.startsWith("req-")),
    async pass(ms) {
      await vi.advanceTimersByTimeAsync(ms);
      // The reader yields after each chunk.
      for (let turn = 0; turn < 5; turn++) await new Promise(setImmediate);
    },
  };
}

const result = (outBytes) => JSON.stringify({ exit: 3, outBytes, errBytes: 0 });

test("it takes a number that nobody has reserved or used, and puts small input there first", async () => {
  const { launcher, write, read } = await launched();
  for (const name of ["req-5.ctl", "req-6.json", "req-7.exit"]) write(name, "");
  expect((await launcher.submit({ argv: ["cat"] }, Buffer.from("in"))).n).toBe(8);
  expect([read("req-8.in"), read("req-8.ctl")]).toEqual(["in", '{"action":"eof","bytes":2}\n']);
  expect((await launcher.submit({ argv: ["cat"] })).n).toBe(9);
});

test.for([1, 2, 3, 64, 777])("it finds the end of %i numbers that were taken since the last beat", async (taken) => {
  const { launcher, write } = await launched();
  for (let n = 5; n < 5 + taken; n++) write(`req-${n}.json`, "");
  const stat = vi.spyOn(launcher.folder, "stat");
  expect((await launcher.submit({ argv: ["true"] })).n).toBe(5 + taken);
  expect(stat.mock.calls.length).toBeLessThan(50);
});

test("it waits for the result and the counted bytes that a share shows late, and then collects the files", async () => {
  const { follow, write, pass, names } = await launched();
  const followed = await follow();
  const late = { "req-5.out": "ab", "req-5.exit": "3\n", "req-5.result": result(4) };
  for (const [name, text] of Object.entries(late)) {
    write(name, text);
    await pass(200);
    expect(followed).toMatchObject({ output: "ab", end: undefined });
  }
  write("req-5.out", "abcd");
  await pass(200);
  expect(followed).toMatchObject({ output: "abcd", end: { exit: 3 } });
  expect(names()).toEqual(["req-5.exit", "req-5.json"]);
});

test("it renews its lease while the beat changes, and aborts once that has been still for seven seconds", async () => {
  const { follow, beat, pass, read } = await launched();
  const followed = await follow({ leaseMs: 10_000 });
  for (let second = 0; second < 10; second++) await pass(1000).then(() => beat());
  expect(read("req-5.ctl")).toBe('{"action":"renew"}\n'.repeat(5));
  await pass(6000);
  expect(followed.end).toBeUndefined();
  await pass(2000);
  expect([followed.end.code, read("req-5.ctl")]).toEqual(["no_watcher", expect.stringMatching(/"abort"}\n$/)]);
});

test("a durable request waits orphanMs longer", async () => {
  const { launcher, follow, pass } = await launched();
  const followed = await follow({ durable: true });
  await pass(26_000);
  expect([followed.end, launcher.inGap]).toEqual([undefined, true]);
  await pass(2000);
  expect(followed.end.code).toBe("no_watcher");
});

test("an answer from another session is not trusted", async () => {
  const { follow, write, beat, pass } = await launched();
  const followed = await follow();
  beat({ session: "two" });
  write("req-5.result", result(0));
  write("req-5.exit", "3\n");
  await pass(500);
  expect(followed.end).toMatchObject({ code: "interrupted", message: expect.stringContaining("new session") });
});

test("a request that waits is reported once", async () => {
  const { launcher, follow, beat, pass } = await launched();
  launcher.onWait = vi.fn();
  await follow();
  beat({ next: 6, waits: { sandbox: "a free sandbox" } });
  await pass(2000);
  expect(launcher.onWait.mock.calls).toEqual([["request 5 waits for a free sandbox"]]);
});

test("input waits while the command is far behind", async () => {
  const { follow, write, pass } = await launched();
  const { exchange } = await follow({ stdin: true, progress: true });
  const written = vi.fn();
  exchange.write(Buffer.alloc(33 * 2 ** 20)).then(written);
  await pass(500);
  expect(written).not.toHaveBeenCalled();
  write("req-5.progress", `{"inBytes":${32 * 2 ** 20}}\n`);
  await pass(500);
  expect(written).toHaveBeenCalled();
});
