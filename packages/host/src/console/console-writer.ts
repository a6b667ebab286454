import { codeOf } from "@postern/protocol";

/** Takes what it can of the bytes at once, and says how much that was. It throws EAGAIN or returns 0 when full. */
export type Sink = (bytes: Buffer) => number;

const MOST_WAITING_BYTES = 4 * 1024 * 1024;
const SLOWEST_RETRY_MS = 50;
const RESET = "\x1b[0m";

/** Where the console's text leaves the process. No call waits for the reader. */
export class ConsoleWriter {
  /** Called when all that was written has been taken. */
  onDrain = (): void => {};
  readonly #sink: Sink;
  readonly #waiting: Buffer[] = [];
  #waitingBytes = 0;
  #dropped = 0;
  #midLine = false;
  #leftMidLine = false;
  #styled = false;
  #held = false;
  #timer: NodeJS.Timeout | undefined;
  #takenAt = performance.now();

  constructor(sink: Sink) {
    this.#sink = sink;
  }

  /** Whether more text would have to wait. */
  get busy(): boolean {
    return this.#held || this.#waitingBytes > 0;
  }

  /** How long the reader has been taking nothing of what waits. */
  get stalledMs(): number {
    return this.#waitingBytes > 0 ? performance.now() - this.#takenAt : 0;
  }

  /** A run's output. The caller keeps it back while the writer is busy. */
  write(text: string): void {
    if (text === "") return;
    const lastLine = text.slice(text.lastIndexOf("\n") + 1);
    // biome-ignore lint/suspicious/noControlCharactersInRegex: colours take no room on a line
    this.#midLine = lastLine.replace(/\x1b\[[\d;:]*m/g, "") !== "" || (this.#midLine && lastLine === text);
    this.#styled ||= text.includes("\x1b");
    this.#send(text);
  }

  /** A whole line of Postern's own, at the margin and in no run's colours. Lines that pile up are counted instead. */
  line(text: string): void {
    if (this.#waitingBytes > MOST_WAITING_BYTES) this.#dropped++;
    else this.#send(this.#lineBreak() + text);
  }

  /** Takes the count of the lines that were dropped. */
  takeDropped(): number {
    const dropped = this.#dropped;
    this.#dropped = 0;
    return dropped;
  }

  /** Writes nothing more until `release`. */
  hold(): void {
    this.#send(this.#lineBreak());
    this.#held = true;
  }

  /** Someone else wrote this to the same screen, so the next line may need a break before it. */
  saw(chunk: Buffer): void {
    this.#leftMidLine = chunk.at(-1) !== 0x0a;
  }

  release(): void {
    if (this.#leftMidLine) {
      this.#waiting.unshift(Buffer.from("\n"));
      this.#waitingBytes++;
    }
    this.#leftMidLine = false;
    this.#held = false;
    this.#takenAt = performance.now();
    this.#flush();
  }

  /** Gives up what still waits. */
  close(): void {
    clearTimeout(this.#timer);
    this.#held = true;
  }

  #lineBreak(): string {
    const text = (this.#styled ? RESET : "") + (this.#midLine ? "\n" : "");
    this.#styled = this.#midLine = false;
    return text;
  }

  #send(text: string): void {
    if (text === "") return;
    const bytes = Buffer.from(text);
    const wasBusy = this.busy;
    this.#waiting.push(bytes);
    this.#waitingBytes += bytes.length;
    if (wasBusy) return;
    this.#takenAt = performance.now();
    this.#offer();
  }

  #flush(): void {
    this.#offer();
    if (!this.busy) this.onDrain();
  }

  #offer(): void {
    clearTimeout(this.#timer);
    for (let [bytes] = this.#waiting; bytes && !this.#held; [bytes] = this.#waiting) {
      const taken = this.#attempt(bytes);
      if (taken === 0) {
        this.#timer = setTimeout(() => this.#flush(), Math.min(this.stalledMs, SLOWEST_RETRY_MS));
        return;
      }
      this.#takenAt = performance.now();
      this.#waitingBytes -= taken;
      if (taken < bytes.length) this.#waiting[0] = bytes.subarray(taken);
      else this.#waiting.shift();
    }
  }

  #attempt(bytes: Buffer): number {
    try {
      return this.#sink(bytes);
    } catch (error) {
      // A reader that has left, or a full disk, loses the text. The watcher carries on.
      return codeOf(error) === "EAGAIN" ? 0 : bytes.length;
    }
  }
}
