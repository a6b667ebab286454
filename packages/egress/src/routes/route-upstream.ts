import { callOf, normalPath } from "../policy/calls.ts";
import type { Subject } from "../policy/decision.ts";
import { parseRule, type Rule } from "../policy/rules.ts";
import { authorityOf, parseUrl } from "../policy/target.ts";
import type { Credential } from "../secrets/credential.ts";
import type { Route } from "../settings/settings.ts";
import { carry, type Hook, onwardOf, type Passage, type Served } from "../upstream/call.ts";
import { wayOf } from "../upstream/destination.ts";
import type { Course, Dialer } from "../upstream/dialer.ts";
import { endToEnd, type Header } from "../upstream/headers.ts";
import type { Onward } from "../upstream/relay.ts";
import { upstreamHeaders, upstreamPath } from "./route-request.ts";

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
