import type { Socket } from "node:net";
import { clip } from "@postern/protocol";
import { GIT_PATH, type GitRouter } from "../git/git-router.ts";
import type { Subject } from "../log/events.ts";
import { callOf } from "../policy/calls.ts";
import { asDenial, Denial, denyRequest } from "../policy/denial.ts";
import { allows, portsOf, ruleFor } from "../policy/rules.ts";
import { canonicalHost, type Origin } from "../policy/target.ts";
import type { Router } from "../routes/router.ts";
import { unboundIn } from "../secrets/credential.ts";
import { carry, type Hook, type Served } from "../upstream/call.ts";
import type { Context, HttpTunnel } from "../upstream/context.ts";
import { destinationOf, wayOf } from "../upstream/destination.ts";
import type { Course } from "../upstream/dialer.ts";
import { endToEnd, hasForeignCoding, withoutDetours } from "../upstream/headers.ts";
import type { Exchange } from "../upstream/relay.ts";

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

/** Outside an opened tunnel, a call has a connection to itself, which ends with it. */
const overOwnConnection =
  (course: Course, tunnel: HttpTunnel | undefined): Hook =>
  async ({ context, exchange, subject }, send) => {
    const spare = takeSpare(tunnel);
    const socket = spare ?? (await context.dialer.http(course, exchange.signal));
    Object.assign(subject, wayOf(course, socket));
    await send({ connection: { createConnection: () => socket }, ...(spare && { proxy: undefined }) }).catch(
      (error) => {
        socket.destroy();
        throw error;
      },
    );
  };

async function forward(served: Served, origin: Origin, path: string, tunnel: HttpTunnel | undefined): Promise<void> {
  const { context, exchange, subject } = served;
  const { asker, dialer, policy } = context;
  const call = callOf(exchange.request, path);
  const sent = endToEnd(exchange.request);
  const credentialsNow = () => policy.credentialsFor(asker, { ...origin, call }, origin.secure);
  const unbound = unboundIn(sent, credentialsNow());
  if (unbound) subject.unbound = `${clip(unbound, 100)}@${origin.secure ? "" : "http://"}${ruleFor(origin)}`;
  const course = await (tunnel?.course
    ? dialer.admitCall(asker, tunnel.course, call)
    : dialer.admit(asker, origin, call));
  dialer.guard(exchange.request.socket, course, exchange.websocket ? undefined : exchange.signal);
  Object.assign(subject, wayOf(course, undefined));

  const credentials = credentialsNow();
  // Where the path has counted, the server gets the one that was judged, and no other reading of it.
  const ofPaths = policy.all.filter((rule) => rule.path);
  const judged = [origin.host, ...(course.addresses ?? [])].some((host) => allows(ofPaths, { ...origin, host, call }));
  const passage = {
    course,
    path: judged ? path.replace(/^[^?]*/, () => call.path) : path,
    headers: judged || credentials.length > 0 || tunnel?.opened ? withoutDetours(sent) : sent,
    credentials,
    known: policy.credentialsFor(asker, origin),
  };
  await carry(served, passage, tunnel?.opened ? undefined : overOwnConnection(course, tunnel));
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
    const { origin, path } = destinationOf(request, tunnel);
    Object.assign(subject, { kind: origin ? "http" : "route", host: origin?.host, port: origin?.port });
    subject.path = path.split(/[?#]/, 1)[0];
    if (hasForeignCoding(request)) throw new Denial("bad_request", "only the chunked transfer coding is supported");
    if (origin) await forward({ context, exchange, subject }, origin, path, tunnel);
    else if (path.startsWith(NAMES_PATH)) await serveLookup(context, exchange, subject);
    else await (path.startsWith(GIT_PATH) ? git : keys).serve({ context, exchange, subject }, path);
  } catch (error) {
    const denial = asDenial(error);
    const clientLeft = signal.aborted && (error === signal.reason || !response.headersSent);
    if (denial.event === "refused" || !clientLeft) context.record(subject, denial);
    // A reply that was cut short must not look whole.
    if (response.headersSent || signal.aborted) response.destroy();
    else denyRequest(response, denial, subject.kind === "route");
  }
}
