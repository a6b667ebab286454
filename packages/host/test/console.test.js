import { readdirSync } from "node:fs";
import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { linesByLauncher } from "../../../test/journal/rig.js";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { ConsoleWriter } from "../src/console/console-writer.ts";
import { SharedView } from "../src/console/shared-view.ts";
import { SpoolFiles } from "../src/console/spool.ts";
import { Wording } from "../src/console/wording.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** A console whose reader takes `room` bytes a write. */
function newScreen(folder = scratch(testCleanup())) {
  const screen = { text: "", room: Number.POSITIVE_INFINITY, openFiles: 0, folder };
  const writer = new ConsoleWriter((bytes) => {
    screen.text += bytes.subarray(0, screen.room).toString("latin1");
    return Math.min(screen.room, bytes.length);
  });
  const real = new SpoolFiles(folder);
  const files = {
    open() {
      const fd = real.open();
      if (fd !== undefined) screen.openFiles++;
      return fd;
    },
    close(fd) {
      screen.openFiles--;
      real.close(fd);
    },
  };
  const view = new SharedView({ writer, wording: new Wording(false), files, colours: true });
  writer.onDrain = () => view.resume();
  screen.writer = writer;
  screen.run = (n) => {
    const run = view.begin({ n, op: "run", time: "2026-05-21T09:42:18Z", whoami: `w${n}`, cwd: "/", argv: ["x"] });
    return { print: (text) => run.output?.(Buffer.from(text)), end: () => run.end({ exit: 0, durationMs: 1 }) };
  };
  return screen;
}

test("runs print one at a time in order of arrival, whichever ends first", () => {
  const screen = newScreen();
  const runs = [0, 1, 2].map(screen.run);
  for (const n of [2, 1, 0]) {
    runs[n].print(`out${n}`);
    runs[n].end();
    vi.advanceTimersByTime(100);
  }
  const block = (n) => `[2026-05-21T09:42:18Z] w${n}:/ $ x\nout${n}\n--- #${n} exit 0 in 1 ms\n`;
  expect(screen.text).toBe([0, 1, 2].map(block).join(""));
});

test("a run that never stops printing gives way after ten seconds", () => {
  const screen = newScreen();
  const [chatty, short] = [0, 1].map(screen.run);
  short.end();
  const shown = Array.from({ length: 12 }, () => {
    chatty.print("tick\n");
    vi.advanceTimersByTime(900);
    return screen.text.includes("#1 exit");
  });
  expect(shown.indexOf(true)).toBe(11);
});

test("many silent runs hold up another no longer than one does", () => {
  const screen = newScreen();
  for (let n = 0; n < 16; n++) screen.run(n);
  screen.run(16).end();
  vi.advanceTimersByTime(2100);
  expect(screen.text).toContain("#16 exit");
});

test("only output that must wait, and is not small, gets a file, and that has no name", () => {
  const screen = newScreen();
  const [first, small, large] = [0, 1, 2].map(screen.run);
  first.print("a\n".repeat(30_000));
  small.print("b\n");
  expect(screen.openFiles).toBe(0);
  large.print("c\n".repeat(30_000));
  expect([screen.openFiles, readdirSync(screen.folder)]).toEqual([1, []]);
  for (const run of [first, small, large]) run.end();
  vi.runAllTimers();
  expect([screen.openFiles, linesByLauncher(screen.text).w2.length]).toEqual([0, 30_000]);
});

test("without a place to wait, the end of the output is still shown", () => {
  const screen = newScreen(`${scratch(testCleanup())}/missing`);
  const [first, second] = [0, 1].map(screen.run);
  second.print(`${"c\n".repeat(30_000)}last\n`);
  for (const run of [first, second]) run.end();
  vi.runAllTimers();
  expect(screen.text).toMatch(/bytes left out.*\nc\nlast\n--- #1 exit 0/s);
});

test("a stalled console keeps a bounded backlog, and says what it left out", () => {
  const screen = newScreen();
  screen.room = 0;
  for (let n = 0; n < 2500; n++) {
    const run = screen.run(n);
    run.print(`${"x".repeat(5000)}\n`);
    run.end();
  }
  expect(screen.openFiles).toBe(256);
  screen.room = Number.POSITIVE_INFINITY;
  vi.runAllTimers();
  expect(screen.text.match(/ exit 0 /g)).toHaveLength(2000);
  expect(screen.text).toMatch(/left out 500 requests: see postern log\n$/);
});

test("lines that pile up behind a stalled reader are counted", () => {
  const screen = newScreen();
  screen.room = 0;
  for (let count = 0; count < 5000; count++) screen.writer.line(`${"x".repeat(1023)}\n`);
  screen.room = Number.POSITIVE_INFINITY;
  vi.runAllTimers();
  expect([screen.text.length / 1024, screen.writer.takeDropped()]).toEqual([4097, 903]);
});

test("however runs and the reader take turns, each line is shown once, under its own run", () => {
  const step = fc.record({
    n: fc.nat(3),
    lines: fc.constantFrom(0, 1, 2, 600),
    waitMs: fc.constantFrom(0, 0, 5, 1500, 2500),
    room: fc.constantFrom(0, 7, 1e9, 1e9),
  });
  const folder = scratch(testCleanup());
  const property = fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
    const screen = newScreen(folder);
    const [runs, expected] = [new Map(), {}];
    for (const { n, lines, waitMs, room } of steps) {
      if (!runs.has(n)) runs.set(n, screen.run(n));
      const earlier = expected[`w${n}`] ?? [];
      const more = Array.from({ length: lines }, (_, index) => `line ${earlier.length + index} of ${n}`);
      if (lines > 0) expected[`w${n}`] = [...earlier, ...more];
      runs.get(n).print(more.map((line) => `${line}\n`).join(""));
      screen.room = room;
      vi.advanceTimersByTime(waitMs);
    }
    for (const run of runs.values()) run.end();
    screen.room = 1e9;
    vi.runAllTimers();
    expect(linesByLauncher(screen.text)).toEqual(expected);
    expect([screen.text.split(" exit 0 ").length - 1, screen.openFiles]).toEqual([runs.size, 0]);
  });
  fc.assert(property, { seed: 20260521, numRuns: 60 });
});
