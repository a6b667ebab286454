import type { Socket } from "node:net";
import { GIT_PATH, type GitRouter } from "../git/git-router.ts";
import type { Subject } from "../policy/decision.ts";
import { asDenial, Denial, denyRequest } from "../policy/denial.ts";
import { portsOf } from "../policy/rules.ts";
import { canonicalHost, type Origin } from "../policy/target.ts";
import type { Router } from "../routes/router.ts";
import type { Context, HttpTunnel } from "../upstream/context.ts";
import { destinationOf, wayOf } from "../upstream/destination.ts";
import { endToEnd, hasForeignCoding } from "../upstream/headers.ts";
import { type Exchange, relay } from "../upstream/relay.ts";

const NAMES_PATH = "/.postern/names/";

/** Tells a sandbox's resolver on which ports a name is allowed. The name is never looked up outside. */
async function serveLookup({ policy, asker }: Context, { response }: Exchange, subject: Subject): Promise<void> {
  const host = canonicalHost(subject.path?.slice(NAMES_PATH.length) ?? "");
  Object.assign(subject, { kind: "lookup", host, method: undefined, path: undefined });
  if (!host) throw new Denial("bad_request", "a look-up needs a host's name");
  await policy.decide(asker, { host });
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ ports: portsOf(policy.rulesOf(asker), host) }));
}

function takeSpare(tunnel: HttpTunnel | undefined): Socket | undefined {
  const spare = tunnel?.spare;
  if (tunnel) tunnel.spare = undefined;
  if (spare?.readable && spare.writable) return spare;
  spare?.destroy();
  return undefined;
}

async function forward(
  context: Context,
  exchange: Exchange,
  { origin, path, tunnel }: { origin: Origin; path: string; tunnel?: HttpTunnel },
  subject: Subject,
): Promise<void> {
  const course = tunnel?.course ?? (await context.dialer.admit(context.asker, origin));
  const spare = takeSpare(tunnel);
  const socket = spare ?? (await context.dialer.http(course, exchange.signal));
  context.record(Object.assign(subject, wayOf(course, socket)));
  const onward = {
    origin,
    path,
    headers: endToEnd(exchange.request),
    connection: { createConnection: () => socket },
    proxy: spare || origin.secure ? undefined : course.proxy,
  };
  try {
    await relay(exchange, onward, context.limits.halfCloseTimeoutMs);
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** Answers one HTTP request, for an allowed host or for the proxy itself. It never rejects. */
export async function serveRequest(
  context: Context,
  { keys, git }: { keys: Router; git: GitRouter },
  exchange: Exchange,
  tunnel?: HttpTunnel,
): Promise<void> {
  const { request, response, signal } = exchange;
  const subject: Subject = { kind: "http", ...context.asker, ...tunnel?.target, method: request.method };
  try {
    const { origin, path } = destinationOf(request, tunnel?.target);
    Object.assign(subject, { kind: origin ? "http" : "route", host: origin?.host, port: origin?.port });
    subject.path = path.split(/[?#]/, 1)[0];
    if (hasForeignCoding(request)) throw new Denial("bad_request", "only the chunked transfer coding is supported");
    if (origin) await forward(context, exchange, { origin, path, tunnel }, subject);
    else if (path.startsWith(NAMES_PATH)) await serveLookup(context, exchange, subject);
    else await (path.startsWith(GIT_PATH) ? git : keys).serve(context, exchange, path, subject);
  } catch (error) {
    const denial = asDenial(error);
    const clientLeft = signal.aborted && (error === signal.reason || !response.headersSent);
    if (denial.event === "refused" || !clientLeft) context.record(subject, denial);
    // A reply that was cut short must not look whole.
    if (response.headersSent || signal.aborted) response.destroy();
    else denyRequest(response, denial, subject.kind === "route");
  }
}
