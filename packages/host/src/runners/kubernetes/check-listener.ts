import { randomUUID } from "node:crypto";
import { createSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { type AddressInfo, createServer, isIPv6 } from "node:net";
import { codeOf, debugFailure, PosternError } from "@postern/protocol";

const MOST_CONNECTIONS = 256;

const datagramSocket = (address: string) => createSocket(isIPv6(address) ? "udp6" : "udp4");

/** This machine's address on its way to the API server. Connecting a datagram socket sends nothing. */
export async function addressTowards(server: string): Promise<string> {
  const { address } = await lookup(new URL(server).hostname.replace(/^\[|\]$/g, ""));
  const socket = datagramSocket(address);
  try {
    socket.connect(443, address);
    await once(socket, "connect");
    return socket.address().address;
  } finally {
    socket.close();
  }
}

/** A token for one sender, and whether it has come. */
export interface Expectation {
  token: string;
  /** How it first came, such as "TCP at 192.0.2.1, port 40000". */
  cameBy?: string;
  came: Promise<void>;
}

/** Listens on one port of the watcher's own addresses, by TCP and UDP, for tokens that it handed out. */
export class CheckListener {
  port = 0;
  readonly #closed = new AbortController();
  readonly #awaited = new Map<string, (way: string) => void>();

  async listen(addresses: string[]): Promise<void> {
    for (const host of addresses) {
      await this.#listen(host).catch((error) => {
        const wayOut = "set kubernetes.checkAddress to an address of the watcher's that pods can reach";
        throw new PosternError(
          "invalid_config",
          `the isolation check cannot listen on ${host} (${codeOf(error)}): ${wayOut}`,
        );
      });
    }
  }

  expect(): Expectation {
    const token = randomUUID();
    const came = new Promise<void>((resolve) => {
      this.#awaited.set(token, (way) => {
        expectation.cameBy ??= way;
        resolve();
      });
    });
    const expectation: Expectation = { token, came };
    return expectation;
  }

  close(): void {
    this.#closed.abort();
  }

  async #listen(host: string): Promise<void> {
    const { signal } = this.#closed;
    const hear = (protocol: string) => (data: Buffer) =>
      this.#awaited.get(data.toString())?.(`${protocol} at ${host}, port ${this.port}`);
    const server = createServer((socket) => {
      socket.on("error", debugFailure("listening for the isolation check")).once("data", hear("TCP"));
      socket.setTimeout(5000, () => socket.destroy()).unref();
    });
    server.maxConnections = MOST_CONNECTIONS;
    await once(server.listen({ host, port: this.port, signal }), "listening");
    server.on("error", debugFailure("listening for the isolation check"));
    this.port = (server.address() as AddressInfo).port;
    const datagrams = datagramSocket(host).on("message", hear("UDP"));
    signal.addEventListener("abort", () => datagrams.close());
    await once(datagrams.bind(this.port, host), "listening");
    datagrams.on("error", debugFailure("listening for the isolation check"));
  }
}
