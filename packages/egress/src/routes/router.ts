import { quote } from "@postern/protocol";
import { decodedOnce } from "../policy/calls.ts";
import type { Subject } from "../policy/decision.ts";
import { Denial } from "../policy/denial.ts";
import { keyWanted } from "../settings/route-definitions.ts";
import type { Route } from "../settings/settings.ts";
import type { Hook } from "../upstream/call.ts";
import type { Context } from "../upstream/context.ts";
import type { Dialer } from "../upstream/dialer.ts";
import type { Exchange } from "../upstream/relay.ts";
import { Meter } from "../usage/meter.ts";
import { totalOf } from "../usage/tokens.ts";
import { splitRoutePath } from "./route-request.ts";
import { RouteUpstream } from "./route-upstream.ts";

const metered =
  (route: string): Hook =>
  async ({ context, exchange, subject }, send) => {
    const { budget, asker } = context;
    budget.check();
    if (exchange.websocket && budget.limited) {
      throw new Denial("bad_request", "a WebSocket's tokens cannot be counted against a budget: use HTTP");
    }
    // Other methods only fetch again what has been counted.
    const meter =
      exchange.request.method === "POST" ? new Meter(budget, exchange, decodedOnce(subject.path ?? "")) : undefined;
    try {
      await send({ tap: (reply) => meter?.tap(reply) });
    } finally {
      const tokens = meter?.end();
      if (tokens) {
        budget.store(totalOf(tokens));
        context.report({ event: "usage", ...asker, route, ...tokens });
      }
    }
  };

/** Serves `/NAME/…`. Where a request goes depends on NAME alone. */
export class Router {
  readonly #upstreams: Map<string, RouteUpstream>;

  constructor(dialer: Dialer, routes: readonly Route[]) {
    this.#upstreams = new Map(routes.map((route) => [route.name, new RouteUpstream(dialer, route)]));
  }

  /** Fills in `subject` as it learns more, so that the caller can log whatever is thrown. */
  async serve(context: Context, exchange: Exchange, requested: string, subject: Subject): Promise<void> {
    const { name, rest } = splitRoutePath(requested);
    const upstream = this.#named(name);
    Object.assign(subject, upstream.subject);
    if (exchange.request.method === "TRACE") throw new Denial("bad_request", "a route does not take TRACE");
    const wayOut = keyWanted(upstream.route);
    if (wayOut) throw new Denial("missing_key", `the route ${name} has no key: ${wayOut}`);
    await upstream.serve({ context, exchange, subject }, rest, metered(name));
  }

  #named(name: string): RouteUpstream {
    const found = this.#upstreams.get(name);
    if (found) return found;
    const known = [...this.#upstreams.keys()].join(", ");
    const wayOut = known ? `use one of ${known}` : "open one with --route";
    throw new Denial("unknown_route", `there is no route ${quote(name)}: ${wayOut}`);
  }
}
