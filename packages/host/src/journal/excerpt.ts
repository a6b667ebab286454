import { Transcriber } from "./transcriber.ts";

const PIECE_BYTES = 32 * 1024;
const NOTHING = Buffer.alloc(0);

export const gapLine = (bytes: number): string => `[… ${bytes} bytes left out …]\n`;

/** The last bytes of a stream, in a ring: a chunk costs one copy of at most the ring's size. */
class LastBytes {
  readonly #size: number;
  #ring: Buffer | undefined;
  #written = 0;
  #total = 0;

  constructor(size: number) {
    this.#size = size;
  }

  /** How many bytes came before those that are kept. */
  get dropped(): number {
    return this.#total - Math.min(this.#written, this.#size);
  }

  push(chunk: Buffer): void {
    this.#total += chunk.length;
    const kept = chunk.subarray(Math.max(0, chunk.length - this.#size));
    if (kept.length === 0) return;
    this.#ring ??= Buffer.allocUnsafe(this.#size);
    kept.copy(this.#ring, 0, kept.copy(this.#ring, this.#written % this.#size));
    this.#written += kept.length;
  }

  /** Counts bytes that were never seen. What came before them is no longer the end. */
  skip(bytes: number): void {
    this.#total += bytes;
    this.#written = 0;
  }

  bytes(): Buffer {
    if (!this.#ring) return NOTHING;
    if (this.#written <= this.#size) return this.#ring.subarray(0, this.#written);
    const oldest = this.#written % this.#size;
    return Buffer.concat([this.#ring.subarray(oldest), this.#ring.subarray(0, oldest)]);
  }
}

/**
 * What the journal or the console keeps of a run's output: all of it, or its head and its tail. The middle is never
 * looked at, and the rest becomes text only when it is asked for.
 */
export class Excerpt {
  /** Output has come that the head had no room for. */
  overflowed = false;
  readonly #transcriber: Transcriber;
  readonly #tail: LastBytes;
  #head = NOTHING;
  #taken = 0;
  #kept = 0;
  #room: number;

  constructor(bytes: number, secrets: readonly string[], { tailBytes = Math.floor(bytes / 2), colours = false } = {}) {
    this.#transcriber = new Transcriber(secrets, colours);
    this.#room = bytes - tailBytes;
    this.#tail = new LastBytes(tailBytes);
  }

  /** Of the head, and not yet taken. */
  get waitingBytes(): number {
    return this.#kept - this.#taken;
  }

  push(chunk: Buffer): void {
    const early = Math.min(this.#room, chunk.length);
    if (this.#kept + early > this.#head.length) {
      this.#head = Buffer.concat([this.#head], Math.min(2 * (this.#kept + early), this.#kept + this.#room));
    }
    this.#kept += chunk.copy(this.#head, this.#kept, 0, early);
    this.#room -= early;
    this.overflowed ||= early < chunk.length;
    this.#tail.push(chunk.subarray(early));
  }

  /** All that comes from now on is for the tail. */
  endHead(): void {
    this.#room = 0;
  }

  skip(bytes: number): void {
    this.endHead();
    this.overflowed ||= bytes > 0;
    this.#tail.skip(bytes);
  }

  /** The next piece of the head. */
  take(most = PIECE_BYTES): string {
    const piece = this.#head.subarray(this.#taken, Math.min(this.#kept, this.#taken + most));
    this.#taken += piece.length;
    if (this.waitingBytes === 0) [this.#head, this.#taken, this.#kept] = [NOTHING, 0, 0];
    return this.#transcriber.push(piece);
  }

  /** What follows the head, once the run has ended and all of that has been taken. */
  rest(): { omittedBytes: number; text: string } {
    const [transcriber, tail, omittedBytes] = [this.#transcriber, this.#tail.bytes(), this.#tail.dropped];
    const text = omittedBytes === 0 ? transcriber.push(tail) + transcriber.end() : transcriber.afterGap(tail);
    return { omittedBytes, text };
  }

  /** The whole of it, as an entry's fields. */
  end(): { output: string; omittedBytes?: number } {
    const head = this.take(this.waitingBytes);
    const { omittedBytes, text } = this.rest();
    if (omittedBytes === 0) return { output: head + text };
    const lineEnd = head === "" || head.endsWith("\n") ? "" : "\n";
    return { output: head + lineEnd + gapLine(omittedBytes) + text, omittedBytes };
  }
}
