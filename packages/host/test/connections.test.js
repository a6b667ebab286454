import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch, until } from "../../../test/rig/scratch.js";
import { skipAll, testCleanup } from "../../../test/rig/suites.js";
import { startRelay } from "../../guest/src/network/relay.ts";
import { Multiplexer } from "../../protocol/src/multiplexer.ts";
import { dialProxy, OUTGOING } from "../src/link/connections.ts";
import { GuestLink } from "../src/link/guest-link.ts";

skipAll(process.platform !== "linux" && "the watcher reaches the proxy's socket through /proc");

/** A watcher's sandbox and the guest's end of its stream, joined in this process. */
function joined(folder) {
  let toWatcher;
  const later = (deliver) => (header, payload) => {
    setImmediate(deliver, Buffer.concat([header, payload]));
    return 0;
  };
  const guest = new Multiplexer({ side: "guest", write: later((bytes) => toWatcher(bytes)) });
  const sandbox = new GuestLink({
    read(listener) {
      toWatcher = listener;
    },
    write: later((bytes) => guest.push(bytes)),
    ended: new Promise(() => {}),
    kill: async () => {},
  });
  if (folder) sandbox.connections.offer("proxy", () => dialProxy(folder));
  testCleanup().add(() => sandbox.cut(new Error("closed")));
  return { guest, sandbox };
}

async function proxyFolder(serve) {
  const cleanup = testCleanup();
  const folder = scratch(cleanup);
  const server = createServer({ allowHalfOpen: true }, (socket) => serve(socket.on("error", () => {})));
  await once(server.listen(join(folder, "egress.sock")), "listening");
  cleanup.add(() => server.close());
  return folder;
}

test("a guest whose runner carries no proxy loses its sandbox by opening a channel", async () => {
  const { guest, sandbox } = joined();
  guest.open({ service: "proxy" });
  await once(sandbox.lost, "abort");
  expect(sandbox.lost.reason.message).toContain("a channel that nobody asked for");
});

test("a carried connection passes on a half-close, and gives its place back", async () => {
  const count = (socket) => {
    let bytes = 0;
    socket.on("data", ({ length }) => {
      bytes += length;
    });
    socket.on("end", () => socket.end(`${bytes}`));
  };
  const { guest } = joined(await proxyFolder(count));
  const { port } = new URL((await startRelay({ port: 0 }, [], (opening) => guest.open(opening))).variables.http_proxy);
  for (const size of [5_000_000, ...Array(OUTGOING.connections + 10).fill(1)]) {
    expect(String(await connect(Number(port), "127.0.0.1").end(Buffer.alloc(size)).toArray())).toBe(`${size}`);
  }
});

test("channels past the bound are closed, and the rest end with the sandbox", async () => {
  const open = new Set();
  const { guest, sandbox } = joined(
    await proxyFolder((socket) => open.add(socket.resume().on("end", () => open.delete(socket)))),
  );
  let refused = 0;
  for (let count = 0; count < OUTGOING.connections + 5; count++)
    guest.open({ service: "proxy" }).listener = { close: () => refused++ };
  await until(() => refused === 5 && open.size === OUTGOING.connections);
  expect(sandbox.lost.aborted).toBe(false);
  await sandbox.cut(new Error("closed"));
  await until(() => open.size === 0);
});
