import { PosternError } from "@postern/protocol";
import ipaddr from "ipaddr.js";
import { decodedOnce } from "../policy/calls.ts";
import { isAddress, type Origin, parseAuthority, parseUrl, type Target } from "../policy/target.ts";

/** A company's proxy. */
export interface UpstreamProxy extends Origin {
  /** The value for `Proxy-Authorization`. */
  authorization?: string;
}

/** Which proxy carries plain HTTP, which carries the rest, and which hosts go round both. */
export interface Chain {
  http?: UpstreamProxy;
  https?: UpstreamProxy;
  bypass: readonly string[];
}

/** Reads `[http[s]://][USER:PASSWORD@]HOST[:PORT]`. An error names `source` and not the value, for the password's sake. */
export function parseUpstreamProxy(text: string, source: string): UpstreamProxy {
  const [, scheme = "http://", credentials, rest] = /^([a-z0-9]+:\/\/)?(?:(.*)@)?(.*)$/is.exec(text.trim()) ?? [];
  const url = parseUrl(`${scheme}${rest}`);
  if (url?.path !== "/") {
    const socks = /^socks/i.test(scheme) ? "; SOCKS is not supported" : "";
    const message = `${source} is not a proxy's URL: write http://[USER:PASSWORD@]HOST:PORT, or the same with https${socks}`;
    throw new PosternError("invalid_config", message);
  }
  if (!credentials) return url.origin;
  const written = Buffer.from(credentials.includes(":") ? credentials : `${credentials}:`);
  const pair = Buffer.from(decodedOnce(written.toString("latin1")), "latin1");
  return { ...url.origin, authorization: `Basic ${pair.toString("base64")}` };
}

/** The chain that a named proxy, or else the usual variables, describe. Lower case wins, as it does for curl. */
export function chainFrom(env: NodeJS.ProcessEnv, named: UpstreamProxy | undefined, bypass: readonly string[]): Chain {
  const fromEnv = (lower: string) => {
    const name = env[lower] ? lower : lower.toUpperCase();
    const value = env[name];
    return value ? parseUpstreamProxy(value, name) : undefined;
  };
  return {
    http: named ?? fromEnv("http_proxy"),
    https: named ?? fromEnv("https_proxy"),
    bypass: [...bypass, ...(env.no_proxy || env.NO_PROXY || "").split(/[\s,]+/).filter(Boolean)],
  };
}

function bypasses(entry: string, { host, port }: Target): boolean {
  if (entry === "*") return true;
  if (ipaddr.isValidCIDR(entry)) {
    const range = ipaddr.parseCIDR(entry);
    const address = isAddress(host) ? ipaddr.parse(host) : undefined;
    return address?.kind() === range[0].kind() && address.match(range);
  }
  const named = parseAuthority(entry.replace(/^\*?\./, "")) ?? parseAuthority(`[${entry}]`);
  if (!named || (named.port !== undefined && named.port !== port)) return false;
  return host === named.host || (!isAddress(host) && host.endsWith(`.${named.host}`));
}

const isLoopback = (host: string): boolean =>
  host === "localhost" || (isAddress(host) && ipaddr.parse(host).range() === "loopback");

/** The proxy to go through, if any. Loopback is always direct: to another machine it would mean that machine. */
export function proxyFor(chain: Chain, origin: Origin): UpstreamProxy | undefined {
  const proxy = origin.secure ? chain.https : chain.http;
  return proxy && !isLoopback(origin.host) && !chain.bypass.some((entry) => bypasses(entry, origin))
    ? proxy
    : undefined;
}
