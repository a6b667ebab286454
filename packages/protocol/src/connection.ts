import type { Socket } from "node:net";
import { codeOf } from "./errors.ts";
import { writeCopy } from "./frames.ts";
import type { Ending, Order } from "./guest-messages.ts";
import type { Channel } from "./multiplexer.ts";

/** `eof` is a half-close. `gone` asks the guest to close the channel: were the watcher to, late data would go astray. */
type ConnectionMessage = Order | { type: "gone" };

export interface ConnectionEnd {
  side: "watcher" | "guest";
  /** Told of each chunk that starts (+) or stops (-) waiting for the socket. */
  holding?(bytes: number): void;
  /** Holds reading back until the promise resolves. */
  congestion?(): Promise<void> | undefined;
  /** The other side closed the channel. */
  closed?(): void;
}

/** Carries a socket over a channel, each way no faster than it is read. A half-open socket's end is passed on. */
export function carry(channel: Channel, socket: Socket, { side, holding, congestion, closed }: ConnectionEnd): void {
  let congested = false;
  function pace(): void {
    if (congested) return;
    const eased = congestion?.();
    if (channel.writable && !eased) socket.resume();
    else socket.pause();
    congested = eased !== undefined;
    void eased?.then(() => {
      congested = false;
      pace();
    });
  }

  let finishing = false;
  function finish(): void {
    if (!finishing) socket.destroySoon();
    finishing = true;
  }

  let ending: Ending = { exit: 0 };
  const tell = (message: ConnectionMessage) => channel.follow(message);
  socket
    .on("data", (chunk) => {
      channel.write(chunk);
      pace();
    })
    .on("end", () => socket.allowHalfOpen && tell({ type: "eof" }))
    .on("error", (error) => {
      ending = { error: "connection_failed", message: `the connection failed (${codeOf(error)})` };
    })
    .on("close", () => (side === "guest" ? channel.close(ending) : tell({ type: "gone" })));
  pace();

  channel.listener = {
    data(chunk) {
      const { length } = chunk;
      if (!socket.writable) return channel.acknowledge(length);
      holding?.(length);
      writeCopy(socket, chunk, () => {
        holding?.(-length);
        channel.acknowledge(length);
      });
    },
    drain: pace,
    message(message) {
      const type = (message as ConnectionMessage | null)?.type;
      if (type === "eof" && socket.writable) socket.end();
      else if (type === "gone") finish();
      else if (type === "stop") socket.destroy();
    },
    close() {
      finish();
      closed?.();
    },
  };
}
