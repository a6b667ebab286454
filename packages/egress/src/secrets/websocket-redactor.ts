import { Transform, type TransformCallback } from "node:stream";
import type { Redactor } from "./redactor.ts";

const FINAL = 0x80;
const RESERVED = 0x70;
const CONTROL = 0x08;
const MASKED = 0x80;
const MAX_CONTROL_BYTES = 125;

function frame(first: number, payload: Buffer): Buffer {
  const { length } = payload;
  const head = Buffer.alloc(length < 126 ? 2 : length < 65_536 ? 4 : 10);
  head[0] = first;
  head[1] = length < 126 ? length : length < 65_536 ? 126 : 127;
  if (head.length > 2) head.writeUIntBE(length, head.length === 4 ? 2 : 4, head.length === 4 ? 2 : 6);
  return Buffer.concat([head, payload]);
}

/**
 * Removes a key from a server's WebSocket frames, also where it spans the fragments of a message. Each piece that
 * arrives leaves as a fragment of its own, so no message is ever held whole.
 */
export class WebSocketRedactor extends Transform {
  readonly #redactor: Redactor;
  #unread: Buffer = Buffer.alloc(0);
  /** The opcode of the next fragment to leave: the message's own at first, then 0 for "continued". */
  #opcode = 0;
  #data?: { left: number; final: boolean };

  constructor(redactor: Redactor) {
    super();
    this.#redactor = redactor;
  }

  override _transform(chunk: Buffer, _encoding: string, done: TransformCallback): void {
    this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, chunk]) : chunk;
    try {
      while (this.#data ? this.#passData(this.#data) : this.#readHead());
    } catch (error) {
      done(error as Error);
      return;
    }
    done();
  }

  #take(length: number): Buffer {
    const taken = this.#unread.subarray(0, length);
    this.#unread = this.#unread.subarray(taken.length);
    return taken;
  }

  #readHead(): boolean {
    const [first, second] = this.#unread;
    if (first === undefined || second === undefined) return false;
    if (first & RESERVED || second & MASKED || (first & CONTROL && second > MAX_CONTROL_BYTES)) {
      throw new Error("the server sent a frame that cannot be checked for the key");
    }
    if (first & CONTROL) {
      if (this.#unread.length < 2 + second) return false;
      const redacted = this.#redactor.text(this.#take(2 + second).toString("latin1", 2));
      this.push(frame(first, Buffer.from(redacted.slice(0, MAX_CONTROL_BYTES), "latin1")));
      return true;
    }
    const size = second < 126 ? 2 : second === 126 ? 4 : 10;
    if (this.#unread.length < size) return false;
    const head = this.#take(size);
    const left = size === 2 ? second : size === 4 ? head.readUInt16BE(2) : Number(head.readBigUInt64BE(2));
    this.#opcode = first & 0x0f || this.#opcode;
    this.#data = { left, final: Boolean(first & FINAL) };
    return true;
  }

  #passData(data: { left: number; final: boolean }): boolean {
    const piece = this.#take(data.left);
    data.left -= piece.length;
    const last = data.final && data.left === 0;
    const safe = this.#redactor.push(piece);
    if (last) this.push(frame(FINAL | this.#opcode, Buffer.concat([safe, this.#redactor.end()])));
    else if (safe.length > 0) this.push(frame(this.#opcode, safe));
    if (last || safe.length > 0) this.#opcode = 0;
    if (data.left === 0) this.#data = undefined;
    return data.left === 0;
  }
}
