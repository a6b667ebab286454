import { MASK } from "./secrets.ts";

/** Masks secrets in text that comes in pieces. It holds back only an ending that could be the start of one. */
export class Masker {
  readonly #secrets: readonly string[];
  #held = "";
  /** How much of what is held belongs to a mask that has been given out. */
  #covered = 0;

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets;
  }

  /** How many characters have been pushed and not yet given out. */
  get heldLength(): number {
    return this.#held.length;
  }

  push(piece: string, last = false): string {
    if (this.#secrets.length === 0) return piece;
    const text = this.#held + piece;
    const cut = last ? text.length : this.#firstUnfinished(text);
    let masked = "";
    let at = this.#covered;
    for (const [start, end] of this.#occurrences(text)) {
      if (start >= cut) break;
      if (start >= at) masked += text.slice(at, start) + MASK;
      at = Math.max(at, end);
    }
    this.#held = text.slice(cut);
    this.#covered = Math.max(0, at - cut);
    return masked + text.slice(at, cut);
  }

  #occurrences(text: string): [start: number, end: number][] {
    const found: [number, number][] = [];
    for (const secret of this.#secrets) {
      for (let at = text.indexOf(secret); at >= 0; ) {
        const end = at + secret.length;
        found.push([at, end]);
        // Of the occurrences that overlap this one, the last covers the others.
        const overlapping = text.lastIndexOf(secret, end);
        at = overlapping > at ? overlapping : text.indexOf(secret, end);
      }
    }
    return found.sort(([one], [other]) => one - other);
  }

  #firstUnfinished(text: string): number {
    let first = text.length;
    for (const secret of this.#secrets) {
      const initial = secret.charAt(0);
      let at = text.indexOf(initial, text.length - secret.length + 1);
      while (at >= 0 && at < first && !secret.startsWith(text.slice(at))) at = text.indexOf(initial, at + 1);
      if (at >= 0) first = Math.min(first, at);
    }
    return first;
  }
}

export const mask = (text: string, secrets: readonly string[]): string => new Masker(secrets).push(text, true);
