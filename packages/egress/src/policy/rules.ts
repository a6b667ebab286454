import { PosternError, quote } from "@postern/protocol";
import { authorityOf, bracketed, canonicalHost, isAddress, parseAuthority, parseUrl, type Target } from "./target.ts";

/** One entry of the allowlist. Without a port it covers 80 and 443. */
export interface Rule {
  host: string;
  /** Covers the names beneath `host`, at any depth, and not `host` itself. */
  wildcard: boolean;
  port?: number;
  /** The name may resolve to a private address. */
  anyAddress?: boolean;
  /** The URL of the default registry, on the rule that `@npm` made for it. */
  npmRegistry?: string;
}

export const isWebPort = (port: number): boolean => port === 80 || port === 443;

/** The narrowest rule that allows a target, as a user would write it. */
export const ruleFor = (target: Target): string =>
  isWebPort(target.port) ? bracketed(target.host) : authorityOf(target);

export const formatRule = ({ host, wildcard, port }: Rule): string =>
  `${wildcard ? "*." : ""}${bracketed(host)}${port === undefined ? "" : `:${port}`}`;

function wayOut(text: string): string {
  const url = parseUrl(text);
  if (url) return `write the host alone, as in ${ruleFor(url.origin)}`;
  if (/[\s,]/.test(text)) return "give one host for each rule";
  if (text.includes("/")) return "a rule names a host, not a path or a range of addresses";
  if (text.includes("*")) return "a wildcard is a leading *. before a domain name, as in *.example.com";
  if (/^[^:]+:[^:]*$/.test(text) && canonicalHost(text.split(":")[0] ?? ""))
    return "a port is a number from 1 to 65535";
  return "write example.com, *.example.com, example.com:8443, 192.0.2.1 or [2001:db8::1]:8443";
}

/** Reads `HOST[:PORT]` or `*.DOMAIN[:PORT]`. Throws `invalid_config`, naming the rule. */
export function parseRule(text: string): Rule {
  const wildcard = text.startsWith("*.");
  const rest = wildcard ? text.slice(2) : text;
  const parsed = parseAuthority(rest) ?? parseAuthority(`[${rest}]`);
  if (parsed && !(wildcard && isAddress(parsed.host))) return { ...parsed, wildcard };
  const shown = quote(text.replace(/[^/]*@/, "…@"));
  throw new PosternError("invalid_config", `the rule ${shown} is not valid: ${wayOut(text)}`);
}

const covers = (rule: Rule, host: string): boolean =>
  rule.wildcard ? !isAddress(host) && host.endsWith(`.${rule.host}`) : host === rule.host;

export const portsOf = (rules: readonly Rule[], host: string): number[] => [
  ...new Set(rules.filter((rule) => covers(rule, host)).flatMap(({ port }) => port ?? [80, 443])),
];

export const allows = (rules: readonly Rule[], { host, port }: Target): boolean => portsOf(rules, host).includes(port);
