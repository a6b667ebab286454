const BATCH_BYTES = 512 * 1024;
/** A piece this large is taken for part of a flood. Anything smaller, such as a key's echo, is not kept waiting. */
const FLOOD_BYTES = 16 * 1024;
const HOLD_MS = 4;

/** Joins a flood of pieces into large ones. Every write to the mailbox costs a system call and wakes each launcher. */
export class WriteBatcher {
  readonly #write: (chunk: Buffer) => void;
  /** Kept from one flood to the next, since a slow one is flushed hundreds of times a second. */
  #batch: Buffer | undefined;
  #length = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `write` must be done with its chunk when it returns. */
  constructor(write: (chunk: Buffer) => void) {
    this.#write = write;
  }

  push(chunk: Buffer): void {
    if (!this.#timer && chunk.length < FLOOD_BYTES) {
      this.#write(chunk);
      return;
    }
    this.#batch ??= Buffer.allocUnsafeSlow(BATCH_BYTES);
    this.#timer ??= setTimeout(() => this.flush(), HOLD_MS);
    for (let at = 0; at < chunk.length; ) {
      const copied = chunk.copy(this.#batch, this.#length, at);
      at += copied;
      this.#length += copied;
      if (this.#length < BATCH_BYTES) return;
      this.#length = 0;
      this.#timer.refresh();
      this.#write(this.#batch);
    }
  }

  flush(): void {
    const held = this.#batch?.subarray(0, this.#length);
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#length = 0;
    if (held?.length) this.#write(held);
  }
}
