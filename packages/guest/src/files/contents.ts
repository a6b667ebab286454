import { constants, type Stats } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import type { FileAction } from "@postern/protocol";
import { WITHOUT_WAITING } from "../small-files.ts";
import type { Conversation } from "./conversation.ts";
import { pathFault, systemError } from "./failures.ts";

const CHUNK_BYTES = 1024 * 1024;
const MAX_UNSIZED_BYTES = 16 * 1024 * 1024;

/** A link that was swapped in after the check must not be followed. */
export const READ_FLAGS = WITHOUT_WAITING | constants.O_NOFOLLOW;

export function requirePlain(stats: Stats): Stats {
  if (stats.isFile()) return stats;
  throw systemError(stats.isDirectory() ? "EISDIR" : "ENXIO");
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
