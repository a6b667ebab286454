import { existsSync } from "node:fs";
import type { Channel, ChannelRequest, Ending, Hello, ServiceConnection } from "@postern/protocol";
import type { Operations } from "./files/operations.ts";
import { closeAfter } from "./links.ts";
import { forbidTracing } from "./native.ts";
import { Network } from "./network/network.ts";
import { Processes } from "./processes.ts";

/** Outside a container, a guest that lasts loads the rest after this long, so that an upgrade cannot take it away. */
const LOAD_REST_MS = 1000;

/** The sandbox that the watcher's greeting describes. It hands each later channel to whatever serves its kind. */
export class Session {
  readonly #hello: Hello;
  readonly #network: Network;
  readonly #processes: Processes;
  #files: Operations | undefined;

  /** `onSocket`: its stream is a socket, which a command could reach only by tracing the guest. */
  constructor(hello: Hello, open: (opening: ServiceConnection) => Channel, onSocket: boolean) {
    this.#hello = hello;
    if (hello.umask !== undefined) process.umask(hello.umask);
    if (!hello.contained) setTimeout(() => this.#fileOperations(), LOAD_REST_MS).unref();
    if (hello.user) {
      // The new user may be unable to read their bundles.
      this.#fileOperations();
      process.setgroups?.([hello.user.gid]);
      process.setgid?.(hello.user.gid);
      process.setuid?.(hello.user.uid);
      if (!existsSync(hello.home)) throw new Error(`user ${hello.user.uid} cannot reach ${hello.home}: move --root`);
    }
    this.#network = new Network(hello, open);
    this.#processes = new Processes({ ...hello, env: this.#network.env }, () => this.#network.afterCommand());
    if (hello.contained && onSocket) forbidTracing();
  }

  start(): Promise<void> {
    return this.#network.start();
  }

  accept(channel: Channel, opening: Exclude<ChannelRequest, Hello>): void {
    const { groups } = this.#processes;
    if (opening.kind === "spawn") this.#processes.serve(channel, opening);
    else if (opening.kind === "file") void this.#fileOperations().serve(channel, opening.request);
    else if (opening.kind === "connect") this.#network.connect(channel, opening);
    else if (opening.kind === "lend") closeAfter(channel, this.#network.lend(opening));
    else if (opening.kind === "stop-background") closeAfter(channel, groups.stopBackground(opening.graceMs));
    else {
      const [writes, job] = [opening.writes && groups.writes(), opening.job && groups.foregroundJob()];
      channel.close({ exit: 0, writes, job } satisfies Ending);
    }
  }

  /** Stops everything, at once: the process is about to exit. */
  end(): void {
    this.#processes.groups.killAll();
    this.#files?.end();
    this.#network.end();
  }

  #fileOperations(): Operations {
    // A bundle of its own, so that a guest that only runs commands does not pay for it.
    const { Operations } = require(`${__dirname}/operations.cjs`) as typeof import("./files/operations.ts");
    this.#files ??= new Operations(this.#hello);
    return this.#files;
  }
}
