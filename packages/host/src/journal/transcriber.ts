import { StringDecoder } from "node:string_decoder";
import { TextFilter } from "@postern/protocol";
import { Masker } from "@postern/system";
import { StyledMasker } from "./styled-masker.ts";

/** How far into an output's tail the start of a line is looked for. */
const LINE_CHARACTERS = 512;
/** The rest of a character, or of a word that may be a value whose label is in the gap. */
const BROKEN_START = /^(?:[\ufffd\p{Surrogate}]+|[\w+/.~=@%:-]{1,512}(?=[\s"',&]))/u;

/** Turns a run's bytes into text that is fit to keep and to show: filtered, decoded and masked. */
export class Transcriber {
  readonly #secrets: readonly string[];
  readonly #colours: boolean;
  readonly #filter: TextFilter;
  readonly #decoder = new StringDecoder();
  readonly #masker: Masker | StyledMasker;

  constructor(secrets: readonly string[], colours = false) {
    this.#secrets = secrets;
    this.#colours = colours;
    this.#filter = new TextFilter({ colours });
    this.#masker = colours ? new StyledMasker(secrets) : new Masker(secrets);
  }

  push(chunk: Buffer): string {
    return this.#masker.push(this.#decoder.write(this.#filter.push(chunk)));
  }

  /** Only at the true end of an output: at a cut, what is held may be the first half of a secret. */
  end(): string {
    return this.#masker.push(this.#decoder.end(this.#filter.end()), true);
  }

  /** The end of an output whose middle is missing. It may begin within a secret, a character or a sequence. */
  afterGap(tail: Buffer): string {
    const fresh = new Transcriber(this.#secrets, this.#colours);
    const margin = Math.max(0, ...this.#secrets.map(({ length }) => length));
    const text = fresh.push(tail) + fresh.end();
    const lineEnd = text.slice(0, Math.min(LINE_CHARACTERS, text.length - 1)).indexOf("\n");
    // No piece of a secret spans lines, so the start of a line is safe.
    return lineEnd >= 0 ? text.slice(lineEnd + 1) : text.slice(margin).replace(BROKEN_START, "");
  }
}
