import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { codeOf, debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import { socketAddress } from "@postern/system";

// The user's own commands steer a running process through this socket, which lies where no sandbox or launcher can
// reach it. A request is `POST /OP` with a JSON body. Its response is JSON lines: any number of events, then one answer.

const MAX_BACKLOG_BYTES = 4 * 1024 * 1024;

export interface Caller {
  /** Sends an event ahead of the answer. */
  send(event: unknown): void;
  /** Aborts when the caller has left. */
  gone: AbortSignal;
}

export type ControlReply = { event: unknown } | { answer: unknown } | { error: { code: string; message: string } };

type Handler<Request> = (request: Request, caller: Caller) => unknown;

export class ControlServer {
  readonly server = createServer((request, response) => void this.#serve(request, response));
  readonly #handlers = new Map<string, Handler<never>>();
  readonly #responses = new Set<ServerResponse>();

  /** Listens in a run's private folder. A run goes on without its socket, and whoever wants it is told so. */
  listenAt(path: string): this {
    const address = socketAddress(path, this.server);
    this.server.on("error", debugFailure("serving the control socket")).listen(address);
    return this;
  }

  /** What `handler` returns or throws goes to the caller. */
  handle<Request>(op: string, handler: Handler<Request>): void {
    this.#handlers.set(op, handler);
  }

  /** Removes the socket's file. Those who have called already stay connected. */
  stopListening(): void {
    if (this.server.listening) this.server.close();
  }

  /** Hangs up on those who still wait for an answer, once they have their events. */
  close(): void {
    this.stopListening();
    for (const response of this.#responses) response.end();
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const left = new AbortController();
    this.#responses.add(response);
    response.once("close", () => {
      this.#responses.delete(response);
      left.abort();
    });
    const reply = (line: ControlReply) => {
      if (response.writableLength > MAX_BACKLOG_BYTES) response.destroy();
      else if (!response.writableEnded) response.write(`${JSON.stringify(line)}\n`);
    };
    const op = request.url?.slice(1) ?? "";
    const handler = request.method === "POST" ? this.#handlers.get(op) : undefined;
    // The headers go at once, so that a caller can tell a slow answer from a process that is stuck.
    response.writeHead(handler ? 200 : 404, { "content-type": "application/x-ndjson", connection: "close" });
    response.flushHeaders();
    try {
      if (!handler) throw new PosternError("unsupported", `it does not take ${quote(op)}`);
      const caller: Caller = { send: (event) => reply({ event }), gone: left.signal };
      reply({ answer: (await handler((await json(request)) as never, caller)) ?? null });
    } catch (error) {
      reply({ error: { code: codeOf(error) ?? "invalid_request", message: messageOf(error) } });
    }
    response.end();
  }
}
