import { once } from "node:events";
import { rmSync, statSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { codeOf, debugFailure, PosternError, quote } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import { dialWithoutLinks } from "@postern/system";
import type { GuestLink } from "../link/guest-link.ts";

/** The `portSockets` setting: ports for a watcher that has no network, as in a Compose stack. */
export class PortSockets {
  readonly #sockets: NonNullable<Settings["portSockets"]>;
  readonly #servers: Server[] = [];
  #listening: Promise<unknown> | undefined;
  #link: GuestLink | undefined;

  constructor(sockets: NonNullable<Settings["portSockets"]>) {
    this.#sockets = sockets;
  }

  /** Gives a sandbox that begins to work the forwarded ports, and the published ones unless another has them. */
  async equip(link: GuestLink, rejoined: boolean): Promise<void> {
    const { publish, forward } = this.#sockets;
    if (!this.#link || this.#link.lost.aborted) this.#link = link;
    this.#listening ??= Promise.all(Object.entries(publish).map(([port, path]) => this.#listen(Number(port), path)));
    await this.#listening;
    const ports = Object.entries(forward).map(([port, path]) => {
      link.connections.offer(`forward ${port}`, () => dialWithoutLinks(path));
      return { port: Number(port), service: `forward ${port}` };
    });
    if (!rejoined) await link.lend({ ports });
  }

  close(): void {
    for (const server of this.#servers) server.close();
  }

  async #listen(port: number, path: string): Promise<void> {
    const server = createServer({ allowHalfOpen: true, pauseOnConnect: true }, (socket) =>
      this.#link?.connections.connect(socket.on("error", debugFailure("a connection to a published port")), port),
    );
    this.#servers.push(server);
    try {
      if (statSync(path, { throwIfNoEntry: false })?.isSocket()) rmSync(path);
      await once(server.listen({ path, writableAll: true }), "listening");
    } catch (error) {
      const fault = `portSockets: ${quote(path)} cannot be made (${codeOf(error)})`;
      throw new PosternError("invalid_config", `${fault}: choose a free path that the watcher can write`);
    }
    server.on("error", debugFailure("accepting on a published port"));
  }
}
