import type { Subject } from "../log/events.ts";
import { callOf, climbs, decodedOnce, METHOD_OVERRIDE, normalPath } from "../policy/calls.ts";
import { Denial } from "../policy/denial.ts";
import { parseRule, type Rule } from "../policy/rules.ts";
import { authorityOf, parseUrl } from "../policy/target.ts";
import type { Credential } from "../secrets/credential.ts";
import type { Route } from "../settings/settings.ts";
import { carry, type Hook, onwardOf, type Passage, type Served } from "../upstream/call.ts";
import { wayOf } from "../upstream/destination.ts";
import type { Course, Dialer } from "../upstream/dialer.ts";
import { endToEnd, type Header, tokensOf, without, withoutDetours } from "../upstream/headers.ts";
import type { Onward } from "../upstream/relay.ts";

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

/** The sandbox's headers without its credentials. The reply is to come uncompressed, for a hook to read. */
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

/** A preset: a server that the user chose, under a path of the proxy, with rules and a credential of its own. */
export class RouteUpstream {
  readonly route: Route;
  readonly #dialer: Dialer;
  readonly #base: string;
  readonly #course: Course;
  readonly #credentials: Credential[];
  readonly #rules: Rule[] | undefined;

  constructor(dialer: Dialer, route: Route) {
    const url = parseUrl(route.upstream);
    if (!url) throw new TypeError(`the route ${route.name} has an upstream that was never checked`);
    const { name, key, header, prefix, calls } = route;
    this.route = route;
    this.#dialer = dialer;
    this.#base = url.path;
    this.#course = dialer.trusted(url.origin);
    this.#credentials = key ? [{ name, value: key, header, prefix }] : [];
    this.#rules = calls?.map((call) =>
      parseRule(call.replace(/\/.*/s, (path) => authorityOf(url.origin) + this.#pathOf(path))),
    );
  }

  /** What the log says of a request to it. */
  get subject(): Partial<Subject> {
    const { host, port } = this.#course.origin;
    return { route: this.route.name, host, port, ...wayOf(this.#course, undefined) };
  }

  /** Serves a sandbox's request for `rest` beneath it. */
  async serve(served: Served, rest: string, hook?: Hook): Promise<void> {
    const { context, exchange, subject } = served;
    Object.assign(subject, this.subject);
    const passage = this.#passage(rest, endToEnd(exchange.request));
    if (this.#rules) {
      const call = callOf(exchange.request, passage.path);
      await context.policy.decide(context.asker, { ...this.#course.origin, call }, this.#rules);
    }
    await carry(served, passage, hook);
  }

  /** A request of the proxy's own for `rest` beneath it. */
  onward(rest: string, headers: Header[]): Onward {
    return onwardOf(this.#dialer, this.#passage(rest, headers));
  }

  /** Throws a Denial for a path that would leave it. */
  #pathOf(rest: string): string {
    return upstreamPath(this.#base, this.route.versioned ? rest.replace(/^\/v1(?=[/?]|$)/, "") : rest);
  }

  #passage(rest: string, headers: Header[]): Passage {
    return {
      course: this.#course,
      path: this.#rules ? this.#pathOf(rest).replace(/^[^?]*/, normalPath) : this.#pathOf(rest),
      headers: upstreamHeaders(headers, this.route),
      credentials: this.#credentials,
      known: this.#credentials,
    };
  }
}
