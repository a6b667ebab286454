import fc from "fast-check";
import { expect, test } from "vitest";
import { cuts, inChunks } from "../../protocol/test/seeded.js";
import { Screen } from "../src/emulator/screen.ts";

test("a sequence with an absurd count is dropped, and an ordinary one is carried out", async () => {
  const screen = new Screen({ cols: 80, rows: 24 });
  await screen.draw(Buffer.from(`a${[..."bILMSTZ@PX"].map((final) => `\x1b[2147483647${final}`).join("")}b\x1b[3b`));
  expect(await screen.text()).toBe("abbbb");
});

test("a picture taken at any moment, and the output from its offset on, give the same screen", async () => {
  const output = Buffer.from(`\x1b]0;${"title ".repeat(200)}\x1b\\\x1b[31mé€😀\x1b[m\r\nnext\x1b[1;9Hend`);
  const property = fc.asyncProperty(cuts, async (at) => {
    const first = new Screen({ cols: 20, rows: 5 });
    for (const chunk of inChunks(output, at).slice(0, -1)) await first.draw(chunk);
    const picture = await first.picture();
    const second = new Screen(picture);
    await second.draw(output.subarray(picture.offset));
    expect([await second.text(), second.offset]).toEqual([await whole.text(), output.length]);
  });
  const whole = new Screen({ cols: 20, rows: 5 });
  await whole.draw(output);
  await fc.assert(property, { seed: 5, numRuns: 100 });
});
