const BEL = 0x07;
const TAB = 0x09;
const LF = 0x0a;
const CR = 0x0d;
const CAN = 0x18;
const SUB = 0x1a;
const ESC = 0x1b;
const DEL = 0x7f;
/** In UTF-8 this and a byte from 0x80 to 0x9f are a C1 control, which means the same as ESC and a letter. */
const C1_LEAD = 0xc2;
const isC1 = (byte: number): boolean => byte >= 0x80 && byte <= 0x9f;

const STRING_OPENERS = new Set(Buffer.from("]PX^_"));
const MAX_STYLE_BYTES = 128;

type State = "text" | "escape" | "intermediate" | "control" | "string";

/**
 * Turns what a program wrote for a terminal into text, whatever the chunk boundaries. Escape sequences go, and so do
 * control characters other than tab and newline. CR, CRLF and CR CRLF (a terminal's rendering of CRLF) are a newline.
 */
export class TextFilter {
  readonly #colours: boolean;
  #state: State = "text";
  /** The parameters of the control sequence being read, while it could still be a colour that is wanted. */
  #style: string | undefined;
  /** CRs since the last text. The first is a newline at once; the second waits to see whether LF follows. */
  #returns = 0;
  #leadHeld = false;
  #last = 0;
  #out = Buffer.alloc(0);
  #length = 0;

  /** With `colours`, the sequences that only set colours and styles (SGR) stay. */
  constructor({ colours = false } = {}) {
    this.#colours = colours;
  }

  push(chunk: Uint8Array): Buffer {
    this.#reserve(chunk.length);
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      if (this.#leadHeld) {
        this.#leadHeld = false;
        if (isC1(byte)) {
          this.#escape(byte - 0x40);
          continue;
        }
        this.#take(C1_LEAD);
      }
      if (byte === C1_LEAD) this.#leadHeld = true;
      else this.#take(byte);
    }
    return this.#out.subarray(0, this.#length);
  }

  /** What was held back, two bytes at most. An unfinished sequence is dropped, and the filter starts afresh. */
  end(): Buffer {
    this.#reserve(0);
    if (this.#leadHeld) this.#take(C1_LEAD);
    this.#settleReturns();
    this.#leadHeld = false;
    this.#state = "text";
    return this.#out.subarray(0, this.#length);
  }

  #reserve(bytes: number): void {
    this.#out = Buffer.allocUnsafe(bytes + MAX_STYLE_BYTES + 8);
    this.#length = 0;
  }

  #take(byte: number): void {
    if (byte < 0x20 || byte === DEL) this.#controlCharacter(byte);
    else if (this.#state === "text") this.#text(byte);
    else if (this.#state !== "string") this.#sequence(byte);
  }

  #controlCharacter(byte: number): void {
    if (byte === ESC) this.#state = "escape";
    else if (byte === CAN || byte === SUB || (byte === BEL && this.#state === "string")) this.#state = "text";
    else if (byte === TAB && this.#state !== "string") this.#text(byte);
    else if (byte === LF || byte === CR) {
      // No sequence outlasts its line, so one that was cut off cannot swallow the rest of the output.
      this.#state = "text";
      if (byte === LF ? this.#returns === 0 : this.#returns !== 1) this.#emit(LF);
      this.#returns = byte === LF ? 0 : this.#returns + 1;
    }
  }

  #sequence(byte: number): void {
    if (byte > DEL) {
      this.#state = "text";
      this.#text(byte);
    } else if (this.#state === "escape") this.#escape(byte);
    else if (this.#state === "control") this.#controlSequence(byte);
    else if (byte >= 0x30) this.#state = "text";
  }

  #escape(byte: number): void {
    if (byte === 0x5b) this.#state = "control";
    else if (STRING_OPENERS.has(byte)) this.#state = "string";
    else this.#state = byte < 0x30 ? "intermediate" : "text";
    this.#style = this.#colours ? "" : undefined;
  }

  #controlSequence(byte: number): void {
    const style = this.#style;
    if (byte >= 0x40) this.#state = "text";
    if (style === undefined) return;
    if (byte === 0x6d) this.#length += this.#out.write(`\x1b[${style}m`, this.#length, "latin1");
    const isParameter = byte >= 0x30 && byte <= 0x3b && style.length < MAX_STYLE_BYTES;
    this.#style = isParameter ? style + String.fromCharCode(byte) : undefined;
  }

  #text(byte: number): void {
    if (this.#returns > 0) this.#settleReturns();
    // Taking out what stood between two bytes must not make a control of them.
    if (this.#last !== C1_LEAD || !isC1(byte)) this.#emit(byte);
  }

  #settleReturns(): void {
    if (this.#returns > 1) this.#emit(LF);
    this.#returns = 0;
  }

  #emit(byte: number): void {
    this.#out[this.#length++] = byte;
    this.#last = byte;
  }
}

/** A whole output as plain text. Bytes that are not UTF-8 become U+FFFD. */
export function plainText(output: Uint8Array | string): string {
  const filter = new TextFilter();
  return Buffer.concat([
    filter.push(typeof output === "string" ? Buffer.from(output) : output),
    filter.end(),
  ]).toString();
}
