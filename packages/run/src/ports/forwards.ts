import { readFile, stat } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import type { GuestLink } from "@postern/host";
import { codeOf, debugFailure, PosternError, quote } from "@postern/protocol";
import type { RunPart } from "../runs/run-part.ts";
import { type Forward, OWN_NAMES } from "./mappings.ts";

// The services of this machine that a run is lent, each over a channel of its guest.

const SSH_SERVICE = "ssh-agent";

/** `--forward`: this process dials each service, so a name or an address means what it does in the user's shell. */
export class Forwards {
  /** A line for each that could not be reached. */
  readonly failures = new Set<string>();
  readonly #runner: string;
  /** By the port inside. */
  readonly #open = new Map<number, Forward & { sockets: Set<Socket> }>();
  /** A guest goes on listening on the port of a forward that was taken back. */
  readonly #lent = new WeakMap<GuestLink, Set<number>>();

  constructor(runner: string) {
    this.#runner = runner;
  }

  list(): Forward[] {
    return [...this.#open.values()].map(({ sockets, ...forward }) => forward);
  }

  /** A port inside leads to one place. The same forward again is no error. */
  add(forward: Forward): void {
    const known = this.#open.get(forward.port) ?? { ...forward, sockets: new Set<Socket>() };
    if (known.host !== forward.host || known.hostPort !== forward.hostPort) {
      const message = `port ${forward.port} inside already leads to ${known.host}:${known.hostPort}: use another`;
      throw new PosternError("invalid_config", message);
    }
    this.#open.set(forward.port, known);
  }

  /** Ends its connections too. Returns whether it was there. */
  remove(port: number): boolean {
    for (const socket of this.#open.get(port)?.sockets ?? []) socket.destroy();
    return this.#open.delete(port);
  }

  /** Has a guest listen for those that it does not have yet. */
  async lendTo(link: GuestLink): Promise<void> {
    const lent = this.#lent.get(link) ?? new Set();
    this.#lent.set(link, lent);
    for (const { port, host, hostPort } of this.#open.values()) {
      // On the local runner the command has this machine's loopback already.
      if (lent.has(port) || (this.#runner === "local" && port === hostPort && OWN_NAMES.includes(host))) continue;
      const service = `forward ${port}`;
      link.connections.offer(service, () => this.#dial(port));
      await link.lend({ ports: [{ port, service }] });
      lent.add(port);
    }
  }

  #dial(port: number): Socket | undefined {
    const forward = this.#open.get(port);
    if (!forward) return undefined;
    const { host, hostPort, sockets } = forward;
    // Node's default would leave a distant server's first address after 250 ms.
    const how = { allowHalfOpen: true, noDelay: true, autoSelectFamilyAttemptTimeout: 2000 };
    const socket: Socket = connect({ host, port: hostPort, ...how }).once("close", () => sockets.delete(socket));
    sockets.add(socket);
    const failed = (error: Error) =>
      this.failures.add(
        `the forwarded port ${port} could not reach ${host}:${hostPort} (${codeOf(error)}): check that the service runs`,
      );
    return socket.once("error", failed).once("connect", () => socket.off("error", failed));
  }
}

/** `--ssh-agent`: lends the user's agent, and the host keys that the user's own ssh trusts. */
export async function sshAgentPart({ SSH_AUTH_SOCK: path }: NodeJS.ProcessEnv): Promise<RunPart> {
  if (!path || !(await stat(path).catch(debugFailure("finding the SSH agent")))?.isSocket()) {
    const fault = path ? `names ${quote(path)}, which is no socket` : "is not set";
    const wayOut = 'start one with `eval "$(ssh-agent)"`, and give it your key with `ssh-add`';
    throw new PosternError("invalid_config", `--ssh-agent needs an agent, and SSH_AUTH_SOCK ${fault}: ${wayOut}`);
  }
  const files = [join(homedir(), ".ssh/known_hosts"), "/etc/ssh/ssh_known_hosts"];
  const read = (file: string) => readFile(file, "utf8").catch(debugFailure("reading known hosts"));
  const knownHosts = (await Promise.all(files.map(read))).join("\n");
  return {
    equip(link) {
      link.connections.offer(SSH_SERVICE, () => connect({ path, allowHalfOpen: true }));
      return link.lend({ ssh: { service: SSH_SERVICE, knownHosts } });
    },
  };
}
