import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { fakeRegistry } from "./fake-sandboxes.js";

beforeEach(() =>
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "performance"] }),
);
afterEach(() => vi.useRealTimers());

const pass = (ms = 1000) => vi.advanceTimersByTimeAsync(ms);
const homesOf = (guests) => guests.map(({ spec }) => spec.home).sort();

async function warmed(options) {
  const world = fakeRegistry({ warm: 1, ...options });
  world.registry.keepWarm(world.kind());
  await pass();
  return world;
}

test("a spare serves one request of its own kind after a ping, and is replaced", async () => {
  const { acquire, guests } = await warmed();
  const [spare] = guests;
  expect((await acquire("other")).link.guest).not.toBe(spare);
  expect((await acquire()).link.guest).toBe(spare);
  expect(spare.asked.map(({ kind }) => kind)).toEqual(["hello", "ping"]);
  await pass();
  expect(homesOf(guests)).toEqual(["one", "one", "other", "other"]);
});

test.for([
  ["has died", (guest) => guest.die()],
  ["is outdated", (guest) => Object.assign(guest, { isOutdated: true })],
  ["does not answer", (guest) => Object.assign(guest, { deaf: true })],
])("a spare that %s is ended, and the request gets another", async ([, spoil]) => {
  const { acquire, guests } = await warmed();
  spoil(guests[0]);
  const taking = acquire();
  await pass(3000);
  expect((await taking).link.guest).not.toBe(guests[0]);
  expect(guests[0].kills).toHaveLength(1);
});

test("the kinds that were used last keep their spares within the total, and none keeps them when idle", async () => {
  const { registry, kind, living } = await warmed({ warmTotal: 2, warmIdleMs: 60_000 });
  for (const home of ["two", "three"]) registry.keepWarm(kind(home));
  await pass();
  expect(homesOf(living())).toEqual(["three", "two"]);
  await pass(61_000);
  expect(living()).toEqual([]);
});

test("after a spare fails to start, none is tried until the next request", async () => {
  const world = fakeRegistry({ warm: 1 });
  world.beforeStart = vi.fn().mockRejectedValueOnce(new Error("no room"));
  world.registry.keepWarm(world.kind());
  await pass(10_000);
  expect(world.starts).toBe(1);
  await world.acquire();
  await pass();
  expect(world.living()).toHaveLength(2);
});

test("a request takes the sandbox that was started ahead for it, and can cut that start short", async () => {
  const world = fakeRegistry();
  world.beforeStart = (signal) =>
    new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  world.registry.startAhead(world.kind());
  await pass();
  const stopper = new AbortController();
  const taking = world.registry.acquire(world.kind(), stopper.signal);
  stopper.abort(new Error("cancelled"));
  await expect(taking).rejects.toThrow("cancelled");
  expect(world.starts).toBe(1);
});
