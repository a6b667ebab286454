import { Transform } from "node:stream";
import { unicodeEscape } from "@postern/protocol";

const REDACTED = "[redacted]";
const BEYOND_ASCII = /[^ -~]/g;

/** A shorter run of base64 could be anything's. */
const SHORTEST_IN_BASE64 = 16;

/** The characters that a key gives within longer base64, for each of the three places where it can start. */
const inBase64 = (key: string): string[] =>
  [0, 1, 2]
    .map((skipped) => Buffer.from(key).subarray(skipped))
    .map((bytes) => bytes.toString("base64", 0, bytes.length - (bytes.length % 3)))
    .filter(({ length }) => length >= SHORTEST_IN_BASE64);

/** Python and PHP write JSON in ASCII, and .NET does so with capital digits. */
const inAscii = (json: string): string[] => [
  json.replace(BEYOND_ASCII, unicodeEscape),
  json.replace(BEYOND_ASCII, (unit) => unicodeEscape(unit).replace(/[a-f]/g, (digit) => digit.toUpperCase())),
];

/** Keys as a server might echo them: as they are, in a header, in a URL, in a JSON string and in base64. Longest first. */
function spellingsOf(keys: string[]): string[] {
  const spellings = keys.flatMap((key) => {
    const json = JSON.stringify(key).slice(1, -1);
    const inHeader = Buffer.from(key).toString("latin1");
    const inJson = [json, ...inAscii(json)].flatMap((text) => [text, text.replaceAll("/", "\\/")]);
    return [key, inHeader, encodeURIComponent(key), ...inJson, ...inBase64(key)];
  });
  return [...new Set(spellings)].sort((a, b) => b.length - a.length);
}

/** Removes keys from texts, and from one stream. It holds back only a tail that the next chunk could turn into a key. */
export class Redactor {
  readonly #texts: string[];
  readonly #spellings: Buffer[];
  #held: Buffer = Buffer.alloc(0);

  constructor(keys: string[]) {
    this.#texts = spellingsOf(keys);
    this.#spellings = this.#texts.map((spelling) => Buffer.from(spelling));
  }

  text(text: string): string {
    return this.#texts.reduce((redacted, spelling) => redacted.replaceAll(spelling, REDACTED), text);
  }

  stream(): Transform {
    return new Transform({
      transform: (chunk, _encoding, done) => done(null, this.push(chunk)),
      flush: (done) => done(null, this.end()),
    });
  }

  /** The bytes that are now safe to pass on. */
  push(chunk: Buffer): Buffer {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    const parts: Buffer[] = [];
    const next = this.#spellings.map((spelling) => ({ spelling, at: bytes.indexOf(spelling) }));
    let from = 0;
    for (;;) {
      let first: (typeof next)[number] | undefined;
      for (const match of next) {
        if (match.at !== -1 && match.at < from) match.at = bytes.indexOf(match.spelling, from);
        if (match.at !== -1 && (!first || match.at < first.at)) first = match;
      }
      if (!first) break;
      parts.push(bytes.subarray(from, first.at), Buffer.from(REDACTED));
      from = first.at + first.spelling.length;
    }
    const tail = this.#startOfTail(bytes, from);
    this.#held = Buffer.from(bytes.subarray(tail));
    const rest = bytes.subarray(from, tail);
    return parts.length > 0 ? Buffer.concat([...parts, rest]) : rest;
  }

  /** What was held back, now that nothing follows it. The redactor is then ready for another stream. */
  end(): Buffer {
    const held = this.#held;
    this.#held = Buffer.alloc(0);
    return held;
  }

  #startOfTail(bytes: Buffer, from: number): number {
    const longest = this.#spellings[0]?.length ?? 0;
    for (let at = Math.max(from, bytes.length - longest + 1); at < bytes.length; at++) {
      const length = bytes.length - at;
      for (const spelling of this.#spellings) {
        if (spelling[0] === bytes[at] && spelling.length > length && bytes.compare(spelling, 0, length, at) === 0)
          return at;
      }
    }
    return bytes.length;
  }
}
