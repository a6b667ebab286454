import { expect, test, vi } from "vitest";
import { Lookups } from "../src/upstream/lookups.ts";

test("answers come back in one spelling, without a zone", async () => {
  const lookups = new Lookups(async () => ["::ffff:127.0.0.1", "127.0.0.1", "FE80:0::1%eth0"], 1);
  expect(await lookups.addressesOf("a.test", 30_000)).toEqual(["127.0.0.1", "fe80::1"]);
});

test("look-ups that get no answer are shared by name and limited in number", async () => {
  const resolver = vi.fn(() => new Promise(() => {}));
  const lookups = new Lookups(resolver, 2);
  for (const name of ["a.test", "a.test", "b.test"]) {
    await expect(lookups.addressesOf(name, 1)).rejects.toMatchObject({
      code: "unresolved",
      message: `cannot resolve ${name}: no answer in 1 ms`,
    });
  }
  await expect(lookups.addressesOf("c.test", 1)).rejects.toMatchObject({ code: "too_many_connections" });
  expect(resolver.mock.calls).toEqual([["a.test"], ["b.test"]]);
});
