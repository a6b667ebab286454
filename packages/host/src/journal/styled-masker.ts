import { Masker, mask } from "@postern/system";

// biome-ignore lint/suspicious/noControlCharactersInRegex: the only sequence that a TextFilter lets through
const STYLE = /(\x1b\[[\d;:]*m)/g;
/** Beyond this, the colours within held text go ahead of it. */
const MOST_HELD = 4096;

const unstyled = (text: string): string => text.replace(STYLE, "");
const stylesOf = (text: string): string => text.match(STYLE)?.join("") ?? "";

/** Where the last `count` characters that are no style begin. */
function startOfLast(count: number, text: string): number {
  const pieces = count > 0 ? text.split(STYLE) : [];
  let [at, left] = [text.length, count];
  for (let index = pieces.length - 1; index >= 0 && left > 0; index--) {
    const { length } = pieces[index] as string;
    const isStyle = index % 2 === 1;
    at -= isStyle ? length : Math.min(left, length);
    if (!isStyle) left -= length;
  }
  return at;
}

/** Masks text that has colours in it, also where they change within a secret, as around a match of grep's. */
export class StyledMasker {
  readonly #secrets: readonly string[];
  readonly #masker: Masker;
  /** What the masker holds, with its colours. */
  #held = "";

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets;
    this.#masker = new Masker(secrets);
  }

  /** No piece may end within a sequence. */
  push(piece: string, last = false): string {
    const masked = this.#masker.push(unstyled(piece), last);
    const text = this.#held + piece;
    const cut = startOfLast(this.#masker.heldLength, text);
    const [ready, held] = [text.slice(0, cut), text.slice(cut)];
    const tooLong = held.length > MOST_HELD;
    this.#held = tooLong ? unstyled(held) : held;
    return this.#restyled(masked, ready) + (tooLong ? stylesOf(held) : "");
  }

  /** A line whose colours hid a secret loses them, and sets them at its end for the lines that follow. */
  #restyled(masked: string, original: string): string {
    if (!original.includes("\x1b")) return masked;
    if (unstyled(original) === masked) return original;
    // No piece of a secret spans lines, so the two have the same lines.
    const originals = original.split("\n");
    const lines = masked.split("\n").map((line, index) => {
      const styled = originals[index] ?? "";
      if (unstyled(styled) === line) return styled;
      const inPlace = mask(styled, this.#secrets);
      return unstyled(inPlace) === line ? inPlace : line + stylesOf(styled);
    });
    return lines.join("\n");
  }
}
