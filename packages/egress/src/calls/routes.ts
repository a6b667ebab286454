import { quote } from "@postern/protocol";
import type { Exchange } from "../context.ts";
import { callOf, climbs, decodedOnce, METHOD_OVERRIDE, normalPath } from "../policy/calls.ts";
import { Denial } from "../policy/denial.ts";
import { parseRule, type Rule } from "../policy/rules.ts";
import { authorityOf, parseUrl } from "../policy/target.ts";
import type { Credential } from "../secrets/credential.ts";
import { keyWanted } from "../settings/route-definitions.ts";
import type { Route } from "../settings/settings.ts";
import { type Course, type Dialer, wayOf } from "../upstream/dialer.ts";
import { endToEnd, type Header, tokensOf, without, withoutDetours } from "../upstream/headers.ts";
import type { Passage } from "./relay.ts";

const CREDENTIALS = /^(authorization|cookie|api-key|x-api-key|x-goog-api-key)$/;
const KEY_PARAMETER = /^\$?(key|api[-_]?key|access_token)$/i;

/** The path to ask the upstream for: always beneath `base`, and without the sandbox's key in its query. */
function upstreamPath(base: string, rest: string): string {
  const [, path = "", query] = /^([^?]*)(?:\?(.*))?$/s.exec(rest) ?? [];
  if (climbs(path) || /[\\#]/.test(path)) {
    throw new Denial("bad_request", 'a route\'s path must not hold "..", "\\" or "#"');
  }
  const joined = path ? `${base.replace(/\/+$/, "")}/${path.replace(/^\/+/, "")}` : base;
  const kept = query?.split("&").filter((pair) => !KEY_PARAMETER.test(decodedOnce(pair.split("=", 1)[0] ?? "")));
  return kept?.length ? `${joined}?${kept.join("&")}` : joined;
}

/** The sandbox's headers without its credentials. The reply is to come uncompressed, so that it can be metered. */
function upstreamHeaders(headers: Header[], { header, beta }: Route): Header[] {
  const kept = without(withoutDetours(headers), (written) => {
    // Some servers read an underscore as a hyphen.
    const name = written.replaceAll("_", "-");
    return written === header || CREDENTIALS.test(name) || METHOD_OVERRIDE.test(name) || name === "accept-encoding";
  });
  kept.push(["Accept-Encoding", "identity"]);
  if (!beta) return kept;
  const isBeta = (name: string) => name === "anthropic-beta";
  const asked = without(kept, (name) => !isBeta(name)).flatMap(([, value]) => tokensOf(value));
  return [...without(kept, isBeta), ["anthropic-beta", [...new Set([...asked, beta])].join(",")]];
}

/** A server that the user chose, under a path of the proxy, with rules and a credential of its own. */
export class RouteUpstream {
  readonly route: Route;
  readonly course: Course;
  readonly credentials: Credential[];
  readonly rules: Rule[] | undefined;
  readonly #base: string;

  constructor(dialer: Dialer, route: Route) {
    const url = parseUrl(route.upstream);
    if (!url) throw new TypeError(`the route ${route.name} has an upstream that was never checked`);
    const { name, key, header, prefix, calls } = route;
    this.route = route;
    this.#base = url.path;
    this.course = dialer.trusted(url.origin);
    this.credentials = key ? [{ name, value: key, header, prefix }] : [];
    this.rules = calls?.map((call) =>
      parseRule(call.replace(/\/.*/s, (path) => authorityOf(url.origin) + this.#pathOf(path))),
    );
  }

  /** What the log says of a request to it. */
  get subject() {
    const { host, port } = this.course.origin;
    return { route: this.route.name, host, port, ...wayOf(this.course) };
  }

  /** For a call to `rest` beneath it. Throws a Denial for a path that would leave it. */
  passage(rest: string, headers: Header[]): Passage {
    return {
      course: this.course,
      path: this.rules ? this.#pathOf(rest).replace(/^[^?]*/, normalPath) : this.#pathOf(rest),
      headers: upstreamHeaders(headers, this.route),
      credentials: this.credentials,
      known: this.credentials,
    };
  }

  #pathOf(rest: string): string {
    return upstreamPath(this.#base, this.route.versioned ? rest.replace(/^\/v1(?=[/?]|$)/, "") : rest);
  }
}

export type Routes = Map<string, RouteUpstream>;

/** Judges a call to `/NAME/…`. Where it goes depends on NAME alone. */
export async function routePassage(exchange: Exchange, routes: Routes, requested: string): Promise<Passage> {
  const { policy, asker, request, subject } = exchange;
  const [, name = "", rest = ""] = /^\/([^/?]*)(.*)$/s.exec(requested) ?? [];
  const upstream = routes.get(name);
  if (!upstream) {
    const wayOut = routes.size > 0 ? `use one of ${[...routes.keys()].join(", ")}` : "open one with --route";
    throw new Denial("unknown_route", `there is no route ${quote(name)}: ${wayOut}`);
  }
  const { route, course, rules } = upstream;
  Object.assign(subject, upstream.subject);
  if (request.method === "TRACE") throw new Denial("bad_request", "a route does not take TRACE");
  const wayOut = keyWanted(route);
  if (wayOut) throw new Denial("missing_key", `the route ${name} has no key: ${wayOut}, outside the sandbox`);
  const passage = upstream.passage(rest, endToEnd(request));
  if (rules) await policy.decide(asker, { ...course.origin, call: callOf(request, passage.path) }, rules);
  return passage;
}
