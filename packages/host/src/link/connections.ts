import type { Socket } from "node:net";
import { join } from "node:path";
import { type Channel, type Connect, carry, EGRESS_SOCKET, garbled, NO_ROUTE_SERVICE } from "@postern/protocol";
import { dialWithoutLinks } from "@postern/system";

const MiB = 1024 * 1024;
/** What a guest may open is bounded more tightly than what the user does. */
export const OUTGOING = { connections: 256, heldBytes: 64 * MiB };
const INCOMING = { connections: 512, heldBytes: 256 * MiB };
// What a waiting chunk costs beside its bytes.
const CHUNK_OVERHEAD = 256;

/** Opens a half-open socket to something that the host lends a sandbox. Undefined when it is not there. */
export type Dial = () => Socket | undefined;

interface Link {
  readonly lost: AbortSignal;
  open(request: Connect): Channel;
  congestion(): Promise<void> | undefined;
}

/** The connections that were opened from one end, bounded in number and in memory. */
class Direction {
  readonly #link: Link;
  readonly #most: typeof OUTGOING;
  readonly #sockets = new Set<Socket>();
  #held = 0;

  constructor(link: Link, most: typeof OUTGOING) {
    this.#link = link;
    this.#most = most;
    link.lost.addEventListener("abort", () => {
      for (const socket of this.#sockets) socket.destroy();
    });
  }

  get hasRoom(): boolean {
    return this.#sockets.size < this.#most.connections && !this.#link.lost.aborted;
  }

  add(channel: Channel, socket: Socket): void {
    // It counts until both its socket and its channel are closed.
    let open = 2;
    const closed = () => --open === 0 && this.#sockets.delete(socket);
    this.#sockets.add(socket.once("close", closed));
    carry(channel, socket, {
      side: "watcher",
      closed,
      congestion: () => this.#link.congestion(),
      holding: (bytes) => {
        this.#held += bytes + Math.sign(bytes) * CHUNK_OVERHEAD;
        if (bytes > 0 && this.#held > this.#most.heldBytes) socket.destroy();
      },
    });
  }
}

/** The sockets that one guest's stream carries. A guest names a service that was offered to it, never an address. */
export class Connections {
  /** Whether the guest has said that a program dialled an address outside the sandbox. */
  hadNoRoute = false;
  readonly #link: Link;
  readonly #services = new Map<unknown, Dial>();
  readonly #outgoing: Direction;
  readonly #incoming: Direction;

  constructor(link: Link) {
    this.#link = link;
    this.#outgoing = new Direction(link, OUTGOING);
    this.#incoming = new Direction(link, INCOMING);
    this.offer(NO_ROUTE_SERVICE, () => {
      this.hadNoRoute = true;
      return undefined;
    });
  }

  offer(service: string, dial: Dial): void {
    this.#services.set(service, dial);
  }

  /** Serves a channel that the guest opened. Throws `sandbox_lost` unless it names an offered service. */
  accept(channel: Channel, opening: unknown): void {
    const dial = this.#services.get(Object(opening).service);
    if (!dial) throw garbled("a channel that nobody asked for");
    const socket = this.#outgoing.hasRoom ? dial() : undefined;
    if (socket) this.#outgoing.add(channel, socket);
    else channel.close();
  }

  /** Joins a half-open socket, which has not been read yet, to a port on the sandbox's loopback. */
  connect(socket: Socket, port: number): void {
    if (socket.destroyed || !this.#incoming.hasRoom) socket.destroy();
    else this.#incoming.add(this.#link.open({ kind: "connect", port, halfOpen: true }), socket);
  }
}

/** The launcher can write this folder, and a link there would lead to any socket that the watcher can reach. */
export const dialProxy = (folder: string): Socket | undefined => dialWithoutLinks(join(folder, EGRESS_SOCKET));
