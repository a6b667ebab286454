import { PROXY_PORT } from "@postern/protocol";
import ipaddr from "ipaddr.js";

/** Where a request is going. `host` is canonical, so equal hosts are equal strings. */
export interface Target {
  host: string;
  port: number;
}

const NAME = /^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$/;
const WRITTEN_HOST = /^(\[[0-9a-f:.]+\]|[\p{L}\p{M}\p{N}._-]+)$/iu;

/**
 * One spelling for each host: lower case, punycode, no trailing dot, no brackets, and IPv4 in dotted decimal however
 * it was written, IPv4-mapped IPv6 included. Undefined when the text is no host.
 */
export function canonicalHost(text: string): string | undefined {
  const written = text.includes(":") && !text.startsWith("[") ? `[${text}]` : text;
  if (written.length > 300 || !WRITTEN_HOST.test(written) || !URL.canParse(`http://${written}`)) return undefined;
  const { hostname } = new URL(`http://${written}`);
  if (hostname.startsWith("[")) return ipaddr.process(hostname.slice(1, -1)).toString();
  const name = hostname.replace(/\.$/, "");
  return name.length <= 253 && NAME.test(name) ? name : undefined;
}

export const isAddress = (host: string): boolean => host.includes(":") || /^\d+(\.\d+){3}$/.test(host);

/** Whether no public server can have this name, so that it may well mean a server in the sandbox itself. */
export const isLocalName = (host: string): boolean =>
  !isAddress(host) && /^[^.]+$|\.(test|localhost|local|internal|example|invalid)$/.test(host);

/** Whether this is the address at which a sandbox sees the proxy. */
export const isProxyItself = ({ host, port }: Target): boolean =>
  port === PROXY_PORT && ["127.0.0.1", "localhost", "::1"].includes(host);

/** Reads `HOST[:PORT]`, with an IPv6 address in brackets. */
export function parseAuthority(text: string): { host: string; port?: number } | undefined {
  const [, written, digits] = /^(\[[^\]]*\]|[^:]*)(?::(\d{1,5}))?$/.exec(text) ?? [];
  const host = written && canonicalHost(written);
  if (!host) return undefined;
  if (digits === undefined) return { host };
  const port = Number(digits);
  return port >= 1 && port <= 65535 ? { host, port } : undefined;
}

export const bracketed = (host: string): string => (host.includes(":") ? `[${host}]` : host);

export const authorityOf = ({ host, port }: Target): string => `${bracketed(host)}:${port}`;

/** A web server: its host, its port, and whether it speaks TLS. */
export interface Origin extends Target {
  secure: boolean;
}

export const hostHeaderOf = (origin: Origin): string =>
  origin.port === (origin.secure ? 443 : 80) ? bracketed(origin.host) : authorityOf(origin);

/** Splits an http or https URL and leaves its path exactly as written. A URL with credentials is not accepted. */
export function parseUrl(url: string): { origin: Origin; path: string } | undefined {
  const [, scheme, written, rest = ""] = /^(https?):\/\/([^/?#]*)([^#]*)$/i.exec(url) ?? [];
  const authority = written && parseAuthority(written);
  if (!authority) return undefined;
  const secure = scheme?.length === 5;
  return {
    origin: { host: authority.host, port: authority.port ?? (secure ? 443 : 80), secure },
    path: rest.startsWith("/") ? rest : `/${rest}`,
  };
}

export const withoutQuery = (address: string): string => address.replace(/[?#].*/s, "");
