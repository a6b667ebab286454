import type { SecureContext } from "node:tls";
import { debugFailure } from "@postern/protocol";
import { Denial } from "../policy/denial.ts";
import { covers, formatRule, type Rule } from "../policy/rules.ts";
import type { Authority } from "./authority.ts";

/** A wildcard rule covers any number of names. */
const MAX_IDENTITIES = 256;

/**
 * The authorities under which one proxy opens TLS. An authority's names are fixed when it is made, so the names that
 * later rules bring get one of their own.
 */
export class Authorities {
  readonly #made: { rules: Rule[]; authority: Promise<Authority> }[] = [];
  readonly #identities = new Map<string, Promise<SecureContext>>();

  /** Starts to make an authority for those of the rules' names that have none, and gives those names. */
  cover(wanted: Rule[]): string[] {
    const nameOf = ({ host, wildcard }: Rule) => formatRule({ host, wildcard });
    const known = this.#made.flatMap(({ rules }) => rules.map(nameOf));
    const rules = wanted.filter((rule) => !known.includes(nameOf(rule)));
    if (rules.length === 0) return [];
    // The library is large, and most proxies open nothing.
    const authority = import("./authority.ts").then(({ makeAuthority }) => makeAuthority(rules));
    authority.catch(debugFailure("make an authority"));
    this.#made.push({ rules, authority });
    return [...new Set(rules.map(nameOf))];
  }

  /** As PEM. */
  certificates(): Promise<string[]> {
    return Promise.all(this.#made.map(async ({ authority }) => (await authority).certificate));
  }

  /** What the proxy shows a sandbox that has asked for this host. */
  identityOf(host: string): Promise<SecureContext> {
    const authority = this.#made.find(({ rules }) => rules.some((rule) => covers(rule, host)))?.authority;
    if (!authority) {
      const message = `only some calls to the address of ${host} are allowed: give ${host} the same methods and paths`;
      throw new Denial("private_address", message);
    }
    const identity = this.#identities.get(host) ?? authority.then(({ issue }) => issue(host));
    if (this.#identities.size >= MAX_IDENTITIES) this.#identities.clear();
    this.#identities.set(host, identity);
    return identity;
  }
}
