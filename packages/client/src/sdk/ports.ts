import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { codeOf, debugFailure } from "@postern/protocol";
import * as check from "./arguments.ts";
import { callIn, type Scope } from "./scope.ts";
import type { Ports } from "./types/sandbox.ts";

const portNumber = check.integer(1, 65535);

/** One connection is one request: the client's bytes are its input, and the server's its output. */
async function carryThroughMailbox(scope: Scope, port: number, socket: Socket): Promise<void> {
  const gone = new AbortController();
  socket.on("error", debugFailure(`a client of port ${port}`)).once("close", () => gone.abort());
  try {
    const call = await callIn(
      scope,
      { op: "connect", port },
      {
        input: socket.iterator({ destroyOnReturn: false }),
        signal: gone.signal,
        onOutput: (chunk, stream) => stream === "stdout" && new Promise((written) => socket.write(chunk, written)),
      },
    );
    if (!(await call.ended).error) return socket.destroySoon();
  } catch (error) {
    // Nothing listens inside, or the sandbox has ended. A reset says so to the client.
    debugFailure(`connecting to port ${port}`)(error);
  }
  if (!socket.destroyed) socket.resetAndDestroy();
}

/** `ended` resolves when the sandbox has ended. */
export const portsOf = (scope: Scope, ended: Promise<unknown>): Ports => ({
  async open(port, options = {}) {
    portNumber(port, "port");
    check.checkOptions(options, { localPort: portNumber });
    scope.check();
    const connections = new Map<Socket, Promise<unknown>>();
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
      const carried = carryThroughMailbox(scope, port, socket);
      const closed = new Promise((resolve) => socket.once("close", resolve));
      connections.set(
        socket,
        Promise.all([carried, closed]).then(() => connections.delete(socket)),
      );
    });
    await once(server.listen(options.localPort ?? 0, "127.0.0.1"), "listening").catch((error) => {
      const fault = `cannot be opened (${codeOf(error)}): name another, or leave it out for any free one`;
      throw check.invalid(`localPort ${options.localPort ?? 0}`, fault);
    });
    server.on("error", debugFailure(`accepting for port ${port}`));
    async function close(): Promise<void> {
      server.close();
      for (const socket of connections.keys()) socket.destroy();
      await Promise.all(connections.values());
    }
    void ended.then(close);
    const localPort = (server.address() as AddressInfo).port;
    return { url: `http://127.0.0.1:${localPort}`, localPort, close, [Symbol.asyncDispose]: close };
  },
});
