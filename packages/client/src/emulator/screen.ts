import type { TerminalSize } from "@postern/protocol";
import { SerializeAddon } from "@xterm/addon-serialize";
import xterm from "@xterm/headless";
import { SequenceBuffer } from "./sequence-buffer.ts";
import { TerminalModes } from "./terminal-modes.ts";

const ESC = "\x1b";
const SCROLLBACK_LINES = 2000;
/** The sequences that the emulator carries out in a loop, once for each of a count that the program chooses. */
const COUNTED = "bILMSTZ";
const MAX_COUNT = 10_000;

/** A terminal after `offset` bytes of output. Writing `paint` to a blank one of this size makes it the same. */
export interface Picture extends TerminalSize {
  offset: number;
  paint: string;
}

/** What a terminal shows, worked out from any program's output. Calls take effect in the order they were made. */
export class Screen {
  readonly #terminal: xterm.Terminal;
  readonly #serializer = new SerializeAddon();
  readonly #modes = new TerminalModes();
  /** So that a picture never ends in the middle of something. */
  #sequences = new SequenceBuffer();
  #received: number;
  #offset: number;
  #lastStep: Promise<unknown>;

  /** `reply` takes what a terminal would say back when the program asks it something. */
  constructor(
    { cols, rows, offset = 0, paint = "" }: TerminalSize & Partial<Picture>,
    reply?: (text: string) => void,
    scrollback = SCROLLBACK_LINES,
  ) {
    const terminal = new xterm.Terminal({ cols, rows, scrollback, allowProposedApi: true, logLevel: "off" });
    for (const final of COUNTED) terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > MAX_COUNT);
    terminal.loadAddon(this.#serializer);
    if (reply) terminal.onData(reply);
    this.#terminal = terminal;
    this.#received = this.#offset = offset;
    this.#lastStep = this.#show(Buffer.from(paint));
  }

  /** How much of the output has been taken in, whether drawn or skipped. */
  get offset(): number {
    return this.#offset;
  }

  draw(chunk: Buffer): Promise<void> {
    return this.#step(async () => {
      await this.#show(this.#sequences.push(chunk));
      this.#received += chunk.length;
      this.#offset = this.#received - this.#sequences.pendingBytes;
    });
  }

  skip(bytes: number): void {
    void this.#step(() => {
      this.#sequences = new SequenceBuffer();
      this.#received += bytes;
      this.#offset = this.#received;
    });
  }

  resize({ cols, rows }: TerminalSize): void {
    const terminal = this.#terminal;
    void this.#step(async () => {
      // The alternate screen keeps what a narrower size cuts off, and in a picture that would spill into the next line.
      if (terminal.buffer.active.type === "alternate" && cols < terminal.cols) {
        const erase = Array.from({ length: terminal.rows }, (_, row) => `${ESC}[${row + 1};${cols + 1}H${ESC}[K`);
        await this.#write(`${ESC}7${ESC}[m${erase.join("")}${ESC}8`);
      }
      terminal.resize(cols, rows);
    });
  }

  picture(): Promise<Picture> {
    return this.#step(() => {
      const { cols, rows } = this.#terminal;
      // The addon ends the first screen in the current style, and begins the alternate one as if there were none.
      const screens = this.#serializer.serialize().replace(`${ESC}[?1049h`, `${ESC}[m$&`);
      return { cols, rows, offset: this.#offset, paint: screens + this.#modes.restore };
    });
  }

  /** What a person would see, a line a row, without trailing blanks. */
  text(): Promise<string> {
    return this.#step(() => {
      const { buffer, rows } = this.#terminal;
      const row = (y: number) => buffer.active.getLine(buffer.active.baseY + y)?.translateToString(true) ?? "";
      return Array.from({ length: rows }, (_, y) => row(y).trimEnd())
        .join("\n")
        .trimEnd();
    });
  }

  #step<T>(work: () => T | Promise<T>): Promise<T> {
    const step = this.#lastStep.then(work);
    this.#lastStep = step;
    return step;
  }

  async #show(output: Buffer): Promise<void> {
    if (output.length === 0) return;
    this.#modes.see(output);
    await this.#write(output);
  }

  #write(data: Buffer | string): Promise<void> {
    return new Promise((resolve) => this.#terminal.write(data, resolve));
  }
}
