import { closeSync, readSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { ReadStream } from "node:tty";
import { type Channel, debugFailure, MAX_DATA_BYTES, tolerate } from "@postern/protocol";
import type { Source } from "./child.ts";
import type { Native } from "./native.ts";

const DEFAULT_PIPE_BYTES = 64 * 1024;
// More than a pipe or terminal holds, so only a process that left the group and is still writing reaches it.
const MOST_LEFT_BYTES = 2 * 1024 * 1024;

const scratch = Buffer.allocUnsafeSlow(MAX_DATA_BYTES);

/** Copies what a child writes to its channel, as fast as the channel's credit allows. */
export class Output {
  readonly #source: Source;
  readonly #channel: Channel;
  readonly #socket: Socket;
  #finished = false;

  constructor(source: Source, channel: Channel, native: Native) {
    this.#source = source;
    this.#channel = channel;
    let widened = source.terminal;
    const callback = (length: number) => {
      if (!widened && length >= DEFAULT_PIPE_BYTES) native.widen(source.fd, MAX_DATA_BYTES);
      widened ||= length >= DEFAULT_PIPE_BYTES;
      return this.#send(length);
    };
    // The stream gets a copy of the descriptor: it closes its own on a hang-up, while a terminal still holds output.
    const fd = native.duplicate(native.setBlocking(source.fd, false));
    const options = { onread: { buffer: scratch, callback } } as SocketConstructorOpts;
    this.#socket = source.terminal ? new ReadStream(fd, options) : new Socket({ ...options, fd, writable: false });
    this.#socket.on("error", debugFailure("reading output")).on("close", () => this.#drain());
    this.#socket.resume();
  }

  resume(): void {
    this.#socket.resume();
  }

  /**
   * Sends all that is left, without waiting for anyone who still holds the other end. With `keepReading`, what they
   * write later is dropped; otherwise their next write fails.
   */
  finish(keepReading: boolean): void {
    this.#drain();
    this.#finished = true;
    if (keepReading) this.#socket.resume();
    else this.#socket.destroy();
    closeSync(this.#source.fd);
  }

  #send(length: number): boolean {
    return this.#finished || this.#channel.write(Buffer.from(scratch.subarray(0, length)), this.#source.stream);
  }

  #drain(): void {
    if (this.#finished) return;
    try {
      for (let total = 0, length = 1; length > 0 && total < MOST_LEFT_BYTES; total += length) {
        length = readSync(this.#source.fd, scratch);
        this.#send(length);
      }
    } catch (error) {
      // From a pipe and from a terminal, these mean that nothing is left.
      tolerate("EAGAIN", "EIO")(error);
    }
  }
}
