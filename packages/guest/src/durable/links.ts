import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import {
  awakeTimeout,
  type Channel,
  type ChannelRequest,
  debugFailure,
  type Ending,
  type Endure,
  type Forget,
  REJOIN_SOCKET,
} from "@postern/protocol";
import { closeAfter, Link } from "../link.ts";
import type { Wire } from "../wire.ts";
import { KeptChannel } from "./kept-channel.ts";

export interface LinksParts {
  wire: Wire;
  serve(channel: Channel, request: ChannelRequest): void;
  /** Whether a connection may take the place of the watcher's. Any command can make one. */
  mayRejoin(socket: Socket): boolean;
  /** No watcher is there, and none is to be waited for. */
  leave(): void;
}

/** The guest's link to its watcher, and once it is told to endure, to each watcher after that one. */
export class Links {
  readonly #parts: LinksParts;
  readonly #kept = new Map<number, KeptChannel>();
  #link: Link;
  #server: Server | undefined;
  #orphanMs = 0;
  #stay = () => {};

  constructor(input: Socket, output: Socket, parts: LinksParts) {
    this.#parts = parts;
    this.#link = this.#connect(input, output);
  }

  open(opening: unknown): Channel {
    return this.#link.open(opening);
  }

  #connect(input: Socket, output: Socket): Link {
    const { wire, leave } = this.#parts;
    const lost = () => {
      if (this.#orphanMs === 0) return leave();
      this.#drop();
      this.#stay = awakeTimeout(this.#orphanMs, leave);
    };
    const accept = (channel: Channel, opening: unknown) => this.#accept(channel, opening as ChannelRequest);
    return new Link({ input, output, wire, accept, lost });
  }

  #drop(): void {
    this.#stay();
    for (const kept of this.#kept.values()) kept.detach();
    this.#link.drop();
  }

  #accept(channel: Channel, request: ChannelRequest | Endure | Forget): void {
    if (request.kind === "endure") {
      closeAfter(channel, this.#endure(request));
    } else if (request.kind === "forget") {
      this.#forget(new Set(request.except));
      channel.close({ exit: 0 } satisfies Ending);
    } else if ("keep" in request && request.keep) {
      const known = this.#kept.get(request.keep.n);
      const kept = known ?? new KeptChannel(request.keep.timeoutMs, "plain" in request && request.plain);
      this.#kept.set(request.keep.n, kept);
      if (kept.attach(channel, request.keep) && !known) this.#parts.serve(kept, request);
    } else {
      this.#parts.serve(channel, request);
    }
  }

  async #endure({ orphanMs }: Endure): Promise<void> {
    this.#orphanMs = orphanMs;
    if (this.#server) return;
    this.#server = createServer((socket) => {
      if (!this.#parts.mayRejoin(socket)) return void socket.destroy();
      this.#drop();
      this.#link = this.#connect(socket, socket);
    });
    await once(this.#server.listen(REJOIN_SOCKET), "listening");
    this.#server.on("error", debugFailure("accepting a watcher"));
  }

  #forget(except: Set<number>): void {
    for (const [n, kept] of this.#kept) {
      if (except.has(n)) continue;
      kept.stop(0);
      this.#kept.delete(n);
    }
  }
}
