import { applyPatch } from "diff";
import { expect, test } from "vitest";
import { patchOf } from "../src/history/patch.ts";

const sideOf = (text) => ({ kind: "file", mode: 0o644, size: text.length, id: text });

test("each edit among repeated lines gives a patch at the right line, with all its context", () => {
  const lines = [..."aaaaaabababababcaaaaaa"].map((letter) => `${letter}\n`);
  const edited = (all, at, gone, text) => [...all.slice(0, at), text, ...all.slice(at + gone)];
  const before = lines.join("");
  for (let at = 0; at <= lines.length; at++)
    for (const first of [lines, edited(lines, 0, 1, "z\n")])
      for (const [gone, text] of [
        [0, "a\n"],
        [0, "a\nb\n"],
        [1, ""],
        [1, "é"],
      ]) {
        const after = edited(first, at, gone, text).join("");
        if (after === before) continue;
        const change = { path: "f", before: sideOf(before), after: sideOf(after) };
        const patch = patchOf((_, { id }) => Buffer.from(id), change).lines;
        expect(applyPatch(before, `${patch.join("\n")}\n`)).toBe(after);
        const [start, count] = patch
          .findLast((line) => line[0] === "@")
          .match(/\d+/g)
          .map(Number);
        const context = patch
          .filter((line) => line[0] !== "\\")
          .slice(-3)
          .filter((line) => line[0] === " ");
        expect(start + count > lines.length || context.length === 3).toBe(true);
        const old = patch.slice(patch.findLastIndex((line) => line[0] === "@")).filter((line) => /^[ -]/.test(line));
        expect(old.map((line) => `${line.slice(1)}\n`)).toEqual(lines.slice(start - 1, start - 1 + count));
      }
});
