import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import { HAS_PROC } from "@postern/system";
import { type Entry, idOf } from "./entry.ts";

const CHUNK_BYTES = 1024 * 1024;

/** A file up to this size is read at once, so that rules can judge the very bytes that are copied. */
export const WHOLE_BYTES = CHUNK_BYTES;

/** A file's bytes or a link's target: in memory, or behind a descriptor that is read no further than `size`. */
export interface Content extends Entry, Disposable {
  bytes?: Buffer | undefined;
  fd?: number | undefined;
  mtimeMs?: number | undefined;
  /** Gets each chunk that is read through the descriptor, and throws to keep it from being written. */
  check?: ((chunk: Buffer) => void) | undefined;
}

export const contentOf = (entry: Entry & { mtimeMs?: number | undefined }, bytes: Buffer): Content => ({
  kind: entry.kind,
  mode: entry.mode,
  mtimeMs: entry.mtimeMs,
  size: bytes.length,
  id: idOf(bytes),
  bytes,
  [Symbol.dispose]() {},
});

/** Fills `buffer` from `position` on, or as far as the file goes. */
export function readAt(fd: number, buffer: Buffer, position: number): Buffer {
  let length = 0;
  for (let got = 1; got > 0 && length < buffer.length; length += got) {
    got = fs.readSync(fd, buffer, length, buffer.length - length, position + length);
  }
  return buffer.subarray(0, length);
}

/** Reads all of it, into the file `to` if there is one, and gives it the size and id of what was read. */
export async function pour(content: Content, to?: number): Promise<void> {
  if (content.bytes) {
    if (to !== undefined) fs.writeFileSync(to, content.bytes);
    return;
  }
  const [hash, buffer] = [createHash("sha256"), Buffer.allocUnsafe(CHUNK_BYTES)];
  const zeros = Buffer.alloc(to === undefined ? 0 : CHUNK_BYTES);
  let position = 0;
  while (position < content.size) {
    const chunk = readAt(content.fd as number, buffer.subarray(0, content.size - position), position);
    if (chunk.length === 0) break;
    content.check?.(chunk);
    hash.update(chunk);
    // A file with holes keeps them, or a sandbox could fill the disk with one that takes no room.
    for (let done = chunk.equals(zeros) ? chunk.length : 0; to !== undefined && done < chunk.length; ) {
      done += fs.writeSync(to, chunk, done, chunk.length - done, position + done);
    }
    position += chunk.length;
    await setImmediate();
  }
  if (to !== undefined) fs.ftruncateSync(to, position);
  Object.assign(content, { size: position, id: hash.digest("hex") });
}

/** Like `pour`, but shares the blocks where the disk can, and leaves the id unknown. */
export async function clone(content: Content, to: number): Promise<void> {
  if (!HAS_PROC || content.fd === undefined) return pour(content, to);
  const paths = [`/proc/self/fd/${content.fd}`, `/proc/self/fd/${to}`, fs.constants.COPYFILE_FICLONE] as const;
  if (content.size > WHOLE_BYTES) await fs.promises.copyFile(...paths);
  else fs.copyFileSync(...paths);
}
