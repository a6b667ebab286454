import { constants, fstatSync, openSync, write, writeSync } from "node:fs";
import { isatty } from "node:tty";
import { codeOf, debugFailure } from "@postern/protocol";
import type { Sink } from "./console-writer.ts";

const FLAGS = constants.O_WRONLY | constants.O_NONBLOCK | constants.O_NOCTTY;

function reopen(path: string): number | undefined {
  try {
    return openSync(path, FLAGS);
  } catch (error) {
    return debugFailure(`opening ${path} for the console`)(error);
  }
}

/** The last resort: a stalled write blocks one of the pool's threads, and not the watcher. */
function throughThread(fd: number): Sink {
  let taken: number | "unknown" | undefined;
  return (bytes) => {
    const known = taken;
    if (known === undefined) {
      taken = "unknown";
      write(fd, bytes, (error, written) => {
        taken = error ? (codeOf(error) === "EAGAIN" ? 0 : bytes.length) : written;
      });
    }
    if (typeof known !== "number") return 0;
    taken = undefined;
    return known;
  };
}

/**
 * stdout or stderr as a sink that never blocks. Node writes to a terminal synchronously, and whoever shares a pipe
 * can make that blocking too, so both are opened again, with flags of this process's own.
 */
export function standardSink(fd: 1 | 2): Sink {
  const terminal = isatty(fd);
  const reopened = terminal || fstatSync(fd).isFIFO() ? reopen(`/proc/self/fd/${fd}`) : undefined;
  const own = reopened ?? (terminal ? reopen("/dev/tty") : undefined);
  if (own !== undefined) return (bytes) => writeSync(own, bytes);
  if (terminal) return throughThread(fd);
  // Making its stream is what makes a socket or a pipe non-blocking.
  const stream = fd === 1 ? process.stdout : process.stderr;
  return (bytes) => writeSync(stream.fd, bytes);
}

/** Whether stdout and stderr lead to one place. */
export function sharePlace(): boolean {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  return out.dev === err.dev && out.ino === err.ino;
}
