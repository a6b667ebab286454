import type { IncomingMessage } from "node:http";
import { Transform } from "node:stream";
import { createParser } from "eventsource-parser";
import { BodyCopy, carry } from "../calls/carry.ts";
import type { Passage } from "../calls/relay.ts";
import type { Exchange } from "../context.ts";
import { decodedOnce } from "../policy/calls.ts";
import { Denial } from "../policy/denial.ts";
import { LONGEST_REPLY } from "./budget.ts";
import { isObject, Reported } from "./reported.ts";
import { type Tokens, totalOf } from "./tokens.ts";

const MAX_DOCUMENT_BYTES = 32 * 1024 * 1024;
const BYTES_A_TOKEN = 4;
/** Fewer than prose or code has, so that too much is reserved rather than too little. */
const FEWEST_BYTES_A_TOKEN = 2;
/** Taken for a request of no stated length, until it has been read. */
const USUAL_REQUEST_BYTES = 1024 * 1024;
/** Calls whose replies hold counts. */
const MODEL_CALL = /(\/(messages|responses(\/compact)?|completions|interactions)|:(stream)?generateContent)\/*$/i;
/** Calls that cost tokens, and whose replies need not say how many. */
const EMBEDDING = /(\/embeddings|:(batch)?embedContents?)\/*$/i;

function parsedIfJson(text = ""): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** The most that a request lets the model write. */
function outputAllowed(request: unknown): number {
  const parts = isObject(request) ? [request, request.generationConfig, request.generation_config] : [];
  const stated = (...names: string[]) =>
    Math.max(0, ...parts.filter(isObject).flatMap((part) => names.map((name) => Number(part[name]) || 0)));
  const each = stated("max_tokens", "max_output_tokens", "max_completion_tokens", "maxOutputTokens") || LONGEST_REPLY;
  return each * (stated("n", "candidateCount") || 1);
}

/** What has passed of a reply. */
interface Reading {
  status?: number | undefined;
  whole: boolean;
  /** A guess from the reply's size: a stream's event holds at least one token. */
  output: number;
}

/** A stage that holds no byte of a reply back, and gives `read` its document, or each of its events. */
function readingStage(reply: IncomingMessage, reading: Reading, read: (json: string) => void): Transform {
  reading.status = reply.statusCode;
  const isStream = /event-stream/i.test(reply.headers["content-type"] ?? "");
  const document = new BodyCopy(MAX_DOCUMENT_BYTES);
  const decoder = new TextDecoder();
  const events = createParser({
    onEvent({ data }) {
      reading.output++;
      read(data);
    },
  });
  return new Transform({
    transform(chunk, _encoding, done) {
      this.push(chunk);
      if (isStream) events.feed(decoder.decode(chunk, { stream: true }));
      else {
        document.add(chunk);
        reading.output = document.bytes / BYTES_A_TOKEN;
      }
      done();
    },
    flush(done) {
      reading.whole = true;
      if (isStream) events.feed("\n\n");
      else read(document.take()?.toString() ?? "");
      done();
    },
  });
}

/** Hanging up early, or asking for no counts, must not make a call free. */
function estimate(tokens: Tokens, sentBytes: number, outputSeen: number | undefined): Tokens & { estimated?: true } {
  const input = tokens.input + tokens.cached > 0 ? tokens.input : Math.ceil(sentBytes / BYTES_A_TOKEN);
  const output = tokens.output > 1 || outputSeen === undefined ? tokens.output : Math.ceil(outputSeen);
  const guess = { ...tokens, input, output };
  return totalOf(tokens) > 0 && totalOf(guess) === totalOf(tokens) ? tokens : { ...guess, estimated: true };
}

/** Sends a call on a route when the budget lets it, and charges its tokens as their counts pass. */
export async function carryMetered(exchange: Exchange, passage: Passage): Promise<void> {
  const { budget, asker, request, signal, websocket } = exchange;
  const { route = "", path = "" } = exchange.subject;
  budget.left();
  if (websocket && budget.limited) {
    throw new Denial("bad_request", "a WebSocket's tokens cannot be counted against a budget: use HTTP");
  }
  // Other methods only fetch again what has been counted.
  if (request.method !== "POST") return carry(exchange, passage);
  const bytes = Number(request.headers["content-length"] ?? USUAL_REQUEST_BYTES);
  const call = await budget.begin(bytes / FEWEST_BYTES_A_TOKEN + LONGEST_REPLY, signal);
  const sent = new BodyCopy(budget.limited ? MAX_DOCUMENT_BYTES : 0, request);
  const reserveAsStated = () => {
    const output = outputAllowed(parsedIfJson(sent.take()?.toString()));
    budget.update(call, { expected: sent.bytes / FEWEST_BYTES_A_TOKEN + output });
  };
  if (budget.limited) request.once("end", reserveAsStated);
  const reported = new Reported();
  const reading: Reading = { whole: false, output: 0 };
  const read = (json: string) => {
    if (!json.includes('"usage')) return;
    reported.read(parsedIfJson(json));
    budget.update(call, { spent: totalOf(reported.tokens) });
  };
  try {
    await carry(exchange, { ...passage, tap: (reply) => readingStage(reply, reading, read) });
  } finally {
    const { status, whole, output } = reading;
    const counted = totalOf(reported.tokens) > 0;
    const served = status === undefined ? signal.aborted : status < 300;
    const writes = MODEL_CALL.test(decodedOnce(path));
    const guessed = served && !(counted && whole) && (writes || EMBEDDING.test(decodedOnce(path)));
    const tokens = guessed ? estimate(reported.tokens, sent.bytes, writes ? output : undefined) : reported.tokens;
    budget.update(call, { spent: totalOf(tokens) });
    if (guessed && writes && whole) budget.stopUncounted(route);
    budget.end(call);
    if (guessed || counted) exchange.report({ event: "usage", ...asker, route, ...tokens });
  }
}
