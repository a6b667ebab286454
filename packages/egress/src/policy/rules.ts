import { METHODS } from "node:http";
import { PosternError, quote } from "@postern/protocol";
import type { Credential } from "../secrets/credential.ts";
import { type Call, climbs, fitsPath, normalPath } from "./calls.ts";
import { authorityOf, bracketed, canonicalHost, isAddress, parseAuthority, parseUrl, type Target } from "./target.ts";

/** One entry of the allowlist. Without a port it covers 80 and 443. */
export interface Rule {
  host: string;
  /** Covers the names beneath `host`, at any depth, and not `host` itself. */
  wildcard: boolean;
  port?: number;
  /** Absent for every method. GET covers HEAD. */
  methods?: string[];
  /** Normalised, with wildcards. Absent for every path. */
  path?: string;
  /** Goes with the calls that this rule covers. */
  credential?: Credential;
  /** The credential goes over plain HTTP too. */
  plain?: boolean;
  /** What a sandbox's tools need in order to use it. None holds a secret. */
  variables?: Record<string, string>;
  /** The name may resolve to a private address. */
  anyAddress?: boolean;
}

/** A target, and the call to it: absent while that is still to be read, and `unseen` in a tunnel that is not opened. */
export interface Reach extends Target {
  call?: Call | "unseen" | undefined;
}

export const isWebPort = (port: number): boolean => port === 80 || port === 443;

/** The narrowest rule that allows a target, as a user would write it. */
export const ruleFor = (target: Target): string =>
  isWebPort(target.port) ? bracketed(target.host) : authorityOf(target);

export const formatRule = ({ methods, host, wildcard, port, path = "" }: Rule): string =>
  `${methods ? `${methods} ` : ""}${wildcard ? "*." : ""}${bracketed(host)}${port === undefined ? "" : `:${port}`}${path}`;

/** Whether the proxy has to read a call to know if the rule covers it. */
export const isNarrow = ({ methods, path }: Rule): boolean => methods !== undefined || path !== undefined;

const areMethods = (methods: string[]): boolean => methods.every((method) => METHODS.includes(method));
const isPattern = (path: string): boolean => /^[!-~]+$/.test(path) && !/[?#\\]/.test(path) && !climbs(path);

/** The narrowest rule that allows a call, if one can be written. */
export function ruleForCall(target: Target, { methods, path }: Call): string | undefined {
  if (!areMethods(methods) || !isPattern(path) || path.length > 200) return undefined;
  return `${methods} ${ruleFor(target)}${path.replaceAll("*", "%2A")}`;
}

function wayOut(text: string): string {
  const [, methods, place = text] = /^([a-z,]+) +(\S+)$/i.exec(text) ?? [];
  if (methods && !areMethods(methods.split(","))) return "write methods in capitals, as in 'GET,POST example.com/v1/*'";
  const url = parseUrl(place);
  if (url) return `leave out the scheme, as in ${ruleFor(url.origin)}${url.path.replace(/^\/$|\?.*/s, "")}`;
  const [authority = "", path] = place.split(/(\/.*)/s);
  if (/[\s,]/.test(authority)) return "give one host for each rule";
  if (path && !isPattern(path))
    return 'a path has no query and no "..", and its spaces and other letters are %-encoded';
  if (path && parseAuthority(authority)) return "a rule names a host, not a range of addresses";
  if (authority.includes("*")) return "a wildcard is a leading *. before a domain name, as in *.example.com";
  if (/^[^:]+:[^:]*$/.test(authority) && canonicalHost(authority.split(":")[0] ?? ""))
    return "a port is a number from 1 to 65535";
  return "write example.com, *.example.com, example.com:8443, 192.0.2.1, [2001:db8::1]:8443 or 'GET example.com/v1/*'";
}

/** Reads `[METHOD,… ]HOST[:PORT][/PATH]`, where HOST may be `*.DOMAIN`. Throws `invalid_config`, naming the rule. */
export function parseRule(text: string): Rule {
  const [, verbs, star, authority = "", path] = /^(?:([A-Z,-]+) +)?(\*\.)?([^/]*)(\/.*)?$/s.exec(text) ?? [];
  const parsed = parseAuthority(authority) ?? parseAuthority(`[${authority}]`);
  const methods = verbs?.split(",");
  const isRange = !methods && /^\/\d{1,3}$/.test(path ?? "") && parsed?.port === undefined;
  if (parsed && !((star || isRange) && isAddress(parsed.host)) && areMethods(methods ?? []) && isPattern(path ?? "/")) {
    return { ...parsed, wildcard: Boolean(star), ...(methods && { methods }), ...(path && { path: normalPath(path) }) };
  }
  const shown = quote(text.replace(/[^/]*@/, "…@").replace(/\?.*/s, "?…"));
  throw new PosternError("invalid_config", `the rule ${shown} is not valid: ${wayOut(text)}`);
}

export const covers = (rule: Rule, host: string): boolean =>
  rule.wildcard ? !isAddress(host) && host.endsWith(`.${rule.host}`) : host === rule.host;

export const portsOf = (rules: readonly Rule[], host: string): number[] => [
  ...new Set(rules.filter((rule) => covers(rule, host)).flatMap(({ port }) => port ?? [80, 443])),
];

function fits(rule: Rule, call: Call): boolean {
  const { methods, path } = rule;
  const named = (method: string) => methods?.includes(method) || (method === "HEAD" && methods?.includes("GET"));
  return (!methods || call.methods.every(named)) && (!path || fitsPath(path, call.path));
}

export const allows = (rules: readonly Rule[], { host, port, call }: Reach): boolean =>
  rules.some((rule) => {
    if (!covers(rule, host) || !(rule.port === undefined ? isWebPort(port) : rule.port === port)) return false;
    return call === "unseen" ? !isNarrow(rule) : !call || fits(rule, call);
  });
