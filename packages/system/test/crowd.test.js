import { expect, test } from "vitest";
import { Crowd } from "../src/mailbox/notifier.ts";

/** Whether 2,000 events, this many milliseconds apart and one in `every` of use, make a crowd. */
function isCrowd(apartMs, every) {
  const crowd = new Crowd();
  return Array.from({ length: 2000 }, (_, n) => crowd.count(n % every === 0, n * apartMs)).includes(true);
}

test("a launcher gives up events only when they come fast, and are nearly all for others", () => {
  expect([isCrowd(0.2, 600), isCrowd(0.2, 8), isCrowd(150, 600)]).toEqual([true, false, false]);
});
