import { readFile, stat } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { codeOf, debugFailure, PosternError, quote } from "@postern/protocol";
import type { RunContext, RunPart } from "../runs/run-part.ts";
import { type Forward, parseForwards } from "./mappings.ts";

// The services of this machine that a run is lent, each over a channel of its guest.

const SSH_SERVICE = "ssh-agent";
const serviceOf = ({ port }: Forward): string => `forward ${port}`;

/** `--forward`: this process dials each service, so a name or an address means what it does in the user's shell. */
export function forwardsPart(entries: readonly string[], runner: string): RunPart {
  // On the local runner the command has this machine's loopback already.
  const isThere = ({ port, host, hostPort }: Forward) =>
    runner === "local" && port === hostPort && ["localhost", "127.0.0.1", "::1"].includes(host);
  const forwards = parseForwards(entries).filter((forward) => !isThere(forward));
  const failures = new Set<string>();

  function dial({ port, host, hostPort }: Forward): Socket {
    // Node's default would leave a distant server's first address after 250 ms.
    const how = { allowHalfOpen: true, noDelay: true, autoSelectFamilyAttemptTimeout: 2000 };
    const socket = connect({ host, port: hostPort, ...how });
    const failed = (error: Error) =>
      failures.add(
        `the forwarded port ${port} could not reach ${host}:${hostPort} (${codeOf(error)}): check that the service runs`,
      );
    return socket.once("error", failed).once("connect", () => socket.off("error", failed));
  }

  return {
    async start(host, label) {
      (await host.start(label)).equip(({ link }) => {
        for (const forward of forwards) link.connections.offer(serviceOf(forward), () => dial(forward));
        return link.lend({ ports: forwards.map((forward) => ({ port: forward.port, service: serviceOf(forward) })) });
      });
    },
    summary: () => [...failures],
  };
}

/** A registry on the user's `localhost` is one that npm would look for inside, past the proxy. So it is put there. */
export function registryForward({ plan }: RunContext, registry: string): RunPart | undefined {
  const { hostname, port, protocol } = new URL(registry);
  const number = Number(port || (protocol === "https:" ? 443 : 80));
  const isTaken = parseForwards(plan.forward).some((forward) => forward.port === number);
  if (isTaken || !["localhost", "127.0.0.1", "[::1]"].includes(hostname)) return undefined;
  return forwardsPart([`${number}:${hostname}:${number}`], plan.runner);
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
    async start(host, label) {
      (await host.start(label)).equip(({ link }) => {
        link.connections.offer(SSH_SERVICE, () => connect({ path, allowHalfOpen: true }));
        return link.lend({ ssh: { service: SSH_SERVICE, knownHosts } });
      });
    },
  };
}
