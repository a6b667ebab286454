import { closeSync, readSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { ReadStream } from "node:tty";
import { type Channel, debugFailure, MOST_READ_BYTES, tolerate } from "@postern/protocol";
import type { Source } from "./child.ts";
import { duplicate, setBlocking, widenPipe } from "./native.ts";

const DEFAULT_PIPE_BYTES = 64 * 1024;
// More than a pipe or terminal holds, so only a process that left the group and is still writing reaches it.
const MOST_LEFT_BYTES = 2 * 1024 * 1024;

/** A short command has ended by then, and its output is read with no stream, which costs as much as its start. */
const STREAM_AFTER_MS = 2;

const scratch = Buffer.allocUnsafeSlow(MOST_READ_BYTES);

/** Copies what a child writes to its channel, as fast as the channel's credit allows. */
export class Output {
  readonly #source: Source;
  readonly #channel: Channel;
  readonly #later: NodeJS.Timeout | undefined;
  #socket: Socket | undefined;
  #finished = false;

  constructor(source: Source, channel: Channel) {
    this.#source = source;
    this.#channel = channel;
    setBlocking(source.fd, false);
    if (source.terminal) this.resume();
    else this.#later = setTimeout(() => this.resume(), STREAM_AFTER_MS);
  }

  resume(): void {
    this.#socket ??= this.#openStream();
    this.#socket.resume();
  }

  /**
   * Sends all that is left, without waiting for anyone who still holds the other end. With `keepReading`, what they
   * write later is dropped; otherwise their next write fails.
   */
  finish(keepReading: boolean): void {
    clearTimeout(this.#later);
    const ended = this.#drain();
    this.#finished = true;
    if (keepReading && !ended) this.resume();
    else this.#socket?.destroy();
    closeSync(this.#source.fd);
  }

  #openStream(): Socket {
    const { fd, terminal } = this.#source;
    let widened = terminal;
    const callback = (length: number) => {
      if (!widened && length >= DEFAULT_PIPE_BYTES) widenPipe(copy, MOST_READ_BYTES);
      widened ||= length >= DEFAULT_PIPE_BYTES;
      return this.#send(length);
    };
    // The stream gets a copy of the descriptor: it closes its own on a hang-up, while a terminal still holds output.
    const copy = duplicate(fd);
    const options = { onread: { buffer: scratch, callback } } as SocketConstructorOpts;
    const socket = terminal ? new ReadStream(copy, options) : new Socket({ ...options, fd: copy, writable: false });
    return socket.on("error", debugFailure("reading output")).on("close", () => this.#drain());
  }

  #send(length: number): boolean {
    return this.#finished || this.#channel.write(scratch.subarray(0, length), this.#source.stream);
  }

  /** Returns whether nobody holds the other end any more. */
  #drain(): boolean {
    try {
      for (let total = 0; !this.#finished && total < MOST_LEFT_BYTES; ) {
        const length = readSync(this.#source.fd, scratch);
        if (length === 0) return true;
        this.#send(length);
        total += length;
      }
    } catch (error) {
      // From a pipe and from a terminal, these mean that nothing is left.
      tolerate("EAGAIN", "EIO")(error);
    }
    return false;
  }
}
