import type { Socket } from "node:net";
import type { Transform } from "node:stream";
import { closeLingering, destroyAfter } from "./early-reply.ts";

/** Once `socket` has sent its last byte, closes it after that much silence, unless `busy` says data is still on its way. */
export function limitHalfClose(socket: Socket, timeoutMs: number, busy: () => boolean): void {
  const watch = () => {
    let seen = socket.bytesWritten;
    const timer = setInterval(() => {
      if (socket.bytesWritten === seen && !busy()) socket.destroy();
      seen = socket.bytesWritten;
    }, timeoutMs).unref();
    socket.once("close", () => clearInterval(timer));
  };
  if (socket.destroyed) return;
  if (socket.readableEnded) watch();
  else socket.once("end", watch);
}

function whenClosed(socket: Socket, act: () => void): void {
  if (socket.destroyed) act();
  else socket.once("close", act);
}

/** Joins two sockets. Each direction ends on its own, and what one side sent before it went is still delivered. */
export function splice(client: Socket, upstream: Socket, halfCloseTimeoutMs: number, inbound?: Transform): void {
  upstream.allowHalfOpen = true;
  client.pipe(upstream);
  (inbound ? upstream.pipe(inbound.on("error", () => client.destroy())) : upstream).pipe(client);
  limitHalfClose(upstream, halfCloseTimeoutMs, () => client.writableLength > 0);

  whenClosed(client, () => {
    if (upstream.destroyed) return;
    destroyAfter(upstream, halfCloseTimeoutMs);
    upstream.unpipe().resume().destroySoon();
  });
  whenClosed(upstream, () => {
    client.unpipe().resume();
    if (inbound && upstream.readableEnded && !inbound.readableEnded) inbound.once("end", () => closeLingering(client));
    else closeLingering(client);
  });
}
