import type { Server, Socket } from "node:net";
import { debugFailure } from "@postern/protocol";
import { decode, encode, RECURSION_AVAILABLE, RECURSION_DESIRED } from "dns-packet";
import { allowedPorts, pass } from "./proxy-client.ts";
import { listen } from "./sockets.ts";

const NAME = /^[a-z0-9_-]+(\.[a-z0-9_-]+)*$/;
/** A wildcard rule covers any number of names, and each holds a few listeners. */
const MOST_NAMES = 400;

interface Entry {
  address: string;
  listeners: Map<number, Promise<Server | undefined>>;
}

/** Gives each allowed name a loopback address, and there passes the name's allowed ports on to the proxy. */
export class Names {
  readonly #dialProxy: (() => Socket) | undefined;
  readonly #hosts: string[];
  /** The one that was looked up longest ago comes first. */
  readonly #entries = new Map<string, Entry>();
  readonly #asking = new Map<string, Promise<string | undefined>>();
  #given = 0;

  /** `hosts` are the names that mean the sandbox itself. */
  constructor(dialProxy: (() => Socket) | undefined, hosts: string[] = []) {
    this.#hosts = hosts;
    this.#dialProxy = dialProxy;
  }

  /** Undefined when the name is not allowed. The proxy is asked every time, since its rules change. */
  async addressOf(written: string): Promise<string | undefined> {
    const name = written.toLowerCase();
    if (/(^|\.)localhost$|^sandbox$/.test(name) || this.#hosts.includes(name)) return "127.0.0.1";
    if (!this.#dialProxy || !NAME.test(name)) return undefined;
    // A look-up is two queries at once, for the two kinds of address.
    const asking = this.#asking.get(name) ?? this.#ask(name, this.#dialProxy).finally(() => this.#asking.delete(name));
    this.#asking.set(name, asking);
    return asking;
  }

  async #ask(name: string, dial: () => Socket): Promise<string | undefined> {
    const ports = await allowedPorts(dial(), name);
    if (ports.length === 0) return undefined;
    const { address, listeners } = this.#entryFor(name);
    for (const port of ports) {
      if (await listeners.get(port)) continue;
      const listening = listen({ host: address, port }, (client) => pass(client, dial(), `${name}:${port}`));
      // The port is taken when the user's own server has it on every address. The name's other ports still work.
      listeners.set(port, listening.catch(debugFailure("listening for a name")));
    }
    await Promise.all(listeners.values());
    return address;
  }

  #entryFor(name: string): Entry {
    const entry = this.#entries.get(name) ?? { address: this.#nextAddress(), listeners: new Map() };
    this.#entries.delete(name);
    this.#entries.set(name, entry);
    for (const [oldest, { listeners }] of this.#entries) {
      if (this.#entries.size <= MOST_NAMES) break;
      this.#entries.delete(oldest);
      for (const listener of listeners.values()) void listener.then((server) => server?.close());
    }
    return entry;
  }

  /** From 127.64.0.0/10. None is given twice in practice, so a remembered address never leads to another name. */
  #nextAddress(): string {
    const n = ++this.#given;
    return `127.${64 + ((n >> 16) & 63)}.${(n >> 8) & 255}.${n & 255}`;
  }
}

const SERVER_FAILURE = 2;
const NO_SUCH_NAME = 3;

/** The reply to a DNS query, which holds an IPv4 address or nothing. Rejects when the bytes are no query. */
export async function answer(bytes: Buffer, addressOf: (name: string) => Promise<string | undefined>): Promise<Buffer> {
  const { id, questions = [] } = decode(bytes);
  const { name = "", type } = questions[0] ?? {};
  const reply = (code: number, address?: string) =>
    encode({
      type: "response",
      id,
      flags: RECURSION_DESIRED | RECURSION_AVAILABLE | code,
      questions,
      answers: address && type === "A" ? [{ type, name, ttl: 0, data: address }] : [],
    });
  if (type !== "A" && type !== "AAAA") return reply(0);
  return addressOf(name).then(
    (address) => reply(address ? 0 : NO_SUCH_NAME, address),
    () => reply(SERVER_FAILURE),
  );
}
