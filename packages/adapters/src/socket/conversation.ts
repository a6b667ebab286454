import type { Socket } from "node:net";
import { debugFailure } from "@postern/protocol";
import { malformed, type Response } from "./requests.ts";

const MAX_LINE_BYTES = 64 * 1024 * 1024;
const PROBE_MS = 100;
/** How long a client has to take its answer once the server wants to be rid of it. */
const LINGER_MS = 2000;

type Message = { value: unknown } | { fault: string };

function parse(line: Buffer): Message {
  try {
    return { value: JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(line)) };
  } catch (error) {
    debugFailure("parsing a request")(error);
    return { fault: "the line is not JSON in UTF-8" };
  }
}

/** Passes on each line. The last one needs no newline. */
function readMessages(client: Socket, take: (message: Message) => void): void {
  let pieces: Buffer[] = [];
  let bytes = 0;
  function add(piece: Buffer, endsLine: boolean): void {
    bytes += piece.length;
    pieces.push(piece);
    if (bytes > MAX_LINE_BYTES) take({ fault: `the line is over ${MAX_LINE_BYTES} bytes` });
    else if (endsLine) take(parse(Buffer.concat(pieces)));
    else return;
    [pieces, bytes] = [[], 0];
  }
  client.on("data", (chunk: Buffer) => {
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end !== -1; start = end + 1, end = chunk.indexOf(0x0a, start)) {
      add(chunk.subarray(start, end), true);
    }
    add(chunk.subarray(start), false);
  });
  client.on("end", () => (bytes > 0 ? add(Buffer.alloc(0), true) : undefined));
}

/** A client that only shut its writing side still waits for the answer. An empty write tells it from one that left. */
function probeUntilClosed(client: Socket): void {
  const probes = setInterval(() => client.writable && client.write(""), PROBE_MS);
  client.once("close", () => clearInterval(probes));
}

const actionOf = (message: Message): unknown => "value" in message && Object(message.value).action;

/** Serves one connection: a ping, or a request and perhaps its abort. Resolves once all of it is over. */
export async function converse(
  client: Socket,
  stopper: AbortController,
  perform: (request: unknown) => Promise<Response>,
): Promise<void> {
  const stopped = new Promise<undefined>((resolve) =>
    stopper.signal.addEventListener("abort", () => resolve(undefined)),
  );
  const closed = new Promise((resolve) => client.once("close", resolve));
  client.on("error", debugFailure("a client of the socket")).once("close", () => stopper.abort());
  const first = new Promise<Message | undefined>((resolve) => {
    let count = 0;
    readMessages(client, (message) => {
      if (count++ === 0) resolve(message);
      else if (actionOf(message) === "abort") stopper.abort();
    });
    client.on("end", () => (count === 0 ? resolve(undefined) : probeUntilClosed(client)));
  });

  const message = await Promise.race([first, stopped]);
  if (!message) return void client.destroy();
  let answer: object;
  if ("fault" in message) answer = malformed(message.fault);
  else answer = actionOf(message) === "ping" ? { result: "pong" } : await perform(message.value);
  client.end(`${JSON.stringify(answer)}\n`, () => client.destroy());
  void stopped.then(() => setTimeout(() => client.destroy(), LINGER_MS).unref());
  await closed;
}
