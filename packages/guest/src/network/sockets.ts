import { once } from "node:events";
import { connect, createServer, type ListenOptions, type Server, type Socket } from "node:net";
import { debugFailure } from "@postern/protocol";
import { readingInPlace } from "@postern/system";

const LOOPBACK = [
  { address: "127.0.0.1", family: 4 },
  { address: "::1", family: 6 },
];

/** A connection that finds the queue full is tried again only after a second. */
const BACKLOG = 4096;

/** Rejects when the place is taken. A connection arrives half-open and unread. */
export async function listen(place: ListenOptions, serve: (client: Socket) => void): Promise<Server> {
  const options = { allowHalfOpen: true, noDelay: true, pauseOnConnect: true };
  const server = createServer(options, (client) => serve(client.on("error", debugFailure("a connection"))));
  await once(server.listen({ ...place, backlog: BACKLOG }), "listening");
  return server.on("error", debugFailure("accepting a connection"));
}

/** A server that listens on `localhost` may have taken either address. */
export const dialLoopback = (port: number, allowHalfOpen: boolean): Socket =>
  readingInPlace((onread) =>
    connect({
      onread,
      host: "localhost",
      port,
      allowHalfOpen,
      noDelay: true,
      lookup: (_host, _options, found) => found(null, LOOPBACK),
      autoSelectFamily: true,
      // A refusal moves on at once. The default would give up on a server that is only busy.
      autoSelectFamilyAttemptTimeout: 30_000,
    }),
  );

export function splice(one: Socket, other: Socket): void {
  one.on("error", () => other.destroy()).pipe(other);
  other.on("error", () => one.destroy()).pipe(one);
}
