import fc from "fast-check";
import { expect, test } from "vitest";
import { bounded, Capture } from "../src/sdk/capture.ts";
import { ShellTurn } from "../src/sdk/shell-turn.ts";

const SEEDED = { seed: 5, numRuns: 300 };
const piece = fc.string({ unit: fc.constantFrom("a", "é", "€", "😀", "\x1b", "_"), maxLength: 80, size: "max" });

test("a capture keeps what fits, and otherwise a true start and end that account for every byte", () => {
  const property = fc.property(fc.array(piece, { maxLength: 30 }), fc.integer({ min: 0, max: 900 }), (pieces, most) => {
    const capture = new Capture(most);
    for (const one of pieces) capture.add(one);
    const [whole, text] = [pieces.join(""), capture.text()];
    expect(capture.truncated).toBe(Buffer.byteLength(whole) > most);
    expect(Buffer.byteLength(text)).toBeLessThanOrEqual(most);
    if (!capture.truncated) expect(text).toBe(whole);
    const [head, omitted, tail = ""] = text.split(/\n\[… (\d+) bytes left out …\]\n/);
    expect(whole.startsWith(head) && whole.endsWith(tail)).toBe(true);
    if (omitted) expect(Buffer.byteLength(head + tail) + Number(omitted)).toBe(Buffer.byteLength(whole));
  });
  fc.assert(property, SEEDED);
});

test("a text that is cut twice still accounts for every byte", () => {
  const [head, omitted, tail] = bounded(bounded("x".repeat(100_000), 2000), 1000).split(/\n\[… (\d+) .*\n/);
  expect(head.length + Number(omitted) + tail.length).toBe(100_000);
});

test("a capture of bytes keeps exactly their start", () => {
  const capture = new Capture(300, false);
  for (const fill of [0x80, 0x81]) capture.add(Buffer.alloc(200, fill));
  expect(capture.bytes()).toEqual(Buffer.concat([Buffer.alloc(200, 0x80), Buffer.alloc(100, 0x81)]));
});

test("a shell's marker is found wherever the chunks end", () => {
  const property = fc.property(piece, piece, fc.integer({ min: 1, max: 60 }), (before, after, size) => {
    const turn = new ShellTurn(10_000);
    const secret = /(\w{16}) (\w{16})/.exec(turn.script("true", 0)).slice(1).join("");
    const characters = [...`${before}\x1b_${secret}:042\x1b\\${after}`];
    let rest = "";
    for (let at = 0; at < characters.length; at += size) {
      const chunk = characters.slice(at, at + size).join("");
      rest += turn.exitCode === undefined ? turn.add(chunk) : chunk;
    }
    expect([turn.output.text(), turn.exitCode, rest]).toEqual([before, 42, after]);
  });
  fc.assert(property, SEEDED);
});
