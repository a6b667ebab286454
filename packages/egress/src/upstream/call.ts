import { Readable } from "node:stream";
import type { Subject } from "../log/events.ts";
import { Denial } from "../policy/denial.ts";
import { keyFilter, readableReply } from "../routes/key-filter.ts";
import { type Credential, keysOf, loginsMade, withCredentials } from "../secrets/credential.ts";
import type { Context } from "./context.ts";
import type { Course, Dialer } from "./dialer.ts";
import { type Header, hasBody } from "./headers.ts";
import { type Exchange, type Onward, relay } from "./relay.ts";

/** A larger body is not kept, so its 401 goes to the client, whose next try has the new value. */
const MAX_REPEATED_BYTES = 1024 * 1024;

/** One request of a sandbox, and what the log is to say of it. */
export interface Served {
  context: Context;
  exchange: Exchange;
  subject: Subject;
}

/** Where an allowed call goes, and with what. */
export interface Passage {
  course: Course;
  path: string;
  /** They hold no secret yet. */
  headers: Header[];
  /** Those that this call gets. */
  credentials: Credential[];
  /** Those that the server could echo, whichever call brought them. */
  known: Credential[];
}

/** Meters or judges a call that the rules allow. It may wait, throw a Denial, or answer in place of calling `send`. */
export type Hook = (served: Served, send: (more?: Partial<Onward>) => Promise<void>) => Promise<void>;

/** The request as the server is to get it, on a connection that is used again. */
export function onwardOf(dialer: Dialer, { course, path, headers, credentials, known }: Passage): Onward {
  const { origin, proxy } = course;
  const sent = known.length > 0 ? withCredentials(readableReply(headers), credentials) : headers;
  return {
    origin,
    path,
    headers: sent,
    connection: dialer.pooled(course),
    proxy: origin.secure ? undefined : proxy,
    filter: known.length > 0 ? keyFilter([...keysOf(known), ...loginsMade(headers, sent)]) : undefined,
  };
}

/** Keeps a copy of a small body as it passes. The function gives it, if it is whole by then. */
function keepBody({ request }: Exchange): () => Buffer[] | undefined {
  if (!hasBody(request)) return () => [];
  let chunks: Buffer[] | undefined = [];
  let bytes = 0;
  request.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes > MAX_REPEATED_BYTES) chunks = undefined;
    chunks?.push(chunk);
  });
  return () => (request.readableEnded ? chunks : undefined);
}

async function send({ context, exchange, subject }: Served, passage: Passage, more: Partial<Onward>): Promise<void> {
  const { dialer, limits } = context;
  context.record(subject);
  const onward = { ...onwardOf(dialer, passage), ...more };
  const carried = passage.credentials.filter(
    (one) => one.renew && String(withCredentials(passage.headers, [one])) !== String(passage.headers),
  );
  if (carried.length === 0) return relay(exchange, onward, limits.halfCloseTimeoutMs);

  const used = carried.map(({ value }) => value);
  const stale = () => carried.filter(({ value }, at) => value === used[at]);
  const kept = keepBody(exchange);
  let again: Buffer[] | undefined;
  const replaces = async (status: number | undefined) => {
    if (status !== 401) return false;
    await Promise.all(stale().map((one) => one.renew?.(context.notice)));
    again = stale().length < carried.length ? kept() : undefined;
    return again !== undefined;
  };
  await relay(exchange, { ...onward, replaces }, limits.halfCloseTimeoutMs);
  if (!again) return;
  const repeated = { ...onwardOf(dialer, passage), tap: more.tap, body: Readable.from(again) };
  await relay(exchange, repeated, limits.halfCloseTimeoutMs);
}

/** The one way out for a call that the rules allow, with a credential or without. */
export async function carry(served: Served, passage: Passage, hook: Hook = (_, pass) => pass()): Promise<void> {
  if (passage.credentials.length > 0 && served.exchange.request.method === "TRACE") {
    throw new Denial("bad_request", "TRACE would echo a secret, and is not passed on");
  }
  await hook(served, (more = {}) => send(served, passage, more));
}
