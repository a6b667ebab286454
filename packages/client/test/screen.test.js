import { expect, test } from "vitest";
import { Screen } from "../src/sdk/screen.ts";

test("a sequence with an absurd count is dropped, and an ordinary one is carried out", async () => {
  const screen = new Screen(80, 24, () => {});
  await screen.write(`a${[..."bILMSTZ@PX"].map((final) => `\x1b[2147483647${final}`).join("")}b\x1b[3b`);
  expect(await screen.text()).toBe("abbbb");
});
