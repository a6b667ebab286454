import { closeSync, constants, fstatSync, openSync, readFileSync, type Stats } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { debugFailure, type FileAction } from "@postern/protocol";
import type { Conversation } from "./conversation.ts";
import { pathFault, systemError } from "./failures.ts";

const CHUNK_BYTES = 1024 * 1024;
const MAX_UNSIZED_BYTES = 16 * 1024 * 1024;
const MAX_SMALL_BYTES = 8 * 1024 * 1024;

/** A FIFO must not block the open, and a link that was swapped in after the check must not be followed. */
export const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK | constants.O_NOCTTY;

export function requirePlain(stats: Stats): Stats {
  if (stats.isFile()) return stats;
  throw systemError(stats.isDirectory() ? "EISDIR" : "ENXIO");
}

/** A file of rules or names. One that is missing, unreadable, huge or no plain file says nothing. */
export function smallText(place: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(place, READ_FLAGS);
    return requirePlain(fstatSync(fd)).size <= MAX_SMALL_BYTES ? readFileSync(fd, "utf8") : "";
  } catch (error) {
    return debugFailure(`reading ${place}`)(error) ?? "";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export async function reading<T>(place: string, use: (file: FileHandle, size: number) => Promise<T>): Promise<T> {
  const file = await open(place, READ_FLAGS);
  try {
    return await use(file, requirePlain(await file.stat()).size);
  } finally {
    await file.close();
  }
}

/** Sends the file as far as it reached when it was opened, so that a growing one has an end. */
export const read = (place: string, request: FileAction<"read">, conversation: Conversation): Promise<void> =>
  reading(place, async (file, size) => {
    const { path, offset, length = Number.POSITIVE_INFINITY, maxBytes = Number.POSITIVE_INFINITY } = request;
    // The files under /proc have a size of 0, whatever they hold.
    const end = Math.min(size || MAX_UNSIZED_BYTES, offset + length);
    if (Math.min(size, end) - offset > maxBytes) {
      const wayOut = "raise maxBytes, read a part, or stream it";
      throw pathFault("too_large", path, `has ${size} bytes, more than maxBytes (${maxBytes}): ${wayOut}`);
    }
    for (let at = offset; at < end; ) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(CHUNK_BYTES, end - at)), {
        position: at,
      });
      if (bytesRead === 0) return;
      at += bytesRead;
      await conversation.send(buffer.subarray(0, bytesRead));
    }
  });
