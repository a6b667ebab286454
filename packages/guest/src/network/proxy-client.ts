import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import type { Socket } from "node:net";
import { json } from "node:stream/consumers";
import { debugFailure, PosternError } from "@postern/protocol";
import { splice } from "./sockets.ts";

/** The ports on which the proxy lets this sandbox reach a name. It records a name that has none as refused. */
export async function allowedPorts(proxy: Socket, name: string): Promise<number[]> {
  try {
    const asking = request({ createConnection: () => proxy, path: `/.postern/names/${name}` });
    const [reply] = (await once(asking.on("error", debugFailure("a connection to the proxy")).end(), "response")) as [
      IncomingMessage,
    ];
    return reply.statusCode === 200 ? ((await json(reply)) as { ports: number[] }).ports : [];
  } finally {
    proxy.destroy();
  }
}

/** Turns a connection to the proxy into one to `HOST:PORT`. A refusal's code is the proxy's reason. */
export async function tunnelTo(proxy: Socket, authority: string): Promise<Socket> {
  const asking = request({ createConnection: () => proxy, method: "CONNECT", path: authority });
  const [reply, socket, head] = (await once(asking.end(), "connect")) as [IncomingMessage, Socket, Buffer];
  socket.on("error", debugFailure("a connection to the proxy")).unshift(head);
  if (reply.statusCode === 200) return socket;
  const explanation = Buffer.concat(await socket.end().toArray()).toString();
  throw new PosternError(String(reply.headers["postern-reason"]), explanation.trim());
}

/** Joins a client to a tunnel, or resets it when the proxy refuses. */
export function pass(client: Socket, proxy: Socket, authority: string): void {
  tunnelTo(proxy, authority).then(
    (server) => (client.destroyed ? server.destroy() : splice(client, server)),
    () => client.destroyed || client.resetAndDestroy(),
  );
}
