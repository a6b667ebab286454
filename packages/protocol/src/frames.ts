import type { Writable } from "node:stream";
import { PosternError } from "./errors.ts";

/** A guest with this variable takes its stream from a socket in this folder, and not from its stdin and stdout. */
export const LINK_VARIABLE = "POSTERN_GUEST_LINK";
export const LINK_DIR = "/dev/postern";
export const LINK_SOCKET = "link.sock";

/** A frame is its type (1 byte), its channel (4), its payload's length (4), and the payload. */
export const FrameType = { open: 1, message: 2, data: 3, errorData: 4, credit: 5, close: 6 } as const;

export interface Frame {
  type: number;
  channel: number;
  payload: Buffer;
}

const HEADER_BYTES = 9;

export function frameHeader(type: number, channel: number, length: number): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt8(type, 0);
  header.writeUInt32BE(channel, 1);
  header.writeUInt32BE(length, 5);
  return header;
}

const STEP_BYTES = 64 * 1024;
const LARGEST_SPARE_BYTES = 4 * STEP_BYTES;
const SPARES_A_SIZE = 8;
/** By size. With a new buffer for each piece of a flood, collecting them would take longer than sending them. */
const spares = new Map<number, Buffer[]>();

/** Writes a copy of `chunk` to a socket or a pipe. What is written in one tick leaves in one system call. */
export function writeCopy(stream: Writable, chunk: Buffer, written?: () => void): void {
  if (!stream.writableCorked) {
    stream.cork();
    process.nextTick(() => stream.uncork());
  }
  const size = Math.ceil(chunk.length / STEP_BYTES) * STEP_BYTES;
  if (chunk.length < STEP_BYTES / 2 || size > LARGEST_SPARE_BYTES)
    return void stream.write(Buffer.from(chunk), written);
  const free = spares.get(size) ?? [];
  spares.set(size, free);
  const buffer = free.pop() ?? Buffer.allocUnsafeSlow(size);
  stream.write(buffer.subarray(0, chunk.copy(buffer)), (error) => {
    if (!error && free.length < SPARES_A_SIZE) free.push(buffer);
    written?.();
  });
}

/** Returns the bytes that wait. `payload` may be reused after the call. */
export const frameWriter =
  (stream: Writable) =>
  (header: Buffer, payload: Buffer): number => {
    if (!stream.writable) return 0;
    writeCopy(stream, header);
    writeCopy(stream, payload);
    return stream.writableLength;
  };

export const garbled = (what: string): PosternError =>
  new PosternError("sandbox_lost", `the sandbox's stream is garbled (${what}), so the sandbox was removed`);

/** Splits a stream into frames. Data is handed on in pieces as it arrives, uncopied; other frames come whole. */
export class FrameParser {
  readonly #maxPayload: number;
  readonly #header = Buffer.alloc(HEADER_BYTES);
  #headerBytes = 0;
  #missing = 0;
  #pieces: Buffer[] = [];

  constructor(maxPayload: number) {
    this.#maxPayload = maxPayload;
  }

  *push(chunk: Buffer): Generator<Frame> {
    let at = 0;
    while (at < chunk.length) {
      if (this.#headerBytes < HEADER_BYTES) {
        const copied = chunk.copy(this.#header, this.#headerBytes, at);
        at += copied;
        this.#headerBytes += copied;
        if (this.#headerBytes < HEADER_BYTES) return;
        this.#checkHeader();
      }
      const type = this.#header.readUInt8(0);
      const channel = this.#header.readUInt32BE(1);
      const piece = chunk.subarray(at, at + this.#missing);
      at += piece.length;
      this.#missing -= piece.length;
      if (this.#missing === 0) this.#headerBytes = 0;
      if (type === FrameType.data || type === FrameType.errorData) {
        if (piece.length > 0) yield { type, channel, payload: piece };
      } else if (this.#missing > 0) {
        this.#pieces.push(Buffer.from(piece));
      } else {
        yield { type, channel, payload: Buffer.concat([...this.#pieces.splice(0), piece]) };
      }
    }
  }

  #checkHeader(): void {
    const type = this.#header.readUInt8(0);
    this.#missing = this.#header.readUInt32BE(5);
    if (type < FrameType.open || type > FrameType.close) throw garbled(`frame type ${type}`);
    if (this.#missing > this.#maxPayload) throw garbled(`a frame of ${this.#missing} bytes`);
    if (this.#missing === 0) throw garbled("an empty frame");
  }
}
