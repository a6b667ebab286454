import { once } from "node:events";
import { Agent, type IncomingMessage, type RequestOptions, request } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import tls from "node:tls";
import { codeOf, debugFailure, within } from "@postern/protocol";
import { connectForBulk } from "@postern/system";
import type { Asker, Subject } from "../log/events.ts";
import { causeOf, Denial } from "../policy/denial.ts";
import type { Policy } from "../policy/policy.ts";
import type { Reach } from "../policy/rules.ts";
import { authorityOf, isAddress, type Origin, type Target } from "../policy/target.ts";
import { type Destination, usableAddresses } from "../policy/verdict.ts";
import type { Settings } from "../settings/settings.ts";
import { proxyFor, type UpstreamProxy } from "../settings/upstream-proxy.ts";
import { readBeforeFailing } from "./early-reply.ts";
import { grouped, type Header } from "./headers.ts";
import type { Lookups } from "./lookups.ts";

/** How to reach an origin: through `proxy` if there is one, and otherwise at one of `addresses`. */
export interface Course {
  origin: Origin;
  proxy?: UpstreamProxy;
  /** Absent when the operator chose the origin, so that any of its addresses will do. */
  addresses?: string[];
  /** Whose rules allowed it. Absent when the operator chose the origin. */
  asker?: Asker;
  /** What it carries, where the rules have to go on allowing that. */
  call?: Reach["call"];
}

// Behind a company's proxy, a query for an outside name often gets no answer at all.
const CHAINED_LOOKUP_MS = 2000;
// Node gives up on one address for the next after 250 ms, which is less than a slow link's round trip.
const ATTEMPT_MS = 2000;
const KEEP_ALIVE_MS = 30_000;
// Shorter than servers keep an idle connection, so that a request is not sent on one that is being closed.
const IDLE_MS = 4000;

type PoolOptions = RequestOptions & { course: Course };

function noneIfUnresolved(error: unknown): string[] {
  if (codeOf(error) === "unresolved") return [];
  throw error;
}

/** Any of a course's addresses may be dialled, so each has to pass alone. */
const destinationsOf = ({ origin, call, addresses = [] }: Course): Destination[] =>
  [[], ...addresses.map((address) => [address])].map((addresses) => ({ ...origin, call, addresses }));

/** How a decision records the way that a connection took. */
export const wayOf = ({ proxy }: Course, socket?: Socket): Pick<Subject, "via" | "address"> =>
  proxy ? { via: authorityOf(proxy) } : { address: socket?.remoteAddress };

export const proxyCredentials = (proxy: UpstreamProxy | undefined): Header[] =>
  proxy?.authorization ? [["Proxy-Authorization", proxy.authorization]] : [];

export function upstreamProxyDenial(proxy: UpstreamProxy, target: Target, status: number | undefined): Denial {
  const advice = status === 407 ? ": check the USER:PASSWORD in its URL" : "";
  const message = `the upstream proxy ${authorityOf(proxy)} answered ${status} for ${authorityOf(target)}${advice}`;
  return new Denial("upstream_proxy", message);
}

/** The `ca` option would replace Node's own authorities, which may be the system's, and which Node 20 cannot list. */
function alsoTrusting(certificates: string[]): tls.SecureContext {
  const trust = tls.createSecureContext();
  for (const certificate of certificates) trust.context.addCACert(certificate);
  return trust;
}

/** Makes every outgoing connection. A name is resolved once, and only the addresses that passed are dialled. */
export class Dialer {
  readonly #settings: Settings;
  readonly #policy: Policy;
  readonly #lookups: Lookups;
  /** Kept until a dial fails, so that they never queue behind look-ups of outside names that get no answer. */
  readonly #proxyAddresses = new Map<UpstreamProxy, string[]>();
  readonly #sockets = new Set<Socket>();
  /** The connections, to servers and from sandboxes, that last only while the rules allow their course. */
  readonly #guarded = new Set<[Socket, Course]>();
  readonly #pool = Object.assign(new Agent({ keepAlive: true, timeout: IDLE_MS, maxFreeSockets: 64 }), {
    getName: ({ course: { origin, addresses, asker } }: PoolOptions) =>
      JSON.stringify([authorityOf(origin), origin.secure, addresses, asker?.profile]),
    createConnection: ({ course }: PoolOptions, made: (error: Error | null, socket?: Duplex) => void) => {
      this.http({ ...course, call: undefined }).then((socket) => made(null, socket), made);
    },
  });
  #trust?: tls.SecureContext;
  #closed = false;

  constructor(settings: Settings, policy: Policy, lookups: Lookups) {
    this.#settings = settings;
    this.#policy = policy;
    this.#lookups = lookups;
  }

  /** The course to an origin that the sandbox asked for. Throws a Denial unless policy allows it. */
  async admit(asker: Asker, origin: Origin, call?: Reach["call"]): Promise<Course> {
    const reach = { ...origin, call };
    await this.#policy.decide(asker, reach);
    const proxy = proxyFor(this.#settings.chain, origin);
    if (proxy) await this.#locate(proxy);
    const found = proxy
      ? await this.#lookups.addressesOf(origin.host, CHAINED_LOOKUP_MS).catch(noneIfUnresolved)
      : await this.#resolve(origin.host);
    // An upstream proxy picks among a name's addresses by itself, so each one has to pass.
    for (const addresses of proxy ? found.map((address) => [address]) : [found]) {
      await this.#policy.decide(asker, { ...reach, addresses });
    }
    return { origin, proxy, asker, call, addresses: usableAddresses(this.#policy.rulesOf(asker), reach, found) };
  }

  /** The course of a tunnel, for one call in it. Throws a Denial unless policy allows that. */
  async admitCall(asker: Asker, tunnel: Course, call: Reach["call"]): Promise<Course> {
    const course = { ...tunnel, call };
    for (const destination of destinationsOf(course)) await this.#policy.decide(asker, destination);
    return course;
  }

  /** The course to an origin that the operator chose. */
  trusted(origin: Origin): Course {
    return { origin, proxy: proxyFor(this.#settings.chain, origin) };
  }

  /** A bare stream of bytes to the origin. */
  tunnel(course: Course, signal?: AbortSignal): Promise<Socket> {
    return this.#follow(course, () => this.#tunnel(course, signal));
  }

  /** A connection to write HTTP on. Chained plain HTTP goes to the proxy itself, as many refuse CONNECT to port 80. */
  http(course: Course, signal?: AbortSignal): Promise<Socket> {
    const { origin, proxy } = course;
    return this.#follow(course, async () => {
      if (origin.secure) return this.#secure(await this.#tunnel(course, signal), origin, signal);
      return proxy ? this.#dialProxy(proxy, signal) : this.#tunnel(course, signal);
    });
  }

  /** For `http.request`: a connection that an earlier call has left, or a new one. */
  pooled(course: Course): Pick<PoolOptions, "agent" | "course"> {
    return { agent: this.#pool, course };
  }

  /** Has a connection ended if the rules stop allowing its course before that is `over`. */
  guard(socket: Socket, course: Course, over?: AbortSignal): void {
    if (over?.aborted || socket.destroyed) return;
    const entry: [Socket, Course] = [socket, course];
    const forget = () => this.#guarded.delete(entry);
    this.#guarded.add(entry);
    if (over) over.addEventListener("abort", forget);
    else socket.once("close", forget);
  }

  /** Ends the connections that the rules no longer allow. */
  closeRefused(): void {
    for (const [socket, course] of this.#guarded) if (this.objection(course)) socket.destroy();
  }

  close(): void {
    this.#closed = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Why the rules, as they are now, refuse a course. */
  objection(course: Course): Denial | undefined {
    const { asker } = course;
    return (
      asker &&
      destinationsOf(course)
        .map((destination) => this.#policy.verdict(asker, destination))
        .find(Boolean)
    );
  }

  /** A rule may be taken back between admission and dialling, or during it. */
  async #follow(course: Course, dial: () => Promise<Socket>): Promise<Socket> {
    const socket = this.objection(course) ? undefined : await dial();
    const objection = this.objection(course);
    if (objection || !socket) {
      socket?.destroy();
      throw objection;
    }
    this.guard(socket, course);
    return socket;
  }

  async #tunnel({ origin, proxy, addresses }: Course, signal?: AbortSignal): Promise<Socket> {
    if (!proxy) return this.#dial(origin, addresses, signal);
    const socket = await this.#dialProxy(proxy, signal);
    const path = authorityOf(origin);
    const headers = { Host: path, Connection: "keep-alive", ...grouped(proxyCredentials(proxy)) };
    const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket });
    const answered = once(asking.on("error", debugFailure("CONNECT to the upstream proxy")).end(), "connect", {
      signal,
    });
    const failure = `the upstream proxy ${authorityOf(proxy)} did not answer`;
    const [reply, , head] = (await this.#step(socket, answered, failure)) as [IncomingMessage, Socket, Buffer];
    if (Math.floor((reply.statusCode ?? 0) / 100) !== 2) {
      socket.destroy();
      throw upstreamProxyDenial(proxy, origin, reply.statusCode);
    }
    if (head.length > 0) socket.unshift(head);
    return socket;
  }

  #resolve(host: string): Promise<string[]> {
    return this.#lookups.addressesOf(host, this.#settings.limits.connectTimeoutMs);
  }

  async #locate(proxy: UpstreamProxy): Promise<string[]> {
    const addresses = this.#proxyAddresses.get(proxy) ?? (await this.#resolve(proxy.host));
    this.#proxyAddresses.set(proxy, addresses);
    return addresses;
  }

  async #dial(target: Target, checked: string[] | undefined, signal?: AbortSignal, role = ""): Promise<Socket> {
    const addresses = checked ?? (await this.#resolve(target.host));
    signal?.throwIfAborted();
    if (this.#closed) throw new Denial("unreachable", "the proxy is stopping");
    const answers = addresses.map((address) => ({ address, family: address.includes(":") ? 6 : 4 }));
    const socket = connectForBulk({
      host: target.host,
      port: target.port,
      lookup: (_name, _options, answer) => process.nextTick(answer, null, answers),
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: ATTEMPT_MS,
    });
    this.#own(socket);
    await this.#step(socket, once(socket, "connect", { signal }), `cannot reach ${role}${authorityOf(target)}`);
    return socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
  }

  async #dialProxy(proxy: UpstreamProxy, signal?: AbortSignal): Promise<Socket> {
    const socket = await this.#dial(proxy, await this.#locate(proxy), signal, "the upstream proxy ").catch((error) => {
      if (!signal?.aborted) this.#proxyAddresses.delete(proxy);
      throw error;
    });
    return proxy.secure ? this.#secure(socket, proxy, signal) : socket;
  }

  async #secure(plain: Socket, { host }: Target, signal?: AbortSignal): Promise<Socket> {
    // Made at first use, since loading the roots would be most of the proxy's start-up.
    this.#trust ??= alsoTrusting(this.#settings.ca);
    const socket = tls.connect({
      socket: plain,
      host,
      servername: isAddress(host) ? undefined : host,
      secureContext: this.#trust,
      rejectUnauthorized: true,
      ALPNProtocols: ["http/1.1"],
    });
    this.#own(socket);
    await this.#step(socket, once(socket, "secureConnect", { signal }), `TLS with ${host} failed`);
    return socket;
  }

  #own(socket: Socket): void {
    readBeforeFailing(socket);
    this.#sockets.add(socket);
    socket.on("error", debugFailure("a connection to a server")).once("close", () => this.#sockets.delete(socket));
  }

  async #step<T>(socket: Socket, step: Promise<T>, failure: string): Promise<T> {
    try {
      return await within(this.#settings.limits.connectTimeoutMs, step);
    } catch (error) {
      socket.destroy();
      const untrusted = /SELF_SIGNED|UNABLE_TO_(GET|VERIFY)/.test(codeOf(error) ?? "");
      throw new Denial(
        "unreachable",
        `${failure}: ${causeOf(error)}${untrusted ? "; name its CA with --ca FILE" : ""}`,
      );
    }
  }
}
