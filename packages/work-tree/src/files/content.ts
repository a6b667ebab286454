import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import { debugFailure } from "@postern/protocol";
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

/** Reads all of it, into the file `to` if there is one, and gives it the size of what was read and, if asked, the id. */
export async function pour(content: Content, to?: number, identify = true): Promise<void> {
  if (content.bytes) {
    if (to !== undefined) fs.writeFileSync(to, content.bytes);
    return;
  }
  const hash = identify ? createHash("sha256") : undefined;
  const buffer = Buffer.allocUnsafe(Math.min(content.size, CHUNK_BYTES));
  let [position, written] = [0, 0];
  while (position < content.size) {
    if (position > 0) await setImmediate();
    const chunk = readAt(content.fd as number, buffer.subarray(0, content.size - position), position);
    if (chunk.length === 0) break;
    content.check?.(chunk);
    hash?.update(chunk);
    // A file with holes keeps them, or a sandbox could fill the disk with one that takes no room.
    for (let done = isHole(chunk) ? chunk.length : 0; to !== undefined && done < chunk.length; ) {
      done += fs.writeSync(to, chunk, done, chunk.length - done, position + done);
      written = position + done;
    }
    position += chunk.length;
  }
  if (to !== undefined && written < position) fs.ftruncateSync(to, position);
  content.size = position;
  content.id = hash?.digest("hex");
}

/** Whether it is a whole chunk of zeros: it starts with one, and each byte equals the next. */
const isHole = (chunk: Buffer): boolean =>
  chunk.length === CHUNK_BYTES && chunk[0] === 0 && chunk.subarray(1).equals(chunk.subarray(0, -1));

/** Has `to` share a file's blocks. False where the disk cannot: Node's own copy would then make ext4 flush each file. */
export function clone(from: number, to: number): boolean {
  try {
    fs.copyFileSync(`/proc/self/fd/${from}`, `/proc/self/fd/${to}`, fs.constants.COPYFILE_FICLONE_FORCE);
    return true;
  } catch (error) {
    return debugFailure("sharing a file's blocks")(error) ?? false;
  }
}
