import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { codeOf, debugFailure, PosternError } from "@postern/protocol";
import type { Publication } from "./mappings.ts";

/** A socket arrives half-open and unread. */
type Serve = (socket: Socket, port: number) => void;

async function listen(host: string, port: number, serve: (socket: Socket) => void): Promise<Server> {
  const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, serve);
  await once(server.listen(port, host), "listening");
  return server.on("error", debugFailure("accepting on a published port"));
}

function refusal(error: unknown, { hostPort, port }: Publication): PosternError {
  const faults: Record<string, string> = { EADDRINUSE: "is in use", EACCES: "is kept for root" };
  const fault = faults[codeOf(error) ?? ""] ?? `cannot be opened (${codeOf(error)})`;
  const other = hostPort < 1024 ? hostPort + 8000 : hostPort === 65535 ? 8080 : hostPort + 1;
  const wayOut = `name another, as in ${other}:${port}, or write 0:${port} for any free one`;
  return new PosternError("invalid_config", `port ${hostPort} on this machine ${fault}: ${wayOut}`);
}

/** The listeners on the host's loopback that lead into one sandbox. */
export class PublishedPorts {
  readonly #serve: Serve;
  readonly #open = new Map<number, { port: number; closer: AbortController }>();

  constructor(serve: Serve) {
    this.#serve = serve;
  }

  list(): Publication[] {
    return [...this.#open].map(([hostPort, { port }]) => ({ hostPort, port }));
  }

  /** Gives the publication with the host's port filled in. One that is there already is no error. */
  async add({ hostPort: wanted, port }: Publication): Promise<Publication> {
    if (this.#open.get(wanted)?.port === port) return { hostPort: wanted, port };
    const closer = new AbortController();
    const open = new Set<Server | Socket>();
    closer.signal.addEventListener("abort", () => {
      for (const one of open) "close" in one ? one.close() : one.destroy();
    });
    const serve = (socket: Socket) => {
      open.add(socket.once("close", () => open.delete(socket)));
      socket.on("error", debugFailure("a connection to a published port"));
      this.#serve(socket, port);
    };
    try {
      const server = await listen("127.0.0.1", wanted, serve);
      const hostPort = (server.address() as AddressInfo).port;
      open.add(server);
      // A browser tries this address of `localhost` first, so another program must not have it. It need not exist.
      await listen("::1", hostPort, serve).then(
        (second) => open.add(second),
        (error) => codeOf(error) === "EADDRINUSE" && Promise.reject(error),
      );
      this.#open.set(hostPort, { port, closer });
      return { hostPort, port };
    } catch (error) {
      closer.abort();
      throw refusal(error, { hostPort: wanted, port });
    }
  }

  /** Ends its connections too. Returns whether it was published. */
  remove(hostPort: number): boolean {
    this.#open.get(hostPort)?.closer.abort();
    return this.#open.delete(hostPort);
  }

  close(): void {
    for (const hostPort of this.#open.keys()) this.remove(hostPort);
  }
}
