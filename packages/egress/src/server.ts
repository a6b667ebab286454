import { createHash } from "node:crypto";
import { createServer, type IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { codeOf, debugFailure, PASS_TARGET } from "@postern/protocol";
import { Connections } from "./connections.ts";
import type { Context, Exchange } from "./context.ts";
import type { Asker, Subject } from "./log/events.ts";
import { Denial, denyConnection } from "./policy/denial.ts";
import type { Limits } from "./settings/settings.ts";
import { serveConnect } from "./tunnels/tunnel.ts";
import { closeLingering } from "./upstream/early-reply.ts";
import { hasBody, headersOf, messageHead, without } from "./upstream/headers.ts";
import { limitHalfClose } from "./upstream/splice.ts";

const KEEP_ALIVE_MS = 60_000;
const MAX_PIPELINED = 64;
const MOST_IN_A_ROW = 100;
const PAUSE_MS = 1000;

/**
 * Who a connection is for, if the watcher has said so. It does that with a secret that no sandbox ever holds, and whose
 * hash is in `host.json`. A connection without a pass gets the rules of every sandbox, which are the fewest.
 */
function askerOf({ headers }: IncomingMessage, expectedHash: string | undefined): Asker | undefined {
  const [, secret, sandbox, profile] = /^(\w+) (\w{1,64}) ([\w.-]{1,64})$/.exec(String(headers["postern-pass"])) ?? [];
  if (!secret || !sandbox || !profile) return undefined;
  return createHash("sha256").update(secret).digest("hex") === expectedHash ? { sandbox, profile } : undefined;
}

/** Undefined when the client just went away. */
function denialForClientError(code: string, limits: Limits): Denial | undefined {
  if (code === "HPE_HEADER_OVERFLOW") {
    const message = `the headers are over ${limits.headerBytes} bytes: send less, or raise proxy.limits.headerBytes`;
    return new Denial("headers_too_large", message);
  }
  if (code === "ERR_HTTP_REQUEST_TIMEOUT") {
    return new Denial("too_slow", `the headers did not arrive within ${limits.headerTimeoutMs} ms`);
  }
  if (!code.startsWith("HPE_") || code === "HPE_INVALID_EOF_STATE") return undefined;
  return new Denial(
    "bad_request",
    `the request is not valid HTTP/1 (${code}); check that the proxy's URL starts with http://`,
  );
}

/**
 * While npm has requests queued, it repeats a refused CONNECT without end: only a tunnel that opens takes one off its queue.
 * Its agent is known by these headers. Call what this returns on each refusal, to learn whether the client is in that loop.
 */
function watchRefusals(): (request: IncomingMessage) => boolean {
  let [count, last] = [0, 0];
  return ({ headers }) => {
    if (headers["user-agent"] || !headers["proxy-connection"]) return false;
    const now = performance.now();
    [count, last] = [now - last < PAUSE_MS ? count + 1 : 1, now];
    return count > MOST_IN_A_ROW;
  };
}

/** Reads what the sandboxes send, and gives each request or tunnel to its handler. */
export function createHttpServer(
  context: Context,
  serveRequest: (exchange: Exchange) => Promise<void>,
  passHash: () => string | undefined,
) {
  const { limits } = context;
  const isLooping = watchRefusals();
  const contexts = new WeakMap<Socket, Context>();
  const contextOf = (socket: Socket) => contexts.get(socket) ?? context;
  const subjectOf = (socket: Socket, kind: Subject["kind"]): Subject => {
    const { asker, tunnel } = contextOf(socket);
    return { kind, ...asker, ...tunnel?.target };
  };
  const connections = new Connections(limits.connections, (socket) => {
    const message = `${limits.connections} connections are open: close some, or raise proxy.limits.connections`;
    refuse(socket, new Denial("too_many_connections", message));
  });

  const server = createServer({
    maxHeaderSize: limits.headerBytes,
    headersTimeout: limits.headerTimeoutMs,
    connectionsCheckingInterval: Math.min(1000, limits.headerTimeoutMs),
    requestTimeout: 0,
    keepAliveTimeout: KEEP_ALIVE_MS,
    requireHostHeader: false,
    insecureHTTPParser: false,
  });
  // Without httpAllowHalfOpen, a client that ends its side after the request would get no reply. A count of 0 keeps
  // Node from silently leaving out headers, framing included, past the first thousand or two.
  Object.assign(server, { httpAllowHalfOpen: true, maxHeadersCount: 0 });
  // Connections are handed to it, and Node starts to enforce headersTimeout only on this event.
  server.emit("listening");
  const speakHttp = (socket: Socket) => {
    server.emit("connection", socket);
    socket.resume();
  };

  function refuse(socket: Socket, denial: Denial): void {
    const answering = Boolean(connections.workOn(socket));
    connections.dismiss(socket);
    context.record(subjectOf(socket, "connection"), denial);
    if (answering) socket.destroy();
    else denyConnection(socket, denial);
  }

  function accept(socket: Socket): void {
    socket.on("error", debugFailure("a connection from a sandbox"));
    if (!connections.add(socket)) return;
    // On a unix socket an empty write fails if the peer has gone, and not if it has only finished sending.
    socket.once("end", () => socket.writable && socket.write(""));
    limitHalfClose(socket, limits.halfCloseTimeoutMs, () => socket.writableLength > 0);
    speakHttp(socket);
  }

  function onRequest(request: IncomingMessage, response: ServerResponse, websocket = false): void {
    const { socket } = request;
    const work = connections.workOn(socket);
    if (work === undefined) {
      // It has had its refusal, and Node would keep each further request in memory.
      socket.destroy();
      return;
    }
    if (work >= MAX_PIPELINED) {
      refuse(socket, new Denial("bad_request", `more than ${MAX_PIPELINED} requests are waiting on one connection`));
      return;
    }
    connections.begin(socket);
    // This is what Node calls after a connection's last reply, which may come before the body is through.
    if (hasBody(request)) socket.destroySoon = () => closeLingering(socket);
    const over = new AbortController();
    response.once("close", () => {
      connections.finish(socket);
      over.abort();
    });
    const subject = { ...subjectOf(socket, "http"), method: request.method };
    const serve = () =>
      serveRequest({ ...contextOf(socket), request, response, websocket, signal: over.signal, subject });
    // Pipelined requests take turns, so a connection from the sandbox never has two to the outside.
    if (response.socket) void serve();
    else response.once("socket", () => process.nextTick(serve));
  }

  /** Whether a connection may leave HTTP behind, which it cannot while earlier replies are due. */
  function mayTakeOver(socket: Socket): boolean {
    const work = connections.workOn(socket);
    if (work) refuse(socket, new Denial("bad_request", "CONNECT and Upgrade cannot be pipelined"));
    return work === 0;
  }

  function onPass(request: IncomingMessage, socket: Socket): void {
    const asker = askerOf(request, passHash());
    if (!asker) {
      const message = "a sandbox's pass cannot be checked: give postern egress the --mailbox of its watcher";
      refuse(socket, new Denial("bad_request", message));
      return;
    }
    contexts.set(socket, { ...context, asker });
    setImmediate(() => socket.destroyed || speakHttp(socket));
  }

  async function onConnect(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    if (!mayTakeOver(socket)) return;
    if (contextOf(socket).tunnel)
      return refuse(socket, new Denial("bad_request", "a tunnel cannot hold another CONNECT"));
    if (head.length > 0) socket.unshift(head);
    if (request.url === PASS_TARGET) return onPass(request, socket);
    connections.begin(socket);
    const tunnel = await serveConnect(contextOf(socket), socket, request.url ?? "", () => isLooping(request));
    if (!tunnel || socket.destroyed) return;
    const { opened: inner = socket } = tunnel;
    if (inner !== socket) connections.replace(socket, inner);
    contexts.set(inner, { ...contextOf(socket), tunnel });
    connections.finish(inner);
    speakHttp(inner);
  }

  function onUpgrade(request: IncomingMessage, socket: Socket, head: Buffer): void {
    if (!mayTakeOver(socket)) return;
    if (head.length > 0) socket.unshift(head);
    if (request.method !== "GET" || request.headers.upgrade?.toLowerCase() !== "websocket" || hasBody(request)) {
      // HTTP/2 could name other hosts unseen. An upgrade is only an offer, so the request is read again without it.
      const headers = without(headersOf(request), (name) => name === "upgrade");
      socket.unshift(messageHead(`${request.method} ${request.url} HTTP/${request.httpVersion}`, headers));
      setImmediate(() => socket.destroyed || speakHttp(socket));
      return;
    }
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.once("finish", () => socket.destroySoon());
    socket.on("drain", () => response.emit("drain"));
    onRequest(request, response, true);
  }

  server.on("request", onRequest).on("checkContinue", onRequest).on("checkExpectation", onRequest);
  server.on("connect", onConnect).on("upgrade", onUpgrade);
  server.on("clientError", (error, socket: Socket) => {
    // Bytes after a connection's last request are ignored, so that its reply is not lost.
    if (connections.workOn(socket) === undefined || codeOf(error) === "HPE_CLOSED_CONNECTION") return;
    const denial = denialForClientError(codeOf(error) ?? "", limits);
    if (denial && socket.bytesRead > 0) refuse(socket, denial);
    else socket.destroy();
  });

  return {
    accept,
    /** Ends every connection. */
    async close() {
      server.close();
      await connections.destroy();
      // A handler learns of the end from its socket's close, and then only has promises to settle.
      await new Promise(setImmediate);
    },
  };
}
