import { closeSync, constants, existsSync, fstatSync, openSync, readFileSync, readSync, writeSync } from "node:fs";
import { debugFailure } from "@postern/protocol";

const MAX_SMALL_BYTES = 8 * 1024 * 1024;

/** A FIFO must not block the open. */
export const WITHOUT_WAITING = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY;

/** A file that is missing, unreadable or no plain file says nothing. */
function textOf(path: string, flags: number, read: (fd: number, size: number) => string): string {
  // Most are missing, and an error takes longer than a look.
  if (!existsSync(path)) return "";
  let fd: number | undefined;
  try {
    fd = openSync(path, flags);
    const stats = fstatSync(fd);
    return stats.isFile() ? read(fd, stats.size) : "";
  } catch (error) {
    return debugFailure(`reading ${path}`)(error) ?? "";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** A file of settings or names, or of the kernel's. A huge one says nothing either. */
export const smallText = (path: string, flags = WITHOUT_WAITING): string =>
  textOf(path, flags, (fd, size) => (size <= MAX_SMALL_BYTES ? readFileSync(fd, "utf8") : ""));

function readStart(fd: number, bytes: number): string {
  const buffer = Buffer.allocUnsafe(bytes);
  return buffer.toString("utf8", 0, readSync(fd, buffer, 0, bytes, 0));
}

export const startOf = (path: string, bytes: number): string =>
  textOf(path, WITHOUT_WAITING, (fd) => readStart(fd, bytes));

/** One of the guest's own files in /proc. It is kept open, since a shielded guest could not open it again. */
export class OwnKernelFile {
  readonly #fd: number | undefined;

  constructor(name: string, flags: "r" | "r+") {
    try {
      this.#fd = openSync(`/proc/self/${name}`, flags);
    } catch (error) {
      // Not every system or OCI runtime has it.
      debugFailure(`opening ${name}`)(error);
    }
  }

  /** Empty when there is no such file. */
  read(): string {
    return this.#use((fd) => readStart(fd, 1024)) ?? "";
  }

  write(text: string): void {
    this.#use((fd) => writeSync(fd, text));
  }

  #use<T>(call: (fd: number) => T): T | undefined {
    try {
      return this.#fd === undefined ? undefined : call(this.#fd);
    } catch (error) {
      return debugFailure("using a kernel file")(error);
    }
  }
}
