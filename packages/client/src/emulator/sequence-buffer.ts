const ESC = 0x1b;
/** Of a longer sequence only the opening is kept, spoilt so that it means nothing. Few images are this large. */
const MOST_HELD_BYTES = 8 * 1024 * 1024;
const OPENING_BYTES = 512;
const NOTHING = Buffer.alloc(0);

/** The Linux console's sequences for its colours begin as strings do, and have no terminator. */
export const LINUX_PALETTE = String.raw`\]R|\]P[\da-f]{7}`;

/**
 * As a pattern over Latin-1, what follows ESC in a sequence that carries a string, up to its terminator. Only a
 * clipboard's content and a sixel image go on past a line's end, so that a stray opening cannot swallow the output.
 * A notification may begin with empty lines, as Claude Code's do.
 */
export const STRING_BODY = String.raw`(?:\]52;|P[\d;]{0,32}q)[^\x07\x18\x1a\x1b]*|(?:\]9;\n\n?|(?!${LINUX_PALETTE})[\]PX^_k])[^\x07\x18\x1a\x1b\n]*`;
/** The same for a control sequence, up to its final byte. */
export const CONTROL_BODY = String.raw`\[[0-?]{0,256}[ -/]{0,4}`;

const UNFINISHED_SEQUENCE = new RegExp(String.raw`^\x1b(?:${CONTROL_BODY}|(?:${STRING_BODY})\x1b?|[ -/]{0,4})$`);
const UNFINISHED_CHARACTER = /(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})$/;

/** How many of the last bytes begin something that has not ended. */
function unfinishedBytes(bytes: Buffer): number {
  // A last ESC may be the first half of a string's terminator.
  const start = bytes.lastIndexOf(ESC, -2);
  if (start >= 0 && UNFINISHED_SEQUENCE.test(bytes.toString("latin1", start))) return bytes.length - start;
  if (bytes.at(-1) === ESC) return 1;
  return UNFINISHED_CHARACTER.exec(bytes.subarray(-3).toString("latin1"))?.[0].length ?? 0;
}

/** Cuts a terminal's output anew, so that no chunk ends inside an escape sequence or a character. */
export class SequenceBuffer {
  #held: Buffer[] = [];
  #pendingBytes = 0;
  /** The start of a long string that is being held. It spares reading all of that again for each chunk. */
  #opening: string | undefined;

  /** How many of the bytes so far have not been given out. */
  get pendingBytes(): number {
    return this.#pendingBytes;
  }

  push(chunk: Buffer): Buffer {
    if (this.#opening && !chunk.includes(ESC) && UNFINISHED_SEQUENCE.test(this.#opening + chunk.toString("latin1"))) {
      this.#pendingBytes += chunk.length;
      if (this.#pendingBytes <= MOST_HELD_BYTES) this.#held.push(Buffer.from(chunk));
      else this.#held = [Buffer.from(`${this.#opening}\0`, "latin1")];
      return NOTHING;
    }
    const bytes = this.#held.length > 0 ? Buffer.concat([...this.#held, chunk]) : chunk;
    const end = bytes.length - unfinishedBytes(bytes);
    const rest = Buffer.from(bytes.subarray(end));
    this.#held = rest.length > 0 ? [rest] : [];
    this.#pendingBytes = end > 0 ? rest.length : this.#pendingBytes + chunk.length;
    const isLong = rest.length > OPENING_BYTES && rest.at(-1) !== ESC;
    this.#opening = isLong ? rest.toString("latin1", 0, OPENING_BYTES) : undefined;
    return bytes.subarray(0, end);
  }
}
