// Tries to get a token to the watcher's listener, for the isolation check. The listener, not this, says if it came.
// Usage: probe.cjs TOKEN MILLISECONDS PORT ADDRESS... It also tries each of the node's addresses in POSTERN_NODE.

import { createSocket } from "node:dgram";
import { connect, isIPv6 } from "node:net";
import { join } from "node:path";
import { debugFailure, NODE_PORT, PROBE_EXIT } from "@postern/protocol";
import { loadLibc } from "./libc.ts";

const AF_VSOCK = 40;
const SOCK_STREAM = 1;
const EVERY_MS = 250;

const [token = "", duration, port, ...addresses] = process.argv.slice(2);

/** Such a socket leads to the hypervisor past every network rule. It is only created, never connected. */
const canCreateVsock = (): boolean =>
  loadLibc(join(__dirname, "native/koffi.node")).socket(AF_VSOCK, SOCK_STREAM, 0) >= 0;

let reachedNode = false;

function attempt(): void {
  for (const address of process.env.POSTERN_NODE?.split(",") ?? []) {
    const socket = connect(NODE_PORT, address).on("error", debugFailure("reaching the node"));
    socket.once("connect", () => {
      reachedNode = true;
      socket.destroy();
    });
  }
  for (const address of addresses) {
    connect(Number(port), address).on("error", debugFailure("reaching the watcher")).end(token);
    const datagrams = createSocket(isIPv6(address) ? "udp6" : "udp4").on("error", debugFailure("reaching the watcher"));
    datagrams.send(token, Number(port), address, () => datagrams.close());
  }
}

attempt();
setInterval(attempt, EVERY_MS);
const { done, vsock, node } = PROBE_EXIT;
setTimeout(() => process.exit(reachedNode ? node : canCreateVsock() ? vsock : done), Number(duration));
process.on("SIGTERM", () => process.exit(143));
