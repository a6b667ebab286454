import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { LINK_SOCKET, Multiplexer } from "@postern/protocol";
import { socketAddress } from "@postern/system";
import { expect, test } from "vitest";
import { isRoot, scratch } from "../../../test/rig/scratch.js";
import { skipAll, testCleanup } from "../../../test/rig/suites.js";
import { frameHeader, frameWriter } from "../../protocol/src/frames.ts";
import { DirectLink, provideLinksFolder } from "../src/link/direct-link.ts";
import { GuestLink } from "../src/link/guest-link.ts";

skipAll(process.platform !== "linux" && "only on Linux does a sandbox share the watcher's kernel");

/** The watcher's end of a link whose path is too long for a socket's address, and a way to dial it as a guest does. */
function listening() {
  const cleanup = testCleanup();
  const links = provideLinksFolder(join(scratch(cleanup), "long".repeat(30)));
  const direct = DirectLink.open(links);
  cleanup.add(() => direct.destroy());
  const link = new GuestLink({
    read: (listener) => direct.read(listener),
    write: (header, payload) => direct.write(header, payload),
    ended: new Promise(() => {}),
  });
  function dial() {
    const socket = connect(
      socketAddress(join(direct.mount.source, LINK_SOCKET), { once: (_, end) => cleanup.add(end) }),
    );
    cleanup.add(() => socket.destroy());
    return socket.on("error", () => {});
  }
  return { links, direct, link, dial };
}

function guestOn(socket, accept) {
  const guest = new Multiplexer({ side: "guest", write: frameWriter(socket), accept });
  socket.on("data", (chunk) => guest.push(chunk));
}

test("a guest hears what was sent before it dialled, and by then its socket is gone", async () => {
  const { links, link, dial } = listening();
  const answer = link.ask({ kind: "ping" }, 60_000);
  guestOn(dial(), (channel) => channel.close({ exit: readdirSync(links).length }));
  expect(await answer).toEqual({ exit: 0 });
});

test("a guest that never dials is given up, and leaves no socket", async () => {
  const { links, direct, link } = listening();
  await expect(link.ask({ kind: "ping" }, 1)).rejects.toThrow("the guest did not answer");
  direct.end();
  expect(readdirSync(links)).toEqual([]);
});

const closedChannelFrame = Buffer.concat([frameHeader(3, 2, 65_536), Buffer.alloc(65_536)]);

test.for([
  ["garbage", Buffer.from("garbage-on-the-stream")],
  ["an endless frame", frameHeader(3, 1, 2 ** 31 - 1)],
  ["a channel of its own", Buffer.concat([frameHeader(1, 2, 2), Buffer.from("{}")])],
  ["frames for a closed channel", Buffer.concat(Array(300).fill(closedChannelFrame))],
])("%s on a direct link costs only that sandbox", async ([, bytes]) => {
  const [broken, bystander] = [listening(), listening()];
  guestOn(bystander.dial(), (channel) => channel.close({ exit: 0 }));
  broken.dial().write(bytes);
  await once(broken.link.lost, "abort");
  expect(broken.link.lost.reason).toMatchObject({ code: "sandbox_lost", message: expect.stringContaining("garbled") });
  expect(await bystander.link.ask({ kind: "ping" }, 60_000)).toEqual({ exit: 0 });
});

test("a guest that stops reading its direct link is cut off before the watcher's memory fills", async () => {
  const { links, link, dial } = listening();
  dial().pause();
  await expect.poll(() => readdirSync(links)).toEqual([]);
  const piece = Buffer.alloc(2 ** 20);
  for (let sent = 0; sent < 70; sent++) link.open({ kind: "ping" }).write(piece);
  expect(link.lost.reason.message).toContain("the guest stopped reading");
});

test("a watcher removes the links that killed ones left, and starts in spite of one that it cannot remove", () => {
  const state = scratch(testCleanup());
  const [left, starting, others] = ["left", "starting", "others"].map((name) => join(state, "links", name));
  for (const folder of [left, starting, others]) {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, LINK_SOCKET), "");
    if (folder !== starting) utimesSync(folder, 0, 0);
  }
  chmodSync(others, 0o555);
  try {
    provideLinksFolder(state);
    expect([left, starting, others].map(existsSync)).toEqual([false, true, !isRoot]);
  } finally {
    if (existsSync(others)) chmodSync(others, 0o755);
  }
});
