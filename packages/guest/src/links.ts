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
  Multiplexer,
  messageOf,
  type Order,
  REJOIN_SOCKET,
} from "@postern/protocol";
import { KeptChannel } from "./kept-channel.ts";
import type { Wire } from "./wire.ts";

export function closeAfter(channel: Channel, work: Promise<void>): void {
  work.then(
    () => channel.close({ exit: 0 } satisfies Ending),
    (error) => channel.close({ error: "sandbox_lost", message: messageOf(error) } satisfies Ending),
  );
}

interface LinksParts {
  wire: Wire;
  serve(channel: Channel, request: ChannelRequest): void;
  /** Whether a connection may take the place of the watcher's. Any command can make one. */
  mayRejoin(socket: Socket): boolean;
}

/** The guest's end of one watcher's stream. */
interface Link {
  multiplexer: Multiplexer;
  sockets: Socket[];
  dropped: boolean;
}

/** Lets go of the stream, and stops whatever still listens to one of its channels. */
function drop(link: Link): void {
  link.dropped = true;
  for (const socket of link.sockets) socket.destroy();
  for (const { listener } of link.multiplexer.channels)
    listener.message?.({ type: "stop", graceMs: 0 } satisfies Order);
}

/** The guest's link to its watcher, and once it is told to endure, to each watcher after that one. Without one it exits. */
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
    if (this.#link.dropped) process.nextTick(drop, this.#link);
    return this.#link.multiplexer.open(opening);
  }

  #connect(input: Socket, output: Socket): Link {
    const lost = () => {
      if (link.dropped) return;
      if (this.#orphanMs === 0) process.exit(0);
      this.#drop();
      this.#stay = awakeTimeout(this.#orphanMs, () => process.exit(0));
    };
    const write = this.#parts.wire(input, output, (chunk) => link.dropped || multiplexer.push(chunk), lost);
    const multiplexer = new Multiplexer({
      side: "guest",
      accept: (channel, opening) => this.#accept(channel, opening as ChannelRequest),
      write: (header, payload) => link.dropped || write(header, payload),
    });
    const link: Link = { multiplexer, sockets: [input, output], dropped: false };
    input.on("end", lost).on("error", lost);
    output.on("error", lost);
    return link;
  }

  #drop(): void {
    this.#stay();
    for (const kept of this.#kept.values()) kept.detach();
    drop(this.#link);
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
