import { clip, quote } from "@postern/protocol";
import type { Exchange } from "../context.ts";
import { GIT_PATH, type GitRouter } from "../git/git-router.ts";
import { callOf } from "../policy/calls.ts";
import { asDenial, Denial, denyRequest } from "../policy/denial.ts";
import { allows, portsOf, ruleFor } from "../policy/rules.ts";
import {
  authorityOf,
  canonicalHost,
  isProxyItself,
  type Origin,
  parseAuthority,
  parseUrl,
  withoutQuery,
} from "../policy/target.ts";
import { unboundIn } from "../secrets/credential.ts";
import { wayOf } from "../upstream/dialer.ts";
import { endToEnd, hasForeignCoding, withoutDetours } from "../upstream/headers.ts";
import { carryMetered } from "../usage/meter.ts";
import { carry } from "./carry.ts";
import type { Passage } from "./relay.ts";
import { type Routes, routePassage } from "./routes.ts";

const NAMES_PATH = "/.postern/names/";

/** Where a request is meant for. There is no `origin` when that is the proxy itself. */
function destinationOf({ request, tunnel }: Exchange): { origin?: Origin; path: string } {
  const target = tunnel?.target;
  const secure = Boolean(tunnel?.opened);
  const written = request.url ?? "";
  const url = written.startsWith("/") ? { origin: undefined, path: written } : parseUrl(written);
  if (!url) throw new Denial("bad_request", "the request needs an http:// or https:// URL with no credentials in it");
  if (!target || (isProxyItself(target) && !url.origin)) {
    return url.origin && !isProxyItself(url.origin) ? url : { path: url.path };
  }
  const header = request.headers.host;
  const named = url.origin ?? (header === undefined ? target : parseAuthority(header));
  if (named?.host !== target.host || (named.port ?? target.port) !== target.port || url.origin?.secure === !secure) {
    const shown = quote(url.origin ? authorityOf(url.origin) : (header ?? ""));
    throw new Denial("name_mismatch", `a request in the tunnel to ${authorityOf(target)} is for ${shown}`);
  }
  return { origin: isProxyItself(target) ? undefined : { ...target, secure }, path: url.path };
}

/** Tells a sandbox's resolver on which ports a name is allowed. The name is never looked up outside. */
async function serveLookup({ policy, asker, response, subject }: Exchange): Promise<void> {
  const host = canonicalHost(subject.path?.slice(NAMES_PATH.length) ?? "");
  Object.assign(subject, { kind: "lookup", host, method: undefined, path: undefined });
  if (!host) throw new Denial("bad_request", "a look-up needs a host's name");
  await policy.decide(asker, { host });
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ ports: portsOf(policy.rulesOf(asker), host) }));
}

/** Judges a call to a server that the sandbox has named. */
async function hostPassage(exchange: Exchange, origin: Origin, path: string): Promise<Passage> {
  const { asker, dialer, policy, tunnel, request, subject } = exchange;
  const call = callOf(request, path);
  const sent = endToEnd(request);
  const credentialsNow = () => policy.credentialsFor(asker, { ...origin, call }, origin.secure);
  const unbound = unboundIn(sent, credentialsNow());
  if (unbound) subject.unbound = `${clip(unbound, 100)}@${origin.secure ? "" : "http://"}${ruleFor(origin)}`;
  const course = await (tunnel?.course
    ? dialer.admitCall(asker, tunnel.course, call)
    : dialer.admit(asker, origin, call));
  dialer.guard(request.socket, course, exchange.websocket ? undefined : exchange.signal);
  Object.assign(subject, wayOf(course));

  const credentials = credentialsNow();
  // Where the path has counted, the server gets the one that was judged, and no other reading of it.
  const ofPaths = policy.all.filter((rule) => rule.path);
  const judged = [origin.host, ...(course.addresses ?? [])].some((host) => allows(ofPaths, { ...origin, host, call }));
  return {
    course,
    path: judged ? path.replace(/^[^?]*/, () => call.path) : path,
    headers: judged || credentials.length > 0 || tunnel?.opened ? withoutDetours(sent) : sent,
    credentials,
    known: policy.credentialsFor(asker, origin),
    alone: !tunnel?.opened,
  };
}

/** Answers one HTTP request, for an allowed host or for the proxy itself. It never rejects. */
export async function serveRequest(exchange: Exchange, routes: Routes, git: GitRouter): Promise<void> {
  const { request, response, signal, subject } = exchange;
  try {
    const { origin, path } = destinationOf(exchange);
    Object.assign(subject, { kind: origin ? "http" : "route", host: origin?.host, port: origin?.port });
    subject.path = withoutQuery(path);
    if (hasForeignCoding(request)) throw new Denial("bad_request", "only the chunked transfer coding is supported");
    if (origin) await carry(exchange, await hostPassage(exchange, origin, path));
    else if (path.startsWith(NAMES_PATH)) await serveLookup(exchange);
    else if (path.startsWith(GIT_PATH)) await git.serve(exchange, path);
    else await carryMetered(exchange, await routePassage(exchange, routes, path));
  } catch (error) {
    const denial = asDenial(error);
    const clientLeft = signal.aborted && (error === signal.reason || !response.headersSent);
    if (denial.event === "refused" || !clientLeft) exchange.record(subject, denial);
    // A reply that was cut short must not look whole.
    if (response.headersSent || signal.aborted) response.destroy();
    else denyRequest(response, denial, subject.kind === "route");
  }
}
