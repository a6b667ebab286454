import { accessSync, constants } from "node:fs";
import { type AddressInfo, connect, type Socket } from "node:net";
import { type Channel, carry, codeOf, type Hello, PROXY_SERVICE, type ServiceConnection } from "@postern/protocol";
import { connectForBulk } from "@postern/system";
import { listen, splice } from "./sockets.ts";

const OWN_NAMES = ["localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox"];

export interface Relay {
  /** They send curl, git, npm and Node through the relay. */
  variables: Record<string, string>;
  /** A half-open connection to the proxy. */
  dial(): Socket;
}

/** Some programs read only one of the two cases. */
function proxyVariables(port: number, hosts: string[]): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const lower = { http_proxy: url, https_proxy: url, no_proxy: [...OWN_NAMES, ...hosts].join() };
  const upper = Object.entries(lower).map(([name, value]) => [name.toUpperCase(), value]);
  return { ...lower, ...Object.fromEntries(upper), NODE_USE_ENV_PROXY: "1" };
}

/** The proxy's socket may belong to another user, whom only the watcher can act for. */
function isClosed(socket: string): boolean {
  try {
    accessSync(socket, constants.W_OK);
    return false;
  } catch (error) {
    return codeOf(error) === "EACCES";
  }
}

/** Listens on loopback and carries each connection to the proxy: by its socket if it can, or else over the stream. */
export async function startRelay(
  { port, socket }: NonNullable<Hello["relay"]>,
  hosts: string[],
  open: (opening: ServiceConnection) => Channel,
): Promise<Relay> {
  const usableSocket = () => (socket && !isClosed(socket) ? socket : undefined);
  const server = await listen({ port, host: "127.0.0.1" }, (client) => {
    const path = usableSocket();
    if (path) return splice(client, connectForBulk({ path, allowHalfOpen: true }));
    carry(open({ service: PROXY_SERVICE }), client, { side: "guest" });
  });
  const own = (server.address() as AddressInfo).port;
  return {
    variables: proxyVariables(own, hosts),
    dial() {
      const path = usableSocket();
      return connect({ ...(path ? { path } : { host: "127.0.0.1", port: own }), allowHalfOpen: true });
    },
  };
}
