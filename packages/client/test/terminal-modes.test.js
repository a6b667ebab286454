import fc from "fast-check";
import { expect, test } from "vitest";
import { cuts, holds, inChunks } from "../../protocol/test/seeded.js";
import { SequenceBuffer } from "../src/emulator/sequence-buffer.ts";
import { TerminalModes } from "../src/emulator/terminal-modes.ts";

function resetAfter(text, at = []) {
  const modes = new TerminalModes();
  const sequences = new SequenceBuffer();
  for (const chunk of inChunks(Buffer.from(text), at)) modes.see(sequences.push(chunk));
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

test("what is on now can be put on again in another terminal, apart from the screen and the style", () => {
  const modes = new TerminalModes();
  modes.see(Buffer.from("\x1b[?1049h\x1b[?25l\x1b[?1002;1006h\x1b[?1002l\x1b[>1u\x1b[>5u\x1b[<u\x1b[2;9r\x1b[31m"));
  expect(modes.restore).toBe("\x1b[?25l\x1b[?1006h\x1b7\x1b[2;9r\x1b8\x1b[>1u");
});
