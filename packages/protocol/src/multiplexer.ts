import { type Frame, FrameParser, FrameType, frameHeader, garbled } from "./frames.ts";

/** How many bytes one side may send on a channel before the other acknowledges them. */
export const WINDOW_BYTES = 2 * 1024 * 1024;
const MAX_DATA_BYTES = 256 * 1024;
/** No writer reads more than this at a time, and credit comes back in steps of at least as much. */
export const MOST_READ_BYTES = WINDOW_BYTES / 4;

export type Stream = "stdout" | "stderr";

export interface ChannelListener {
  /** `chunk` may be reused after the call. Pass its length to `acknowledge` once it has been dealt with. */
  data(chunk: Buffer, stream: Stream): void;
  message(message: unknown): void;
  /** There is credit again. */
  drain(): void;
  /** The other side's last word. */
  close(message: unknown): void;
}

type Send = (type: number, payload: Buffer) => void;

const encode = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));

function decode(payload: Buffer): unknown {
  try {
    return JSON.parse(payload.toString());
  } catch {
    throw garbled("a message that is not JSON");
  }
}

/** One conversation on the stream. Its credit is its own, so a slow reader stalls nothing else. */
export class Channel {
  listener: Partial<ChannelListener> = {};
  readonly #send: Send;
  readonly #forget: () => void;
  readonly #queue: Omit<Frame, "channel">[] = [];
  #credit = WINDOW_BYTES;
  #allowance = WINDOW_BYTES;
  #unacknowledged = 0;
  #closed = false;

  constructor(send: Send, forget: () => void) {
    this.#send = send;
    this.#forget = forget;
  }

  /** Whether `write` would send a whole read at once. A writer pauses until `drain` when it would not. */
  get writable(): boolean {
    return !this.#closed && this.#credit >= MOST_READ_BYTES;
  }

  /** What must wait for credit is copied, so a guest may reuse `chunk` after the call. Returns `writable`. */
  write(chunk: Buffer, stream: Stream = "stdout"): boolean {
    if (chunk.length > 0) this.#enqueue(stream === "stdout" ? FrameType.data : FrameType.errorData, chunk);
    return this.writable;
  }

  /** Sends a message ahead of any data that waits for credit. */
  signal(message: unknown): void {
    if (!this.#closed) this.#send(FrameType.message, encode(message));
  }

  /** Sends a message after all data written so far. */
  follow(message: unknown): void {
    this.#enqueue(FrameType.message, encode(message));
  }

  /** Ends the channel after all data written so far. */
  close(message: unknown = {}): void {
    this.#enqueue(FrameType.close, encode(message));
  }

  acknowledge(bytes: number): void {
    this.#unacknowledged += bytes;
    if (this.#closed || this.#unacknowledged < MOST_READ_BYTES) return;
    const payload = Buffer.allocUnsafe(4);
    payload.writeUInt32BE(this.#unacknowledged);
    this.#allowance += this.#unacknowledged;
    this.#unacknowledged = 0;
    this.#send(FrameType.credit, payload);
  }

  receive({ type, payload }: Frame): void {
    if (type === FrameType.message) {
      this.listener.message?.(decode(payload));
    } else if (type === FrameType.close) {
      const message = decode(payload);
      this.#retire();
      this.listener.close?.(message);
    } else if (type === FrameType.credit) {
      if (payload.length !== 4 || payload.readUInt32BE() === 0) throw garbled("a malformed credit");
      this.#credit += payload.readUInt32BE();
      if (this.#credit > WINDOW_BYTES) throw garbled("credit for bytes that were never sent");
      this.#flush();
      if (this.writable) this.listener.drain?.();
    } else {
      this.#allowance -= payload.length;
      if (this.#allowance < 0) throw garbled("more data than its credit");
      this.listener.data?.(payload, type === FrameType.data ? "stdout" : "stderr");
    }
  }

  #enqueue(type: number, payload: Buffer): void {
    if (this.#closed) return;
    const frame = { type, payload };
    this.#queue.push(frame);
    this.#flush();
    if (this.#queue.length > 0) frame.payload = Buffer.from(frame.payload);
  }

  #flush(): void {
    for (let next = this.#queue[0]; next; next = this.#queue[0]) {
      const isData = next.type === FrameType.data || next.type === FrameType.errorData;
      const length = isData ? Math.min(next.payload.length, this.#credit, MAX_DATA_BYTES) : next.payload.length;
      if (length === 0) return;
      const piece = next.payload.subarray(0, length);
      if (isData) this.#credit -= length;
      if (length === next.payload.length) this.#queue.shift();
      else next.payload = next.payload.subarray(length);
      if (next.type === FrameType.close) this.#retire();
      this.#send(next.type, piece);
    }
  }

  #retire(): void {
    this.#closed = true;
    this.#queue.length = 0;
    this.#forget();
  }
}

export interface MultiplexerOptions {
  /** The watcher's channels have odd numbers and the guest's even ones. */
  side: "watcher" | "guest";
  write(header: Buffer, payload: Buffer): void;
  /** The other side opened a channel. */
  accept(channel: Channel, opening: unknown): void;
}

/** Many channels over one byte stream. `push` throws `sandbox_lost` when the other side breaks the framing. */
export class Multiplexer {
  readonly #options: MultiplexerOptions;
  readonly #channels = new Map<number, Channel>();
  readonly #parser: FrameParser;
  #nextId: number;

  constructor(options: MultiplexerOptions) {
    this.#options = options;
    this.#nextId = options.side === "watcher" ? 1 : 2;
    // The guest trusts the watcher, whose opening frames carry whole requests.
    this.#parser = new FrameParser(options.side === "watcher" ? MAX_DATA_BYTES : 2 ** 31);
  }

  /** Those that are open. */
  get channels(): Channel[] {
    return [...this.#channels.values()];
  }

  open(opening: unknown): Channel {
    const id = this.#nextId;
    this.#nextId += 2;
    const channel = this.#add(id);
    this.#send(FrameType.open, id, encode(opening));
    return channel;
  }

  /** Returns how many of the bytes were for channels that are no longer open. */
  push(chunk: Buffer): number {
    let stray = 0;
    for (const frame of this.#parser.push(chunk)) {
      const ours = frame.channel % 2 === this.#nextId % 2;
      const channel = this.#channels.get(frame.channel);
      if (frame.type === FrameType.open) {
        if (ours || channel) throw garbled(`channel ${frame.channel} opened out of turn`);
        const opening = decode(frame.payload);
        this.#options.accept(this.#add(frame.channel), opening);
      } else if (channel) channel.receive(frame);
      else if (ours && frame.channel >= this.#nextId) throw garbled(`channel ${frame.channel} was never opened`);
      else stray += frame.payload.length;
    }
    return stray;
  }

  #add(id: number): Channel {
    const channel = new Channel(
      (type, payload) => this.#send(type, id, payload),
      () => this.#channels.delete(id),
    );
    this.#channels.set(id, channel);
    return channel;
  }

  #send(type: number, id: number, payload: Buffer): void {
    this.#options.write(frameHeader(type, id, payload.length), payload);
  }
}
