import { createWriteStream } from "node:fs";
import type { Writable } from "node:stream";

/**
 * stdout or stderr as a stream that never blocks the process. Node writes to terminals synchronously, and a terminal
 * that is paused would otherwise stop the lease from being renewed.
 */
export function outputStream(standard: typeof process.stdout | typeof process.stderr): Writable {
  const stream: Writable = standard.isTTY ? createWriteStream("", { fd: standard.fd, autoClose: false }) : standard;
  return stream.on("error", () => {});
}

/** Resolves when the stream has taken the chunk, with the error if it could not. */
export const written = (stream: Writable, chunk: Buffer | string): Promise<Error | null | undefined> =>
  new Promise((resolve) => stream.write(chunk, resolve));
