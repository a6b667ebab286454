import { createWriteStream } from "node:fs";
import type { Writable } from "node:stream";
import type { TerminalModes } from "@postern/client";
import { debugFailure, type Stream, type TerminalSize } from "@postern/protocol";
import { say, written } from "../say.ts";
import { EscapeFilter } from "./escape-filter.ts";

export interface OutputOptions {
  /** Whether the command may set the clipboard. */
  clipboard?: boolean | undefined;
}

export const screenStream = () => [process.stdout, process.stderr].find(({ isTTY }) => isTTY);

export function terminalSize(): TerminalSize {
  const screen = screenStream();
  return { cols: screen?.columns || 80, rows: screen?.rows || 24 };
}

function open(name: Stream, options: OutputOptions): { stream: Writable; filter: EscapeFilter | undefined } {
  const { isTTY, fd } = process[name];
  // Node writes to terminals synchronously, and one that is paused would then stop the lease from being renewed.
  const stream: Writable = isTTY ? createWriteStream("", { fd, autoClose: false }) : process[name];
  stream.on("error", debugFailure(`writing to ${name}`));
  // A stack sets this where the output becomes a container's log, which Compose prints on the user's terminal.
  const shown = isTTY || process.env.POSTERN_OUTPUT_IS_LOG;
  return { stream, filter: shown ? new EscapeFilter(options) : undefined };
}

/**
 * The one way from a command to this process's stdout and stderr. A pipe or a file gets the exact bytes, and a terminal
 * only what acts on its screen.
 */
export class CommandOutput {
  /** What the command has changed in the terminal, followed only while this is set. */
  modes: TerminalModes | undefined;
  readonly #streams: Partial<Record<Stream, ReturnType<typeof open>>> = {};
  readonly #options: OutputOptions;

  constructor(options: OutputOptions) {
    this.#options = options;
  }

  /** Resolves when the stream has taken the chunk, with the error if it could not. */
  write(chunk: Buffer, name: Stream): Promise<Error | null | undefined> {
    this.#streams[name] ??= open(name, this.#options);
    const { stream, filter } = this.#streams[name];
    if (!filter) return written(stream, chunk);
    const shown = filter.push(chunk);
    this.modes?.see(shown);
    return written(stream, shown);
  }

  get triedClipboard(): boolean {
    return Object.values(this.#streams).some(({ filter }) => filter?.triedClipboard);
  }

  /** A program cannot tell that its copy was dropped, and says "copied" all the same. */
  reportRefusals(): void {
    if (this.triedClipboard && !this.#options.clipboard)
      say("the command tried to set your clipboard, which --clipboard allows");
  }
}
