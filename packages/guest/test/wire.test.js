import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { plainWire } from "../src/wire.ts";

test("a guest leaves when it is never spoken to, and stays through any later silence", () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const [ignored, greeted] = [vi.fn(), vi.fn()];
  const input = new PassThrough();
  plainWire(new PassThrough(), new PassThrough(), () => {}, ignored);
  plainWire(input, new PassThrough(), () => {}, greeted);
  input.emit("data", Buffer.from("hello"));
  vi.runAllTimers();
  expect([ignored.mock.calls.length, greeted.mock.calls.length]).toEqual([1, 0]);
});
