import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { PROXY_PORT, quote } from "@postern/protocol";
import type { Subject } from "../log/events.ts";
import { Denial } from "../policy/denial.ts";
import { authorityOf, type Origin, parseAuthority, parseUrl, type Target } from "../policy/target.ts";
import type { HttpTunnel } from "./context.ts";
import type { Course } from "./dialer.ts";

/** Whether this is the address at which a sandbox sees the proxy. */
export const isProxyItself = ({ host, port }: Target): boolean =>
  port === PROXY_PORT && ["127.0.0.1", "localhost", "::1"].includes(host);

/** How a decision records the way that a connection took. */
export const wayOf = ({ proxy }: Course, socket: Socket | undefined): Pick<Subject, "via" | "address"> =>
  proxy ? { via: authorityOf(proxy) } : { address: socket?.remoteAddress };

/** Where a request is meant for. There is no `origin` when that is one of the proxy's routes. */
export function destinationOf(request: IncomingMessage, through?: HttpTunnel): { origin?: Origin; path: string } {
  const tunnel = through?.target;
  const secure = Boolean(through?.opened);
  const written = request.url ?? "";
  const url = written.startsWith("/") ? { origin: undefined, path: written } : parseUrl(written);
  if (!url) throw new Denial("bad_request", "the request needs an http:// or https:// URL with no credentials in it");
  if (!tunnel || (isProxyItself(tunnel) && !url.origin)) {
    return url.origin && !isProxyItself(url.origin) ? url : { path: url.path };
  }
  const header = request.headers.host;
  const named = url.origin ?? (header === undefined ? tunnel : parseAuthority(header));
  if (named?.host !== tunnel.host || (named.port ?? tunnel.port) !== tunnel.port || url.origin?.secure === !secure) {
    const shown = quote(url.origin ? authorityOf(url.origin) : (header ?? ""));
    throw new Denial("name_mismatch", `a request in the tunnel to ${authorityOf(tunnel)} is for ${shown}`);
  }
  return { origin: isProxyItself(tunnel) ? undefined : { ...tunnel, secure }, path: url.path };
}
