import fc from "fast-check";
import { expect, test } from "vitest";
import { cuts, holds, inChunks } from "../../protocol/test/seeded.js";
import { TerminalModes } from "../src/terminal/modes.ts";

function resetAfter(text, at = []) {
  const modes = new TerminalModes();
  for (const chunk of inChunks(Buffer.from(text), at)) modes.see(chunk);
  return modes.reset;
}

test("a program that cleans up after itself gets nothing added", () => {
  expect(resetAfter("\x1b[?1049h\x1b[?25l\x1b[31mx\x1b[m\x1b[>1u\x1b[<u\x1b[?25h\x1b[?1049l")).toBe("");
});

test("what was left on is undone in reverse, wherever the chunks end", () => {
  holds(
    fc.property(cuts, (at) => {
      const reset = resetAfter("é\x1b[?1049h\x1b[?25l\x1b[?1000;1006h\x1b[>1u\x1b=\x1b[1;31mtext", at);
      expect(reset).toBe("\x1b[<1u\x1b[0m\x1b>\x1b[?1006l\x1b[?1000l\x1b[?25h\x1b[?1049l");
    }),
  );
});
