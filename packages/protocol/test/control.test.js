import fc from "fast-check";
import { expect, test } from "vitest";
import { ControlParser } from "../src/control.ts";
import { cuts, holds, inChunks, parseAll } from "./seeded.js";

const side = fc.integer({ min: 1, max: 10_000 });
const control = fc.oneof(
  fc.record({ action: fc.constant("eof"), bytes: fc.maxSafeNat() }),
  fc.record({ action: fc.constant("resize"), cols: side, rows: side }),
  fc.record({ action: fc.constant("signal"), signal: fc.constantFrom("SIGINT", "SIGKILL") }),
  fc.record({ action: fc.constantFrom("abort", "renew") }),
);
const ending = fc.constantFrom("\n", "\r\n", "\n\n", " \n");

test("controls survive any chunking, line ending and byte order mark", () => {
  holds(
    fc.property(fc.array(control), ending, fc.constantFrom("", "\ufeff"), cuts, (controls, end, mark, at) => {
      const text = mark + controls.map((one) => JSON.stringify(one) + end).join("");
      expect(parseAll(new ControlParser(), inChunks(Buffer.from(text), at))).toEqual({ items: controls });
    }),
  );
});

test("arbitrary bytes parse the same in any chunks, or fail as an invalid request", () => {
  const line = fc.oneof(control, fc.jsonValue()).map((value) => Buffer.from(`${JSON.stringify(value)}\n`));
  const piece = fc.oneof(
    { arbitrary: line, weight: 5 },
    { arbitrary: fc.uint8Array({ maxLength: 2000, size: "max" }), weight: 1 },
  );
  holds(
    fc.property(fc.array(piece).map(Buffer.concat), cuts, (stream, at) => {
      const whole = parseAll(new ControlParser(), [stream]);
      expect(parseAll(new ControlParser(), inChunks(stream, at))).toEqual(whole);
      expect([undefined, "invalid_request"]).toContain(whole.code);
    }),
  );
});
