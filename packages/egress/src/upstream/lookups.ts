import { lookup } from "node:dns/promises";
import { codeOf, PosternError, within } from "@postern/protocol";
import { causeOf, Denial } from "../policy/denial.ts";
import { canonicalHost, isAddress, isLocalName } from "../policy/target.ts";

/** Gives a name's addresses, or rejects. */
export type Resolver = (name: string) => Promise<string[]>;

export const systemResolver: Resolver = async (name) =>
  (await lookup(name, { all: true })).map((found) => found.address);

/** The system runs look-ups two at a time and cannot cancel one, so they are shared by name and limited in number. */
export class Lookups {
  readonly #resolver: Resolver;
  readonly #most: number;
  readonly #pending = new Map<string, Promise<string[]>>();
  readonly #overdue = new Set<string>();

  constructor(resolver: Resolver, most: number) {
    this.#resolver = resolver;
    this.#most = most;
  }

  /** The names for which a caller has stopped waiting, and the system has not. */
  get overdue(): string[] {
    return [...this.#overdue];
  }

  /** At least one canonical address, or a Denial. */
  async addressesOf(host: string, timeoutMs: number): Promise<string[]> {
    if (isAddress(host)) return [host];
    const pending = this.#pending.get(host) ?? this.#start(host);
    try {
      const found = await within(timeoutMs, pending);
      const addresses = found.map((address) => canonicalHost(address.replace(/%.*/, "")) ?? "").filter(isAddress);
      if (addresses.length === 0) throw new Error("it has no address");
      return [...new Set(addresses)];
    } catch (error) {
      if (this.#pending.has(host)) this.#overdue.add(host);
      const cause = error instanceof PosternError ? error.message : (codeOf(error) ?? causeOf(error));
      const message = `cannot resolve ${host}: ${cause}`;
      throw new Denial("unresolved", message, undefined, isLocalName(host) ? host : undefined);
    }
  }

  #start(name: string): Promise<string[]> {
    if (this.#pending.size >= this.#most) {
      throw new Denial("too_many_connections", `${this.#most} names are waiting to be resolved: check the proxy's DNS`);
    }
    const pending = this.#resolver(name).finally(() => {
      this.#pending.delete(name);
      this.#overdue.delete(name);
    });
    this.#pending.set(name, pending);
    return pending;
  }
}
