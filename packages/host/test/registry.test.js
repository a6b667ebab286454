import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { scratch, until } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { PosternError } from "../../protocol/src/errors.ts";
import { recordOf } from "../src/sandboxes/sandbox.ts";
import { fakeRegistry } from "./fake-sandboxes.js";

test("a sandbox is greeted and equipped before it is given out, and killed once however often it is released", async () => {
  const { registry, acquire, guests, removedFolders } = fakeRegistry();
  registry.equip(({ link }) => link.lend({}));
  const sandbox = await acquire();
  expect(guests[0].asked.map(({ kind }) => kind)).toEqual(["hello", "lend"]);
  expect(sandbox.link.lost.aborted).toBe(false);
  await Promise.all([registry.release(sandbox), registry.release(sandbox, new PosternError("timeout", "late"))]);
  expect([guests[0].kills, removedFolders, sandbox.link.lost.aborted]).toEqual([["gently"], [sandbox.id], true]);
});

test("a guest that dies is released, with its own reason", async () => {
  const { acquire, guests } = fakeRegistry();
  const { link } = await acquire();
  guests[0].die();
  await once(link.lost, "abort");
  expect([link.lost.reason.message, guests[0].kills]).toEqual(["it died", ["at once"]]);
});

test("a sandbox that may still run keeps its temporary folders", async () => {
  const { registry, acquire, guests, removedFolders } = fakeRegistry();
  const sandbox = await acquire();
  guests[0].confirms = false;
  await registry.release(sandbox);
  expect(removedFolders).toEqual([]);
});

test("a start that fails, in the runner or in a later step, leaves neither a guest nor a folder", async () => {
  const world = fakeRegistry();
  world.beforeStart = vi.fn().mockRejectedValueOnce(new Error("no room"));
  await expect(world.acquire()).rejects.toMatchObject({ code: "engine_unavailable", message: "no room" });
  world.registry.equip(() => Promise.reject(new Error("no port")));
  await expect(world.acquire()).rejects.toMatchObject({ code: "sandbox_lost", message: "no port" });
  await world.registry.close();
  expect([world.living(), world.removedFolders.length]).toEqual([[], 2]);
});

test("closing waits for a start that is under way, kills its guest, and starts no more", async () => {
  const world = fakeRegistry();
  world.beforeStart = (signal) => once(signal, "abort");
  const outcome = world.acquire().catch((error) => error);
  await vi.waitUntil(() => world.starts === 1);
  await world.registry.close();
  expect([world.guests.length, world.living()]).toEqual([1, []]);
  expect(await outcome).toBeInstanceOf(PosternError);
  await expect(world.acquire()).rejects.toMatchObject({ code: "interrupted" });
});

test("a durable sandbox outlasts its registry, and the next one rejoins and ends it", async () => {
  const first = fakeRegistry();
  const sandbox = await first.acquire("one", { durable: true });
  await first.registry.endure(sandbox);
  await first.registry.close();
  expect([first.guests[0].kills, first.removedFolders]).toEqual([["let go"], []]);

  const next = fakeRegistry();
  const rejoined = await next.registry.rejoin(recordOf(sandbox), sandbox.kind);
  await next.registry.release(rejoined);
  const { asked, kills } = rejoined.link.guest;
  expect([asked.at(-1), kills, next.removedFolders]).toEqual([
    { kind: "endure", orphanMs: 0 },
    ["gently"],
    [sandbox.id],
  ]);
});

test("a sandbox that is rejoined gets the proxy's certificates as they are now, and each later change", async () => {
  const proxyFolder = scratch(testCleanup());
  const offer = (name) =>
    writeFileSync(join(proxyFolder, "egress.offer"), JSON.stringify({ certificates: [name], variables: {} }));
  const sandbox = await fakeRegistry().acquire("one", { durable: true });
  offer("made while no watcher ran");
  const { link } = await fakeRegistry({ proxyFolder }).registry.rejoin(recordOf(sandbox), sandbox.kind);
  const trusted = () => link.guest.asked.findLast(({ kind }) => kind === "lend")?.certificates;
  expect(trusted()).toEqual(["made while no watcher ran"]);
  offer("made later");
  await until(() => trusted()[0] === "made later");
});
