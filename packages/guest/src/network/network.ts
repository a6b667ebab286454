import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import type { ListenOptions, Socket } from "node:net";
import { join } from "node:path";
import {
  type Channel,
  type Connect,
  carry,
  debugFailure,
  EGRESS_SOCKET,
  type Hello,
  LENT_DIR,
  type Lend,
  NAME_SERVER,
  NO_ROUTE_SERVICE,
  PROXY_SERVICE,
  type ServiceConnection,
  type Started,
  type Variables,
} from "@postern/protocol";
import { smallText } from "../small-files.ts";
import type { Names } from "./names.ts";
import { pass } from "./proxy-client.ts";
import { startRelay } from "./relay.ts";
import { dialLoopback, listen } from "./sockets.ts";
import { trust } from "./trust.ts";

/**
 * Serves DNS on loopback, also where there is no proxy, since musl would wait for an answer that never comes. Under a
 * runtime that keeps port 53 from ordinary users, no name resolves.
 */
async function startNameServer(dialProxy: (() => Socket) | undefined, hosts: string[]): Promise<void> {
  const server = createSocket({
    type: "udp4",
    reuseAddr: true,
    lookup: (address, _, found) => found(null, address, 4),
  });
  let names: Names | undefined;
  server.on("message", (query, { address, port }) => {
    // A bundle of its own, so that a command that looks nothing up does not pay for it.
    const { answer, Names } = require(`${__dirname}/names.cjs`) as typeof import("./names.ts");
    const known = names ?? new Names(dialProxy, hosts);
    names = known;
    answer(query, (name) => known.addressOf(name))
      .then((reply) => server.send(reply, port, address))
      .catch(debugFailure("answering a DNS query"));
  });
  const listening = once(server, "listening").catch(debugFailure("starting the name server"));
  server.on("error", debugFailure("the name server")).bind(53, NAME_SERVER);
  await listening;
}

/** Whether anything in this sandbox has dialled an address outside it, which the kernel counts. */
function hadNoRoute(): boolean {
  const [names = [], values = []] = smallText("/proc/net/snmp")
    .split("\n", 2)
    .map((line) => line.split(" "));
  return Number(values[names.indexOf("OutNoRoutes")]) > 0;
}

type Open = (opening: ServiceConnection) => Channel;

/** What a sandbox has in place of a network: the relay, names, and the connections that the stream carries either way. */
export class Network {
  /** The sandbox's variables. They grow as things are lent to it. */
  readonly env: Record<string, string>;
  readonly #hello: Hello;
  readonly #open: Open;
  #dialProxy: (() => Socket) | undefined;
  #folder: string | undefined;

  constructor(hello: Hello, open: Open) {
    this.#hello = hello;
    this.#open = open;
    this.env = { ...hello.env };
  }

  async start(): Promise<void> {
    const { relay, contained, hosts = [] } = this.#hello;
    const started = relay && (await startRelay(relay, hosts, this.#open));
    Object.assign(this.env, started?.variables);
    this.#dialProxy = started?.dial;
    if (contained) await startNameServer(started?.dial, hosts);
  }

  connect(channel: Channel, { port, halfOpen }: Connect): void {
    const socket = dialLoopback(port, halfOpen);
    socket.once("connect", () => channel.signal({ type: "started" } satisfies Started));
    carry(channel, socket, { side: "guest" });
  }

  async lend({ ports = [], ssh, certificates, variables = {}, proxySocket, lifeline }: Lend): Promise<void> {
    // Its one connection is the anchor's, and ends with this process.
    if (lifeline) (await listen({ path: lifeline }, () => {})).maxConnections = 1;
    if (proxySocket) await this.#listen({ path: join(this.#ownFolder(), EGRESS_SOCKET) }, PROXY_SERVICE);
    for (const { port, service } of ports) {
      await this.#listen({ host: "127.0.0.1", port }, service);
      // A kernel may have no IPv6.
      await this.#listen({ host: "::1", port }, service).catch(debugFailure("listening on ::1"));
    }
    if (ssh) {
      const path = join(this.#ownFolder(), "ssh-agent");
      await this.#listen({ path }, ssh.service);
      writeFileSync(join(this.#ownFolder(), "known_hosts"), ssh.knownHosts);
      this.env.SSH_AUTH_SOCK = path;
    }
    for (const [name, value] of Object.entries(variables)) if (!(name in this.#hello.env)) this.env[name] = value;
    if (certificates) {
      const own = { ...(process.env as Variables), ...this.#hello.imageEnv, ...this.#hello.env };
      Object.assign(this.env, trust(certificates, this.#ownFolder(), own));
    }
  }

  /** Lets the watcher explain an ENETUNREACH. */
  afterCommand(): void {
    const { contained, relay } = this.#hello;
    if (contained && relay && hadNoRoute()) this.#open({ service: NO_ROUTE_SERVICE });
  }

  end(): void {
    if (this.#folder) rmSync(this.#folder, { recursive: true, force: true });
  }

  /** The service `proxy HOST:PORT` is a tunnel through the proxy, whose rules then hold. */
  #listen(place: ListenOptions, service: string): Promise<unknown> {
    const [name, authority] = service.split(" ");
    const dial = this.#dialProxy;
    if (name === PROXY_SERVICE && authority && dial) return listen(place, (client) => pass(client, dial(), authority));
    return listen(place, (client) => carry(this.#open({ service }), client, { side: "guest" }));
  }

  #ownFolder(): string {
    this.#folder ??= this.#hello.contained ? mkdirSync(LENT_DIR, { recursive: true }) : mkdtempSync("/tmp/postern-");
    return this.#folder ?? LENT_DIR;
  }
}
