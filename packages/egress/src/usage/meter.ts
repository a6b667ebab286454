import type { IncomingMessage } from "node:http";
import { Transform } from "node:stream";
import { createParser } from "eventsource-parser";
import type { Exchange } from "../upstream/relay.ts";
import { Reported } from "./reported.ts";
import { type Tokens, totalOf } from "./tokens.ts";

export const MAX_DOCUMENT_BYTES = 32 * 1024 * 1024;
const BYTES_A_TOKEN = 4;
/** Calls whose replies hold counts. */
const MODEL_CALL = /(\/(messages|responses(\/compact)?|completions|interactions)|:(stream)?generateContent)\/*$/i;
/** Calls that cost tokens, and whose replies need not say how many. */
const EMBEDDING = /(\/embeddings|:(batch)?embedContents?)\/*$/i;

type Payer = { spend(tokens: number): void };

export function parsedIfJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Counts the tokens of one call, and charges them as the counts pass. It holds no byte of the reply back. */
export class Meter {
  readonly #payer: Payer;
  readonly #exchange: Exchange;
  readonly #path: string;
  readonly #reported = new Reported();
  #charged = 0;
  #status: number | undefined;
  #whole = false;
  #sentBytes = 0;
  /** A guess from the reply's size: a stream's event holds at least one token. */
  #outputSeen = 0;

  /** `path` is decoded, and has no query. */
  constructor(payer: Payer, exchange: Exchange, path: string) {
    this.#payer = payer;
    this.#exchange = exchange;
    this.#path = path;
    exchange.request.on("data", (chunk: Buffer) => {
      this.#sentBytes += chunk.length;
    });
  }

  /** A stage for the reply's body, which leaves it as it is. */
  tap(reply: IncomingMessage): Transform {
    this.#status = reply.statusCode;
    const type = reply.headers["content-type"] ?? "";
    const reader = /event-stream/i.test(type) ? this.#streamReader() : this.#documentReader();
    return new Transform({
      transform(chunk, _encoding, done) {
        this.push(chunk);
        reader.feed(chunk);
        done();
      },
      flush: (done) => {
        this.#whole = true;
        reader.end();
        done();
      },
    });
  }

  /** Whether a model has answered in full, and given no count. */
  get uncounted(): boolean {
    return MODEL_CALL.test(this.#path) && this.#served && this.#whole && totalOf(this.#reported.tokens) === 0;
  }

  get #served(): boolean {
    return this.#status === undefined ? this.#exchange.signal.aborted : this.#status < 300;
  }

  /** What the call cost, once it is over. Hanging up early, or asking for no counts, must not make a call free. */
  end(): (Tokens & { estimated?: true }) | undefined {
    const { tokens } = this.#reported;
    const any = totalOf(tokens) > 0;
    const writes = MODEL_CALL.test(this.#path);
    if (!(writes || EMBEDDING.test(this.#path)) || !this.#served || (any && this.#whole))
      return any ? tokens : undefined;
    const input = tokens.input + tokens.cached > 0 ? tokens.input : Math.ceil(this.#sentBytes / BYTES_A_TOKEN);
    const output = tokens.output > 1 || !writes ? tokens.output : Math.ceil(this.#outputSeen);
    const guess = { ...tokens, input, output };
    this.#charge(guess);
    return any && totalOf(guess) === totalOf(tokens) ? tokens : { ...guess, estimated: true };
  }

  #streamReader() {
    const decoder = new TextDecoder();
    const parser = createParser({
      onEvent: ({ data }) => {
        this.#outputSeen++;
        this.#read(data);
      },
    });
    return {
      feed: (chunk: Buffer) => parser.feed(decoder.decode(chunk, { stream: true })),
      end: () => parser.feed("\n\n"),
    };
  }

  #documentReader() {
    let chunks: Buffer[] = [];
    let bytes = 0;
    return {
      feed: (chunk: Buffer) => {
        bytes += chunk.length;
        this.#outputSeen = bytes / BYTES_A_TOKEN;
        if (bytes > MAX_DOCUMENT_BYTES) chunks = [];
        else chunks.push(chunk);
      },
      end: () => this.#read(Buffer.concat(chunks).toString()),
    };
  }

  #read(json: string): void {
    if (!json.includes('"usage')) return;
    this.#reported.read(parsedIfJson(json));
    this.#charge(this.#reported.tokens);
  }

  #charge(tokens: Tokens): void {
    this.#payer.spend(totalOf(tokens) - this.#charged);
    this.#charged = totalOf(tokens);
  }
}
