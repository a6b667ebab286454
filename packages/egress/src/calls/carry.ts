import { Readable } from "node:stream";
import type { Exchange } from "../context.ts";
import { Denial } from "../policy/denial.ts";
import { withCredentials } from "../secrets/credential.ts";
import { wayOf } from "../upstream/dialer.ts";
import { hasBody } from "../upstream/headers.ts";
import { type OwnConnection, type Passage, relay } from "./relay.ts";

/** A larger body is not kept, so its 401 goes to the client, whose next try has the new value. */
const MAX_REPEATED_BYTES = 1024 * 1024;

/** Counts a body's bytes as it passes, and keeps them unless they are more than `most`. */
export class BodyCopy {
  bytes = 0;
  readonly #most: number;
  #chunks: Buffer[] = [];

  constructor(most: number, body?: Readable) {
    this.#most = most;
    body?.on("data", (chunk) => this.add(chunk));
  }

  add(chunk: Buffer): void {
    this.bytes += chunk.length;
    if (this.bytes > this.#most) this.#chunks = [];
    else this.#chunks.push(chunk);
  }

  /** Gives them once. Undefined if they were too many. */
  take(): Buffer | undefined {
    return this.bytes > this.#most ? undefined : Buffer.concat(this.#chunks.splice(0));
  }
}

/** After a 401, it asks for new values of the credentials that it carried, and repeats the call if one has changed. */
async function send(exchange: Exchange, passage: Passage, own?: OwnConnection): Promise<void> {
  const { request, subject, notice } = exchange;
  exchange.record(subject);
  const carried = passage.credentials.filter(
    (one) => one.renew && String(withCredentials(passage.headers, [one])) !== String(passage.headers),
  );
  if (carried.length === 0) return relay(exchange, passage, own);

  const used = carried.map(({ value }) => value);
  const stale = () => carried.filter(({ value }, at) => value === used[at]);
  const kept = new BodyCopy(MAX_REPEATED_BYTES, request);
  let again: Buffer | undefined;
  await relay(exchange, passage, own, async (status) => {
    if (status !== 401) return false;
    await Promise.all(stale().map((one) => one.renew?.(notice)));
    if (stale().length < carried.length && (request.readableEnded || !hasBody(request))) again = kept.take();
    return again !== undefined;
  });
  if (again) await relay(exchange, { ...passage, body: Readable.from(again) });
}

/** The connection that the tunnel's CONNECT made, if that is still there to be used, or else a new one. */
async function connectAlone({ tunnel, dialer, signal }: Exchange, { course }: Passage): Promise<OwnConnection> {
  const spare = tunnel?.spare;
  if (tunnel) tunnel.spare = undefined;
  if (spare?.readable && spare.writable) return { socket: spare, tunnelled: true };
  spare?.destroy();
  return { socket: await dialer.http(course, signal), tunnelled: false };
}

/** The one way out for a call that the rules allow, with a credential or without. */
export async function carry(exchange: Exchange, passage: Passage): Promise<void> {
  if (passage.credentials.length > 0 && exchange.request.method === "TRACE") {
    throw new Denial("bad_request", "TRACE would echo a secret, and is not passed on");
  }
  const own = passage.alone ? await connectAlone(exchange, passage) : undefined;
  Object.assign(exchange.subject, wayOf(passage.course, own?.socket));
  await send(exchange, passage, own).catch((error) => {
    own?.socket.destroy();
    throw error;
  });
}
