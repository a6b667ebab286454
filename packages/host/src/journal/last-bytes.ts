/** The last bytes of a stream, in a ring: a chunk costs one copy of at most the ring's size. */
export class LastBytes {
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

  get empty(): boolean {
    return this.#total === 0;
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
    if (!this.#ring) return Buffer.alloc(0);
    if (this.#written <= this.#size) return this.#ring.subarray(0, this.#written);
    const oldest = this.#written % this.#size;
    return Buffer.concat([this.#ring.subarray(oldest), this.#ring.subarray(0, oldest)]);
  }
}
