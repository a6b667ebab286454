import type { Socket } from "node:net";

/** Room for connections that are only being told that there is no room. Beyond it they are closed unanswered. */
const TURNING_AWAY = 256;

/** Counts the sandbox's connections. At the limit, the one that has waited longest without a request makes room. */
export class Connections {
  readonly #most: number;
  readonly #turnAway: (socket: Socket) => void;
  readonly #open = new Set<Socket>();
  /** How many requests or tunnels each counted connection has under way. */
  readonly #work = new Map<Socket, number>();
  /** Oldest first. */
  readonly #idle = new Set<Socket>();

  constructor(most: number, turnAway: (socket: Socket) => void) {
    this.#most = most;
    this.#turnAway = turnAway;
  }

  /** False when there was no room, and the socket has been turned away. */
  add(socket: Socket): boolean {
    if (this.#open.size >= this.#most + TURNING_AWAY) {
      socket.destroy();
      return false;
    }
    this.#track(socket);
    if (this.#work.size >= this.#most) {
      const [loser = socket] = this.#idle;
      this.dismiss(loser);
      this.#turnAway(loser);
      if (loser === socket) return false;
    }
    this.#work.set(socket, 0);
    this.#idle.add(socket);
    return true;
  }

  /** Counts `inner`, which runs over a connection, in that one's place. */
  replace(socket: Socket, inner: Socket): void {
    this.#track(inner);
    this.#work.set(inner, this.#work.get(socket) ?? 1);
    this.#open.delete(socket);
    this.dismiss(socket);
  }

  /** Stops counting a connection that is on its way out. */
  dismiss(socket: Socket): void {
    this.#work.delete(socket);
    this.#idle.delete(socket);
  }

  /** Undefined for a connection that is no longer served. */
  workOn(socket: Socket): number | undefined {
    return this.#work.get(socket);
  }

  begin(socket: Socket): void {
    this.#change(socket, 1);
  }

  finish(socket: Socket): void {
    this.#change(socket, -1);
  }

  async destroy(): Promise<void> {
    await Promise.all([...this.#open].map((socket) => new Promise((closed) => socket.destroy().once("close", closed))));
  }

  #track(socket: Socket): void {
    this.#open.add(socket);
    socket.once("close", () => {
      this.#open.delete(socket);
      this.dismiss(socket);
    });
  }

  #change(socket: Socket, by: number): void {
    const work = this.#work.get(socket);
    if (work === undefined) return;
    this.#work.set(socket, work + by);
    if (work + by === 0) this.#idle.add(socket);
    else this.#idle.delete(socket);
  }
}
