import { fstatSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { type Hello, LINK_DIR, LINK_SOCKET, LINK_VARIABLE, SEALED_VARIABLE, WINDOW_BYTES } from "@postern/protocol";
import { connectForBulk } from "@postern/system";
import { closeAfter, Links } from "./links.ts";
import { peerOf, widenSocket } from "./native.ts";
import { processEntry } from "./process-table.ts";
import { Session } from "./session.ts";
import { plainWire, sealedWire } from "./wire.ts";

// The runners set these to keep an image's values away from this process. Commands get them from the watcher.
for (const name of ["NODE_OPTIONS", "LD_PRELOAD"]) if (process.env[name] === "") delete process.env[name];

const direct = process.env[LINK_VARIABLE] ? connectForBulk({ path: join(LINK_DIR, LINK_SOCKET) }) : undefined;
const input = direct ?? new Socket({ fd: 0, readable: true, writable: false });
const output = direct ?? new Socket({ fd: 1, readable: false, writable: true });
if (process.platform === "linux") widenSocket(output, WINDOW_BYTES / 2);
direct?.once("error", (error) => writeSync(2, `the guest lost its link: ${error.message}\n`));

/** Only what the engine starts in a sandbox has no parent there. */
function isFromEngine(socket: Socket): boolean {
  const pid = peerOf(socket);
  return pid > 1 && processEntry(pid)?.parent === 0;
}

let session: Session | undefined;

async function greet(hello: Hello): Promise<void> {
  session = new Session(hello, (opening) => links.open(opening), direct !== undefined || fstatSync(0).isSocket());
  await session.start();
}

const links: Links = new Links(input, output, {
  wire: process.env[SEALED_VARIABLE] ? sealedWire : plainWire,
  serve: (channel, request) =>
    request.kind === "hello" ? closeAfter(channel, greet(request)) : session?.accept(channel, request),
  mayRejoin: (socket) => !direct || isFromEngine(socket),
});
for (const name of [SEALED_VARIABLE, LINK_VARIABLE]) delete process.env[name];

process.on("exit", () => session?.end());
process.on("SIGTERM", () => process.exit(143));
// Without a listener this signal would open Node's debugger.
process.on("SIGUSR1", () => {});
