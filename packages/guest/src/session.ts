import { existsSync } from "node:fs";
import type { Channel, ChannelRequest, Ending, Hello } from "@postern/protocol";
import { Files, searchIfWorker } from "./files/files.ts";
import { closeAfter } from "./link.ts";
import type { Native } from "./native.ts";
import { Network } from "./network/network.ts";
import { Processes } from "./processes.ts";

searchIfWorker();

/** Hands each channel that the watcher opens to whatever serves its kind. */
export class Session {
  readonly #native: Native;
  readonly #open: (opening: unknown) => Channel;
  readonly #onSocket: boolean;
  #processes: Processes | undefined;
  #files: Files | undefined;
  #network: Network | undefined;

  /** `onSocket`: its stream is a socket, which a command could reach only by tracing the guest. */
  constructor(native: Native, open: (opening: unknown) => Channel, onSocket: boolean) {
    this.#onSocket = onSocket;
    this.#native = native;
    this.#open = open;
  }

  accept(channel: Channel, opening: ChannelRequest): void {
    if (opening.kind === "hello") {
      closeAfter(channel, this.#greet(opening));
    } else if (opening.kind === "lend") {
      closeAfter(channel, this.#network?.lend(opening));
    } else if (opening.kind === "connect") {
      this.#network?.connect(channel, opening);
    } else if (opening.kind === "stop-background") {
      closeAfter(channel, this.#processes?.groups.stopBackground(opening.graceMs));
    } else if (opening.kind === "ping") {
      const groups = this.#processes?.groups;
      const [writes, job] = [opening.writes && groups?.writes(), opening.job && groups?.foregroundJob()];
      channel.close({ exit: 0, writes, job } satisfies Ending);
    } else if (opening.kind === "spawn") {
      this.#processes?.serve(channel, opening);
    } else {
      this.#files?.serve(channel, opening.request);
    }
  }

  /** Stops everything, at once: the process is about to exit. */
  end(): void {
    this.#processes?.groups.killAll();
    this.#files?.end();
    this.#network?.end();
  }

  async #greet(hello: Hello): Promise<void> {
    this.#files = new Files(hello);
    if (hello.umask !== undefined) process.umask(hello.umask);
    if (hello.user) {
      process.setgroups?.([hello.user.gid]);
      process.setgid?.(hello.user.gid);
      process.setuid?.(hello.user.uid);
      if (!existsSync(hello.home)) throw new Error(`user ${hello.user.uid} cannot reach ${hello.home}: move --root`);
    }
    this.#network = new Network(hello, this.#open);
    await this.#network.start();
    this.#processes = new Processes({ ...hello, env: this.#network.env }, this.#native, () =>
      this.#network?.afterCommand(),
    );
    if (hello.contained && this.#onSocket) this.#native.shield();
  }
}
