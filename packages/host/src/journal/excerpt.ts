import { LastBytes } from "./last-bytes.ts";
import { Transcriber } from "./transcriber.ts";

/** What an entry keeps of a run's output: all of it, or its head and its tail. The middle is never looked at. */
export class Excerpt {
  readonly #transcriber: Transcriber;
  readonly #tail: LastBytes;
  #head = "";
  #room: number;

  constructor(bytes: number, secrets: readonly string[]) {
    this.#transcriber = new Transcriber(secrets);
    this.#room = Math.ceil(bytes / 2);
    this.#tail = new LastBytes(bytes - this.#room);
  }

  push(chunk: Buffer): void {
    const early = Math.min(this.#room, chunk.length);
    this.#room -= early;
    if (early > 0) this.#head += this.#transcriber.push(chunk.subarray(0, early));
    if (early < chunk.length) this.#tail.push(chunk.subarray(early));
  }

  skip(bytes: number): void {
    this.#room = 0;
    this.#tail.skip(bytes);
  }

  end(): { output: string; omittedBytes?: number } {
    const [transcriber, tail, omittedBytes] = [this.#transcriber, this.#tail.bytes(), this.#tail.dropped];
    if (omittedBytes === 0) return { output: this.#head + transcriber.push(tail) + transcriber.end() };
    const lineEnd = this.#head === "" || this.#head.endsWith("\n") ? "" : "\n";
    return { output: this.#head + lineEnd + gapLine(omittedBytes) + transcriber.afterGap(tail), omittedBytes };
  }
}

export const gapLine = (bytes: number): string => `[… ${bytes} bytes left out …]\n`;
