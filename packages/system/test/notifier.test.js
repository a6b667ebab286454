import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Notifier } from "../src/mailbox/notifier.ts";

beforeEach(() => {
  vi.useFakeTimers({ now: 0 });
  vi.spyOn(process, "uptime").mockImplementation(() => Date.now() / 1000);
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** A notifier whose events the test sends. Only the name "mine" is of use to it. */
function notified(options) {
  const seen = { names: [], looks: [], warnings: [], subscribed: false, found: false };
  const notifier = new Notifier(undefined, {
    subscribe(_, send, fail) {
      Object.assign(seen, { subscribed: true, send, fail });
      return () => Object.assign(seen, { subscribed: false });
    },
    changed: (name) => seen.names.push(name) && name === "mine",
    look: (blind) => seen.looks.push(blind) && seen.found,
    warn: (message) => seen.warnings.push(message),
    ...options,
  });
  /** Whether each look in that time did without events. */
  function looksIn(ms) {
    seen.looks.length = 0;
    vi.advanceTimersByTime(ms);
    return [...seen.looks];
  }
  return { notifier, seen, looksIn };
}

test("it polls until an event proves useful, and again once a look finds what no event told", () => {
  const { seen, looksIn } = notified();
  expect(looksIn(1000)).toEqual(Array(20).fill(true));
  for (const name of ["mine", "other", "mine"]) seen.send(name);
  looksIn(50);
  expect(seen.names).toEqual(["mine", "other"]);
  expect(looksIn(1000)).toEqual(Array(10).fill(false));
  seen.found = true;
  looksIn(100);
  seen.found = false;
  expect(looksIn(100)).toEqual(Array(25).fill(true));
});

test("without events it looks often for half a second after it is told to expect news, and less often while idle", () => {
  let idle = false;
  const { notifier, looksIn } = notified({ subscribe: undefined, isIdle: () => idle });
  notifier.expectNews();
  expect([looksIn(500).length, looksIn(500).length]).toEqual([125, 10]);
  idle = true;
  expect(looksIn(1000)).toHaveLength(10);
});

test("events that fail are reported, and polling takes over", () => {
  const { seen, looksIn } = notified();
  seen.send("mine");
  looksIn(50);
  seen.fail(new Error("ENOSPC: no watches left, watch '/mailbox'"));
  expect(seen.warnings).toEqual([expect.stringContaining("(ENOSPC: no watches left), so the mailbox is polled")]);
  expect(looksIn(100)).toEqual([true]);
});

test("a flood turns events off for a second", () => {
  const { seen, looksIn } = notified();
  for (let sent = 0; seen.subscribed && sent < 100_000; sent++) seen.send("mine");
  expect([new Set(looksIn(999)), seen.subscribed, seen.names]).toEqual([new Set([true]), false, []]);
  looksIn(1);
  expect(seen.subscribed).toBe(true);
});

test("one launcher of many does without events that are all for others, and subscribes again later", () => {
  const { seen, looksIn } = notified({ oneOfMany: true });
  for (let n = 0; n < 400; n++) seen.send(`other-${n}`);
  expect([looksIn(1000).length > 0, seen.subscribed]).toEqual([true, false]);
  looksIn(10_000);
  expect(seen.subscribed).toBe(true);
});

test("after close nothing is looked at or passed on", () => {
  const { notifier, seen, looksIn } = notified();
  seen.send("mine");
  notifier.close();
  expect([looksIn(5000), seen.names, seen.subscribed]).toEqual([[], [], false]);
});
