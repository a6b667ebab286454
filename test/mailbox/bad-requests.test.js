import { appendFileSync, closeSync, openSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { prepare } from "../rig/platforms/local.js";
import { Cleanup, until } from "../rig/scratch.js";
import { Site } from "../rig/site.js";
import { newSite } from "../rig/suites.js";

const cleanup = new Cleanup();
const site = new Site(cleanup);
beforeAll(() => {
  prepare(site);
  return site.start();
});
afterAll(() => cleanup.run());

const TRUE = ["true"];

describe("a bad request is refused by its cause, and the next is served", () => {
  test.for([
    ["{nope}", "not valid JSON at line 1"],
    ['{"argv": ["true"', "ends before"],
    ["{“argv”: [“true”]}", "straight double quotes"],
    ['{"argv":["true"],"argv":["false"]}', '"argv" twice'],
    [String.raw`{"argv":["true"],"\u0061rgv":["false"]}`, '"argv" twice'],
    [String.raw`{"argv":["true"],"env":{"A":"1","\u0041":"2"}}`, '"A" twice'],
    [Buffer.from('{"argv":["caf\xe9"]}', "latin1"), "not valid UTF-8"],
    [`${"[".repeat(100_000)}${"]".repeat(100_000)}`, "limits.requestDepth"],
    [JSON.stringify({ argv: ["x".repeat(5_000_000)] }), "limits.requestBytes"],
    ["[]", "must be an object"],
    [{}, "argv is required"],
    [{ argv: [] }, "argv must not be empty"],
    [{ argv: [""] }, "argv[0] must not be empty"],
    [{ argv: "ls -l" }, "argv must be an array"],
    [{ argv: ["a", "b\0"] }, "argv[1] must not contain a NUL byte"],
    [{ argv: TRUE, env: { A: 1 } }, "env.A must be a string"],
    [{ argv: TRUE, env: { "A=B": "" } }, "env.A=B is not a variable name"],
    [{ argv: TRUE, mounts: ["/"] }, 'unknown field "mounts"'],
    [{ argv: TRUE, privileged: true, image: "x" }, '"privileged", "image"'],
    [{ argv: TRUE, "\x1b]0;x\x07": 1 }, '"\\x1b]0;x\\x07"'],
    [{ argv: TRUE, home: "../x" }, 'home "../x" is not allowed'],
    [{ argv: TRUE, home: "state/sandbox/.." }, "home"],
    [{ argv: TRUE, home: "state/sandbox/a/b" }, "home"],
    [{ argv: TRUE, home: "state/sandbox/a\n" }, "home"],
    [{ argv: TRUE, timeoutMs: -1 }, "timeoutMs must be at least 1"],
    [{ argv: TRUE, terminal: { cols: 80, rows: 24 } }, "terminal needs"],
    [{ argv: TRUE, sandbox: 123_456 }, "sandbox 123456 is not open"],
    [{ op: "mount" }, "op must be"],
    [{ op: "cancel", target: 123_456 }, "target 123456"],
  ])("%#: $1", async ([request, cause]) => {
    const answer = await site.ask(request);
    expect(answer).toMatchObject({ exit: 125, error: "invalid_request", out: "", err: expect.stringContaining(cause) });
    expect(answer.err).toBe(`postern: ${answer.message}\n`);
    expect((await site.ask({ argv: TRUE })).exit).toBe(0);
  });

  test("one that never stops growing", async () => {
    const n = site.send('{"argv": ["');
    const fd = openSync(site.path(`req-${n}.json`), "a");
    const timer = setInterval(() => appendFileSync(fd, "x"), 20);
    onTestFinished(() => {
      clearInterval(timer);
      closeSync(fd);
    });
    expect((await site.ask({ argv: TRUE })).exit).toBe(0);
    expect(await site.answer(n)).toMatchObject({ exit: 125, error: "invalid_request" });
  });

  test.for([
    ["not json\n", "not JSON"],
    ['{"action":"detonate"}\n', "action must be"],
    ['{"action":"signal","signal":"SIGWHAT"}\n', "signal must be"],
    ["x".repeat(2000), "longer than"],
  ])("a bad control, %#", async ([line, cause]) => {
    const n = site.send({ argv: ["sh", "-c", "echo up; exec sleep 600"] });
    await site.printed(n, "up");
    appendFileSync(site.path(`req-${n}.ctl`), line);
    expect(await site.answer(n)).toMatchObject({ exit: 125, out: "up\n", message: expect.stringContaining(cause) });
  });
});

const utf16 = (text) => Buffer.from(text, "utf16le");
const SAVED_AS = {
  "a byte order mark": (text) => `\ufeff${text}`,
  "CRLF and blank lines": (text) => `\r\n\r\n${text.replaceAll("\n", "\r\n")}\r\n\r\n`,
  "UTF-16 from PowerShell": (text) => utf16(`\ufeff${text}\r\n`),
  "big-endian UTF-16": (text) => utf16(`\ufeff${text}`).swap16(),
  "UTF-16 with no mark": utf16,
};

describe("files as people write them", () => {
  test.for(Object.entries(SAVED_AS))("a request, a config and done work with %s", async ([, save]) => {
    const own = await newSite("local", "postern é: ");
    writeFileSync(`${own.dir}/my config.json`, save(JSON.stringify({ env: { WORD: "né" } }, null, 2)));
    await own.start(["--config", `${own.dir}/my config.json`]);
    const request = JSON.stringify({ argv: ["sh", "-c", 'echo "é$WORD"'], inherit: true }, null, 2);
    expect(await own.ask(Buffer.from(save(request)))).toMatchObject({ exit: 0, out: "éné\n" });
    writeFileSync(own.path("done"), save("7"));
    expect(await own.watcher.ended).toBe(7);
  });

  test("a request that is written in place, in pieces, runs once it is whole", async () => {
    const n = site.number();
    const bytes = Buffer.from('{"argv": ["echo", "é"]}');
    for (const piece of [Buffer.alloc(0), bytes.subarray(0, 20), bytes.subarray(20)]) {
      appendFileSync(site.path(`req-${n}.json`), piece);
      // The watcher has seen this piece once it has answered something later.
      await site.ask("[]");
    }
    expect(await site.answer(n)).toMatchObject({ exit: 0, out: "é\n" });
  });

  test("a done that is written in place is reread until it has its code", async () => {
    const own = await newSite();
    await own.start();
    writeFileSync(own.path("done"), "");
    await until(() => own.host().state === "ending");
    appendFileSync(own.path("done"), "12\n");
    expect(await own.watcher.ended).toBe(12);
  });
});
