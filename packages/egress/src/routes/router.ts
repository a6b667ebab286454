import { quote } from "@postern/protocol";
import { Denial } from "../policy/denial.ts";
import { keyWanted } from "../settings/route-definitions.ts";
import type { Route } from "../settings/settings.ts";
import type { Served } from "../upstream/call.ts";
import type { Dialer } from "../upstream/dialer.ts";
import { metered } from "../usage/metered.ts";
import { RouteUpstream } from "./route-upstream.ts";

/** Serves `/NAME/…`. Where a request goes depends on NAME alone. */
export class Router {
  readonly #upstreams: Map<string, RouteUpstream>;

  constructor(dialer: Dialer, routes: readonly Route[]) {
    this.#upstreams = new Map(routes.map((route) => [route.name, new RouteUpstream(dialer, route)]));
  }

  /** Fills in `subject` as it learns more, so that the caller can log whatever is thrown. */
  async serve(served: Served, requested: string): Promise<void> {
    const [, name = "", rest = ""] = /^\/([^/?]*)(.*)$/s.exec(requested) ?? [];
    const { exchange, subject } = served;
    const upstream = this.#named(name);
    Object.assign(subject, upstream.subject);
    if (exchange.request.method === "TRACE") throw new Denial("bad_request", "a route does not take TRACE");
    const wayOut = keyWanted(upstream.route);
    if (wayOut) throw new Denial("missing_key", `the route ${name} has no key: ${wayOut}, outside the sandbox`);
    await upstream.serve(served, rest, metered);
  }

  #named(name: string): RouteUpstream {
    const found = this.#upstreams.get(name);
    if (found) return found;
    const known = [...this.#upstreams.keys()].join(", ");
    const wayOut = known ? `use one of ${known}` : "open one with --route";
    throw new Denial("unknown_route", `there is no route ${quote(name)}: ${wayOut}`);
  }
}
