import type { Writable } from "node:stream";
import { codeOf, debugFailure, PosternError, printable } from "@postern/protocol";

/** Postern's own messages go to stderr, a line each. */
export function say(message: string): void {
  process.stderr.write(`postern: ${printable(message)}\n`);
}

const reportStdout = debugFailure("writing to stdout");

/** Writes a command's own answer to stdout, and resolves once it is out. A reader that has left is no error. */
export const print = (text: string): Promise<void> =>
  new Promise((resolve) => {
    process.stdout.off("error", reportStdout).on("error", reportStdout);
    process.stdout.write(`${text}\n`, () => resolve());
  });

export const wantsColour = (stream: NodeJS.WriteStream): boolean =>
  stream.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== "dumb";

export const paint = (stream: NodeJS.WriteStream, style: number, text: string): string =>
  wantsColour(stream) ? `\x1b[${style}m${text}\x1b[0m` : text;

/** Resolves when the stream has taken the chunk, with the error if it could not. */
export const written = (stream: Writable, chunk: Buffer | string): Promise<Error | null | undefined> =>
  new Promise((resolve) => stream.write(chunk, resolve));

/** Gathers text, and writes it no faster than its reader takes it. */
export class Printer {
  readonly colours: boolean;
  /** The reader has left, as `head` does. That is no error. */
  gone = false;
  readonly #stream: NodeJS.WriteStream;
  #text = "";

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream.on("error", debugFailure("printing"));
    this.colours = wantsColour(stream);
  }

  get full(): boolean {
    return this.#text.length > 32 * 1024;
  }

  add(text: string): void {
    this.#text += text;
  }

  async flush(): Promise<void> {
    const text = this.#text;
    this.#text = "";
    const error = text === "" || this.gone ? undefined : await written(this.#stream, text);
    if (!error) return;
    this.gone = true;
    if (codeOf(error) === "EPIPE" || codeOf(error) === "ECONNRESET") return;
    throw new PosternError("output_limit", `stdout could not be written (${codeOf(error)}): check where it leads`);
  }
}
