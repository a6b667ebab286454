import { readFile, stat } from "node:fs/promises";
import { connect } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import type { RunPart } from "../runs/run-part.ts";

const SERVICE = "ssh-agent";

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
        link.connections.offer(SERVICE, () => connect({ path, allowHalfOpen: true }));
        return link.lend({ ssh: { service: SERVICE, knownHosts } });
      });
    },
  };
}
