import { clip } from "@postern/protocol";
import ipaddr from "ipaddr.js";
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

// Azure serves its virtual machines' configuration from an address in a public block.
const AZURE_PLATFORM = "168.63.129.16";

const RANGE_NAMES: Record<string, string> = {
  carrierGradeNat: "carrier-grade NAT",
  linkLocal: "link-local",
  loopback: "loopback",
  multicast: "multicast",
  private: "private",
  uniqueLocal: "private",
};

/** What keeps a canonical address from being public ("loopback", "private" and so on), or undefined if it is. */
function specialRange(address: string): string | undefined {
  if (address === AZURE_PLATFORM) return "cloud platform";
  const parsed = ipaddr.parse(address);
  const range = parsed.range();
  if (parsed instanceof ipaddr.IPv6) {
    // On an IPv6-only network every IPv4 host is seen through this prefix, so it is judged by what it wraps.
    if (parsed.match(ipaddr.IPv6.parseCIDR("64:ff9b::/96")))
      return specialRange(parsed.toByteArray().slice(12).join("."));
    if (range === "unicast" && !parsed.match(ipaddr.IPv6.parseCIDR("2000::/3"))) return "reserved";
  }
  return range === "unicast" ? undefined : (RANGE_NAMES[range] ?? "reserved");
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
