/** Work that ends sooner needs no bar. */
const QUIET_MS = 500;
const REDRAW_MS = 100;
const WIDTH = 24;
const WIPE = "\r\x1b[K";

/** Draws on a terminal how far the work tree has been copied. */
export class CopyBar {
  readonly #stream: NodeJS.WriteStream;
  #dueAt = 0;
  #isShown = false;

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
  }

  readonly show = (done: number, total: number): void => {
    const now = performance.now();
    this.#dueAt ||= now + QUIET_MS;
    if (done >= total) this.wipe();
    else if (now >= this.#dueAt) {
      const bar = "#".repeat(Math.floor((WIDTH * done) / total)).padEnd(WIDTH, "-");
      const line = `postern: copying the work tree [${bar}] ${done}/${total}`;
      // A line that wraps could not be wiped.
      this.#stream.write(WIPE + line.slice(1 - (this.#stream.columns || 80)));
      [this.#dueAt, this.#isShown] = [now + REDRAW_MS, true];
    }
  };

  /** Frees the line for something else. */
  wipe(): void {
    if (this.#isShown) this.#stream.write(WIPE);
    this.#isShown = false;
  }
}
