import type { IncomingMessage } from "node:http";
import { decodedOnce } from "../policy/calls.ts";
import { Denial } from "../policy/denial.ts";
import type { Hook } from "../upstream/call.ts";
import { LONGEST_REPLY } from "./budget.ts";
import { MAX_DOCUMENT_BYTES, Meter, parsedIfJson } from "./meter.ts";
import { isObject } from "./reported.ts";

/** Fewer than prose or code has, so that the guess is too high rather than too low. */
const BYTES_A_TOKEN = 2;
/** Taken for a request of no stated length, until it has been read. */
const USUAL_REQUEST_BYTES = 1024 * 1024;

/** The most that a request lets the model write. */
function outputAllowed(request: unknown): number {
  const parts = isObject(request) ? [request, request.generationConfig, request.generation_config] : [];
  const stated = (...names: string[]) =>
    Math.max(0, ...parts.filter(isObject).flatMap((part) => names.map((name) => Number(part[name]) || 0)));
  const each = stated("max_tokens", "max_output_tokens", "max_completion_tokens", "maxOutputTokens") || LONGEST_REPLY;
  return each * (stated("n", "candidateCount") || 1);
}

/** Calls `learn` with what a request may cost, once all of it has passed. */
function watchCost(request: IncomingMessage, learn: (expected: number) => void): void {
  const chunks: Buffer[] = [];
  let bytes = 0;
  request.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= MAX_DOCUMENT_BYTES) chunks.push(chunk);
  });
  request.once("end", () => {
    learn(bytes / BYTES_A_TOKEN + outputAllowed(parsedIfJson(Buffer.concat(chunks.splice(0)).toString())));
  });
}

/** Sends a call on a route when the budget lets it, and counts its tokens. */
export const metered: Hook = async ({ context, exchange, subject }, send) => {
  const { budget, asker } = context;
  const { request, signal, websocket } = exchange;
  const { route = "", path = "" } = subject;
  budget.left();
  if (websocket && budget.limited) {
    throw new Denial("bad_request", "a WebSocket's tokens cannot be counted against a budget: use HTTP");
  }
  // Other methods only fetch again what has been counted.
  if (request.method !== "POST") return send();
  const bytes = Number(request.headers["content-length"] ?? USUAL_REQUEST_BYTES);
  const call = await budget.begin(bytes / BYTES_A_TOKEN + LONGEST_REPLY, signal);
  if (budget.limited) watchCost(request, (expected) => budget.update(call, { expected }));
  const meter = new Meter(
    { spend: (more) => budget.update(call, { spent: call.spent + more }) },
    exchange,
    decodedOnce(path),
  );
  try {
    await send({ tap: (reply) => meter.tap(reply) });
  } finally {
    const tokens = meter.end();
    if (meter.uncounted) budget.stopUncounted(route);
    budget.end(call);
    if (tokens) context.report({ event: "usage", ...asker, route, ...tokens });
  }
};
