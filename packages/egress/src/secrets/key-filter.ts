import type { IncomingMessage } from "node:http";
import type { Transform } from "node:stream";
import { createBrotliDecompress, createGunzip, createInflate } from "node:zlib";
import { Denial } from "../policy/denial.ts";
import { type Header, tokensOf, without } from "../upstream/headers.ts";
import { Redactor } from "./redactor.ts";
import { WebSocketRedactor } from "./websocket-redactor.ts";

const DECODERS = new Map<string, () => Transform>([
  ["br", createBrotliDecompress],
  ["deflate", createInflate],
  ["gzip", createGunzip],
  ["x-gzip", createGunzip],
]);

const unreadable = () => new Denial("bad_reply", "the reply is encoded in a way that cannot be checked for the key");

// Ranges could fetch an echoed key a piece at a time, and the others would hide it.
const CONCEALING = /^(accept-encoding|accept-charset|range|if-range|sec-websocket-extensions)$/;

/** A request's headers, changed to ask for a reply that the filter can see into. */
export function readableReply(headers: Header[]): Header[] {
  const asked = without(headers, (name) => name !== "accept-encoding").flatMap(([, value]) => tokensOf(value));
  const codings = asked.filter((coding) => DECODERS.has(coding)).join(", ") || "identity";
  return [...without(headers, (name) => CONCEALING.test(name.replaceAll("_", "-"))), ["Accept-Encoding", codings]];
}

/** Keeps keys out of every part of a reply, and refuses a reply that it cannot see into. */
export const keyFilter = (keys: string[], redactor = new Redactor(keys)) => ({
  text: (text: string) => redactor.text(text),
  headers: (headers: Header[]) =>
    without(headers, (name) => keys.some((key) => name.includes(key.toLowerCase()))).map(
      ([name, value]): Header => [name, /^content-length$/i.test(name) ? value : redactor.text(value)],
    ),
  body(reply: IncomingMessage): Transform[] {
    if (/charset="?(utf-?(16|32)|ucs)/i.test(reply.headers["content-type"] ?? "")) throw unreadable();
    const [coding, ...more] = tokensOf(reply.headers["content-encoding"]).filter((name) => name !== "identity");
    if (coding === undefined) return [redactor.stream()];
    const decoder = DECODERS.get(coding);
    if (!decoder || more.length > 0) throw unreadable();
    return [decoder(), redactor.stream()];
  },
  frames(reply: IncomingMessage): Transform {
    if (reply.headers["sec-websocket-extensions"]) throw unreadable();
    return new WebSocketRedactor(redactor);
  },
});
