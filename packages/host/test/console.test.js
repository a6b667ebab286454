import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { linesByLauncher } from "../../../test/journal/rig.js";
import { ConsoleWriter } from "../src/console/console-writer.ts";
import { SharedView } from "../src/console/shared-view.ts";
import { Wording } from "../src/console/wording.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** A console whose reader takes `room` bytes a write. */
function newScreen() {
  const screen = { text: "", room: Number.POSITIVE_INFINITY };
  const writer = new ConsoleWriter((bytes) => {
    screen.text += bytes.subarray(0, screen.room).toString("latin1");
    return Math.min(screen.room, bytes.length);
  });
  const view = new SharedView({ writer, wording: new Wording(false), colours: true });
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

test("the output that waits is bounded: past that a run keeps its end, unless it is small or has the screen", () => {
  const screen = newScreen();
  const lines = (word, count) => `${word.padEnd(1023)}\n`.repeat(count);
  const [first, ...others] = Array.from({ length: 35 }, (_, n) => screen.run(n));
  const [late, small] = others.splice(32);
  for (const run of others) run.print("\x07".repeat(2 ** 20));
  late.print(`${lines("late", 100)}last\n`);
  small.print(lines("small", 3));
  first.print(lines("first", 100));
  for (const run of [first, ...others, late, small]) run.end();
  vi.runAllTimers();
  expect(screen.text.match(/bytes left out/g)).toHaveLength(1);
  expect(screen.text).toMatch(/bytes left out.*\nlast\n--- #33 exit 0/s);
  expect([/^first/gm, /^small/gm].map((line) => screen.text.match(line).length)).toEqual([100, 3]);

  const [holder, waiting] = [35, 36].map(screen.run);
  waiting.print(lines("again", 100));
  for (const run of [holder, waiting]) run.end();
  vi.runAllTimers();
  expect(screen.text.match(/^again/gm)).toHaveLength(100);
});

test("a stalled console keeps a bounded backlog, and says what it left out", () => {
  const screen = newScreen();
  screen.room = 0;
  for (let n = 0; n < 2500; n++) {
    const run = screen.run(n);
    run.print(`${"x".repeat(5000)}\n`);
    run.end();
  }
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
  const property = fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
    const screen = newScreen();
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
    expect(screen.text.split(" exit 0 ").length - 1).toBe(runs.size);
  });
  fc.assert(property, { seed: 20260521, numRuns: 60 });
});
