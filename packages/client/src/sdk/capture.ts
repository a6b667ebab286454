import { characterStart, nextCharacter } from "./text.ts";

const NOTE = /\n\[… (\d{1,15}) bytes left out …\]\n/g;
const NOTE_ROOM = 48;
/** Below this, a note would take most of the room. */
const LEAST_WITH_NOTE = 256;

/** What is kept of a stream for a caller who asked for no cut. More than this is an error. */
const WHOLE_BYTES = 64 * 1024 * 1024;

/** The message of that error. */
export const tooMuch = (what: string, wayOut: string): string =>
  `${what} is over ${WHOLE_BYTES / 1024 / 1024} MiB: ${wayOut}, or set maxOutputBytes to keep its start and end`;

/** Ends a text that the host has cut. */
export const restLeftOut = (why: string): string => `\n[… the rest is left out: ${why} …]\n`;

/** Holds at most `most` bytes of a stream: its start, and for text its end as well. */
export class Capture {
  readonly #most: number;
  readonly #headRoom: number;
  #head: Uint8Array[] = [];
  #tail: Uint8Array[] = [];
  #tailBytes = 0;
  #total = 0;

  constructor(most = WHOLE_BYTES, keepsEnd = true) {
    this.#most = most;
    this.#headRoom = keepsEnd && most >= LEAST_WITH_NOTE ? Math.floor(most / 2) : most;
  }

  get empty(): boolean {
    return this.#total === 0;
  }

  get truncated(): boolean {
    return this.#total > this.#most;
  }

  /** Text must come in whole characters, as a decoder gives it. */
  add(data: string | Uint8Array): void {
    const chunk = typeof data === "string" ? Buffer.from(data) : data;
    // One byte more than fits shows whether the cut falls inside a character.
    const room = Math.max(0, this.#headRoom + 1 - this.#total);
    this.#total += chunk.length;
    if (room > 0 && chunk.length > 0) this.#head.push(chunk.subarray(0, room));
    const tailRoom = this.#most - this.#headRoom;
    if (chunk.length <= room || tailRoom === 0) return;
    this.#tail.push(chunk.subarray(room));
    this.#tailBytes += chunk.length - room;
    if (this.#tailBytes <= 2 * tailRoom) return;
    this.#tail = [Buffer.from(Buffer.concat(this.#tail).subarray(-tailRoom))];
    this.#tailBytes = tailRoom;
  }

  bytes(): Buffer {
    return Buffer.concat([...this.#head, ...this.#tail], Math.min(this.#total, this.#most));
  }

  /** Never more than `most` bytes, and cut only between characters. `alsoOmitted` adds to the note's count. */
  text(alsoOmitted: (kept: string) => number = () => 0): string {
    if (!this.truncated) return this.bytes().toString();
    const head = Buffer.concat(this.#head);
    const end = characterStart(head, this.#headRoom);
    if (this.#headRoom === this.#most) return head.toString("utf8", 0, end);
    const tail = Buffer.concat(this.#tail).subarray(-(this.#most - this.#headRoom - NOTE_ROOM));
    const start = nextCharacter(tail, 0);
    const [first, last] = [head.toString("utf8", 0, end), tail.toString("utf8", start)];
    const omitted = this.#total - end - (tail.length - start) + alsoOmitted(first + last);
    return `${first}\n[… ${omitted} bytes left out …]\n${last}`;
  }

  /** Gives the text and starts again. */
  take(): string {
    const text = this.text();
    [this.#head, this.#tail, this.#tailBytes, this.#total] = [[], [], 0, 0];
    return text;
  }
}

/** How many bytes the notes in a text stand for, beyond their own. */
const noted = (text: string): number =>
  [...text.matchAll(NOTE)].reduce((sum, [note, count]) => sum + Number(count) - Buffer.byteLength(note), 0);

/** Cuts a text to at most `most` bytes. If that drops the note of an earlier cut, the new note counts both. */
export function bounded(text: string, most: number): string {
  const capture = new Capture(most);
  capture.add(text);
  return capture.text((kept) => noted(text) - noted(kept));
}
