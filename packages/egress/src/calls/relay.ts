import { type ClientRequest, request as httpRequest, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Readable, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Exchange } from "../context.ts";
import { Denial } from "../policy/denial.ts";
import { hostHeaderOf } from "../policy/target.ts";
import { type Credential, keysOf, loginsMade, withCredentials } from "../secrets/credential.ts";
import { keyFilter, readableReply } from "../secrets/key-filter.ts";
import { type Course, type Dialer, proxyCredentials, upstreamProxyDenial } from "../upstream/dialer.ts";
import {
  endToEnd,
  grouped,
  type Header,
  hasBody,
  hasForeignCoding,
  lengthLast,
  messageHead,
  without,
} from "../upstream/headers.ts";
import { splice } from "../upstream/splice.ts";

const MAX_REPLY_HEADER_BYTES = 128 * 1024;
const UPGRADE: Header[] = [
  ["Connection", "Upgrade"],
  ["Upgrade", "websocket"],
];

/** The verdict on a call that may pass: where it goes, and with what. */
export interface Passage {
  course: Course;
  path: string;
  /** They hold no secret yet. */
  headers: Header[];
  /** Those that this call gets. */
  credentials: Credential[];
  /** Those that the server could echo, whichever call brought them. */
  known: Credential[];
  /** It has a connection to itself, which ends with it. */
  alone?: boolean;
  /** Sees a reply before any of it is passed on, and may throw a Denial, or give a stage that leaves the body as it is. */
  tap?(reply: IncomingMessage): Transform | undefined;
  /** The request's body, when some of it has been read already. */
  body?: Readable;
}

export interface OwnConnection {
  socket: Socket;
  /** It reaches the origin itself, even through an upstream proxy. */
  tunnelled: boolean;
}

type Onward = ReturnType<typeof sendHead>;

function framingOf({ request, websocket }: Exchange): Header[] {
  const length = request.headers["content-length"];
  const framing = websocket ? [...UPGRADE] : [];
  if (request.headers["transfer-encoding"] !== undefined) framing.push(["Transfer-Encoding", "chunked"]);
  else if (length !== undefined) framing.push(["Content-Length", length]);
  return framing;
}

/**
 * Starts the request, with its credentials. The host and the body's framing are always written anew, so that the server
 * reads one request, and this one.
 */
export function sendHead(dialer: Dialer, method: string, passage: Passage, framing: Header[], own?: OwnConnection) {
  const { course, path, headers, credentials, known } = passage;
  const host = hostHeaderOf(course.origin);
  const proxy = course.origin.secure || own?.tunnelled ? undefined : course.proxy;
  const sent = known.length > 0 ? withCredentials(readableReply(headers), credentials) : headers;
  const filter = known.length > 0 ? keyFilter([...keysOf(known), ...loginsMade(headers, sent)]) : undefined;
  const kept = without(sent, (name) => name === "host" || name === "content-length");
  const outgoing = httpRequest({
    method,
    path: proxy ? `http://${host}${path}` : path,
    headers: grouped([["Host", host], ...kept, ...framing, ...proxyCredentials(proxy)]),
    setHost: false,
    maxHeaderSize: MAX_REPLY_HEADER_BYTES,
    ...(own ? { createConnection: () => own.socket } : dialer.pooled(course)),
  });
  return { ...passage, outgoing, proxy, filter };
}

async function passReply({ request, response }: Exchange, onward: Onward, reply: IncomingMessage): Promise<void> {
  const { filter, proxy, course } = onward;
  const status = reply.statusCode ?? 0;
  if (proxy && status === 407) throw upstreamProxyDenial(proxy, course.origin, status);
  if (status < 200) throw new Denial("bad_reply", `the server answered with the status ${status}`);
  if (hasForeignCoding(reply)) throw new Denial("bad_reply", "the reply has a transfer coding other than chunked");
  const empty =
    request.method === "HEAD" || status === 204 || status === 304 || reply.headers["content-length"] === "0";
  const stages = filter && !empty ? filter.body(reply) : [];
  let headers = filter?.headers(endToEnd(reply)) ?? endToEnd(reply);
  if (stages.length > 0) headers = without(headers, (name) => /^content-(length|encoding)$/.test(name));
  stages.push(...[onward.tap?.(reply) ?? []].flat());
  const phrase = (reply.statusMessage ?? "").replace(/[^ -~]/g, "");
  response.writeHead(status, filter?.text(phrase) ?? phrase, lengthLast(headers).flat());
  // A stream's first event may be minutes away, and its client is waiting for the headers. flushHeaders would encode
  // their bytes again, as UTF-8.
  if (reply.headers["content-length"] === undefined) response.write("", "latin1");
  // Newer versions of Node leave the pipeline unsettled when a stage fails after the reply has been read to its end.
  await new Promise((resolve, reject) => {
    for (const stage of stages) stage.once("error", reject);
    pipeline([reply, ...stages, response]).then(resolve, reject);
  });
}

function passUpgrade(exchange: Exchange, { filter }: Onward, reply: IncomingMessage): void {
  if (!exchange.websocket || reply.headers.upgrade?.toLowerCase() !== "websocket") {
    throw new Denial("bad_reply", "the server switched to a protocol that was not asked for");
  }
  const frames = filter?.frames(reply);
  const client = exchange.request.socket;
  exchange.response.detachSocket(client);
  const headers = filter?.headers(endToEnd(reply)) ?? endToEnd(reply);
  client.write(messageHead("HTTP/1.1 101 Switching Protocols", [...UPGRADE, ...headers]));
  splice(client, reply.socket, exchange.limits.halfCloseTimeoutMs, frames);
}

function sendBody(request: IncomingMessage, onward: ClientRequest, body: Readable = request): void {
  if (!hasBody(request)) {
    onward.end();
    return;
  }
  onward.flushHeaders();
  body.pipe(onward);
  // A server may answer and leave before the body is through. The client still has to be able to finish sending.
  onward.once("close", () => body.unpipe(onward).resume());
}

/**
 * Sends a request on and streams the reply back, with no time limit. It follows no redirect. `replaces` sees the reply's
 * status first: with true the reply is dropped, and the exchange is still to be answered.
 */
export function relay(
  exchange: Exchange,
  passage: Passage,
  own?: OwnConnection,
  replaces?: (status: number | undefined) => Promise<boolean>,
): Promise<void> {
  const { dialer, request, response, signal } = exchange;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const onward = sendHead(dialer, request.method ?? "", passage, framingOf(exchange), own);
    const { outgoing } = onward;
    const fail = (error: unknown) => {
      reject(error);
      outgoing.destroy();
    };
    const abort = () => (response.writableFinished && outgoing.writableFinished ? undefined : fail(signal.reason));
    signal.addEventListener("abort", abort, { once: true });
    let answered = false;
    // Once there is a reply, it alone says whether the exchange was whole.
    outgoing.on("error", (error) => answered || fail(error));
    // Headers that leave ahead of their body are written in the socket's default encoding.
    outgoing.once("socket", (socket) => socket.setDefaultEncoding("latin1").resume());
    outgoing.once("continue", () => request.headers.expect && response.writeContinue());
    const answer = async (reply: IncomingMessage) => {
      answered = true;
      reply.once("error", reject);
      if (replaces && (await replaces(reply.statusCode))) reply.destroy();
      else await passReply(exchange, onward, reply);
    };
    outgoing.once("response", (reply) => answer(reply).then(resolve, fail));
    outgoing.once("upgrade", (reply, upstream: Socket, head) => {
      signal.removeEventListener("abort", abort);
      try {
        if (head.length > 0) upstream.unshift(head);
        passUpgrade(exchange, onward, reply);
        resolve();
      } catch (error) {
        upstream.destroy();
        reject(error);
      }
    });
    sendBody(request, outgoing, onward.body);
  });
}
