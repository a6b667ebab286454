import { clip } from "@postern/protocol";
import { specialRange } from "./addresses.ts";
import { Denial } from "./denial.ts";
import { allows, portsOf, type Reach, type Rule, ruleFor, ruleForCall } from "./rules.ts";
import { authorityOf, bracketed, isLocalName } from "./target.ts";

/** Where a sandbox wants to go, as far as that is known. */
export interface Destination {
  host: string;
  /** Absent when it only looks the name up. */
  port?: number | undefined;
  call?: Reach["call"];
  /** What the name resolved to. One of them has to pass. */
  addresses?: string[] | undefined;
}

/** Those of an allowed target's addresses that are public, or allowed in their own right. */
export function usableAddresses(rules: readonly Rule[], target: Reach, addresses: string[]): string[] {
  if (rules.some((rule) => rule.anyAddress && allows([rule], target))) return addresses;
  return addresses.filter((address) => !specialRange(address) || allows(rules, { ...target, host: address }));
}

/** Why these rules refuse a destination, or undefined if they allow it. */
export function verdictOn(rules: readonly Rule[], destination: Destination): Denial | undefined {
  const { host, port, call, addresses = [] } = destination;
  const addHost = isLocalName(host) ? host : undefined;
  if (port === undefined) {
    if (portsOf(rules, host).length > 0) return undefined;
    return new Denial("not_allowed", `${host} is not on the allowlist`, bracketed(host), addHost);
  }
  const target = { host, port, call };
  if (!allows(rules, target)) {
    if (typeof call === "object" && allows(rules, { host, port })) {
      const message = `${clip(`${call.methods.join(" as ")} ${ruleFor(target)}${call.path}`, 300)} is not on the allowlist`;
      return new Denial("not_allowed", message, ruleForCall(target, call));
    }
    return new Denial("not_allowed", `${authorityOf(target)} is not on the allowlist`, ruleFor(target), addHost);
  }
  const example = addresses.find((address) => !address.includes(":")) ?? addresses[0];
  if (!example || usableAddresses(rules, target, addresses).length > 0) return undefined;
  const message = `${host} resolves to the ${specialRange(example)} address ${example}`;
  return new Denial("private_address", message, ruleFor({ host: example, port }));
}
