import { createHash } from "node:crypto";
import { inflateSync } from "node:zlib";
import { debugFailure } from "@postern/protocol";

const [COMMIT, TAG, OFFSET_DELTA, ID_DELTA] = [1, 4, 6, 7];
const HEADER_BYTES = 12;
const MAX_COMMIT_BYTES = 1024 * 1024;
const MAX_ALL_BYTES = 64 * 1024 * 1024;
const MAX_OBJECTS = 100_000;

/** Reads a pack's or a delta's bytes in order, and throws rather than run past the end. */
class Reader {
  readonly #bytes: Buffer;
  at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get done(): boolean {
    return this.at >= this.#bytes.length;
  }

  byte(): number {
    return this.#bytes.readUInt8(this.at++);
  }

  take(length: number): Buffer {
    this.at += length;
    return this.#bytes.subarray(this.at - length, this.at);
  }

  /** Passes over a size, and gives its first byte. */
  skipSize(): number {
    const first = this.byte();
    for (let byte = first; byte & 0x80; ) byte = this.byte();
    return first;
  }

  distance(): number {
    let distance = -1;
    for (let byte = 0x80; byte & 0x80; distance = (distance + 1) * 128 + (byte & 0x7f)) byte = this.byte();
    return distance;
  }

  /** A number of which only the bytes in `present` are written. */
  sparse(present: number): number {
    return [0, 1, 2, 3].reduce((sum, n) => (present & (1 << n) ? sum + this.byte() * 256 ** n : sum), 0);
  }

  inflate(): Buffer {
    const options = { info: true, maxOutputLength: MAX_COMMIT_BYTES, chunkSize: 1024 };
    const made: unknown = inflateSync(this.#bytes.subarray(this.at), options);
    const { buffer, engine } = made as { buffer: Buffer; engine: { bytesWritten: number } };
    this.at += engine.bytesWritten;
    return buffer;
  }
}

function patched(base: Buffer, delta: Buffer): Buffer {
  const reader = new Reader(delta);
  reader.skipSize();
  reader.skipSize();
  const parts: Buffer[] = [];
  for (let size = 0; !reader.done; size += parts.at(-1)?.length ?? 0) {
    if (size > MAX_COMMIT_BYTES) throw new RangeError("too large for a commit");
    const step = reader.byte();
    const from = step & 0x80 ? reader.sparse(step & 15) : undefined;
    parts.push(
      from === undefined ? reader.take(step) : base.subarray(from, from + (reader.sparse((step >> 4) & 7) || 0x10000)),
    );
  }
  return Buffer.concat(parts);
}

function parentsIn(commit: Buffer): string[] {
  const lines = /^tree \w+\n((?:parent \w+\n)*)/.exec(commit.toString("latin1", 0, 8192))?.[1];
  return lines?.match(/(?<= )\w+/g) ?? [];
}

/**
 * The parents of each commit at the start of a pack, where git puts them all. An id is computed from the content, so
 * no pack can claim a parent that a commit does not have. What cannot be read is left out.
 */
export function commitsIn(pack: Buffer, hash: "sha1" | "sha256"): Map<string, string[]> {
  const parents = new Map<string, string[]>();
  const contents = new Map<number | string, Buffer>();
  const reader = new Reader(pack);
  reader.take(HEADER_BYTES);
  try {
    for (
      let [left, bytes] = [Math.min(pack.readUInt32BE(8), MAX_OBJECTS), 0];
      left > 0 && bytes < MAX_ALL_BYTES;
      left--
    ) {
      const start = reader.at;
      const type = (reader.skipSize() >> 4) & 7;
      let base: number | string | undefined;
      if (type === OFFSET_DELTA) base = start - reader.distance();
      else if (type === ID_DELTA) base = reader.take(hash === "sha1" ? 20 : 32).toString("hex");
      else if (type !== COMMIT && type !== TAG) break;
      const data = reader.inflate();
      const original = base === undefined ? undefined : contents.get(base);
      const commit = type === COMMIT ? data : original && patched(original, data);
      bytes += data.length + (commit?.length ?? 0);
      if (!commit) continue;
      const id = createHash(hash).update(`commit ${commit.length}\0`).update(commit).digest("hex");
      contents.set(start, commit).set(id, commit);
      parents.set(id, parentsIn(commit));
    }
  } catch (error) {
    // The pack goes on beyond what was read, or is damaged.
    debugFailure("read a push's commits")(error);
  }
  return parents;
}
