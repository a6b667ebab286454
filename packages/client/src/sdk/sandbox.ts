import { once } from "node:events";
import { sandboxId } from "../listing.ts";
import * as check from "./arguments.ts";
import { commandsOf } from "./commands.ts";
import { errorFor } from "./errors.ts";
import { FileRequests } from "./file-requests.ts";
import { filesOf } from "./files.ts";
import type { Hold } from "./holds.ts";
import { OwnedJobs } from "./jobs.ts";
import { portsOf } from "./ports.ts";
import { ownedBy, type Scope } from "./scope.ts";
import { OwnedShell } from "./shell.ts";
import { OwnedTerminals } from "./terminals.ts";
import type { Owner } from "./types/owners.ts";
import type { Sandbox, SandboxKind } from "./types/sandbox.ts";

/** The terminals, shell and jobs of one user of a sandbox. */
class SandboxOwner implements Owner {
  readonly terminals: OwnedTerminals;
  readonly shell: OwnedShell;
  readonly jobs: OwnedJobs;

  constructor(scope: Scope, newJobId: () => string) {
    this.terminals = new OwnedTerminals(scope);
    this.shell = new OwnedShell(scope);
    this.jobs = new OwnedJobs(scope, newJobId);
  }

  readonly dispose = async (): Promise<string[]> => {
    const [names] = await Promise.all([this.terminals.closeAll(), this.shell.close(), this.jobs.closeAll()]);
    return names;
  };

  readonly [Symbol.asyncDispose] = async (): Promise<void> => void (await this.dispose());

  /** Gives each a normal end before the sandbox is killed. A shell in mid-command is left to be lost with it. */
  async windDown(): Promise<void> {
    await Promise.all([this.terminals.stopAll(), this.shell.busy || this.shell.close(), this.jobs.stopAll()]);
  }
}

export interface SandboxParts extends Pick<Scope, "launcher" | "cwd" | "defaults" | "onNotice"> {
  hold: Hold;
  kind: SandboxKind;
  /** What every request inside carries. */
  fields: Scope["fields"];
}

/** Disposing of the result closes the sandbox, unless it is shared: then only this process's work in it ends. */
export function sandboxOf({ hold, kind, fields, ...parts }: SandboxParts): Sandbox {
  const { launcher, cwd } = parts;
  const left = new AbortController();
  let leaving: Promise<unknown> | undefined;
  let closing: Promise<void> | undefined;
  function endedBy(): string | undefined {
    if (left.signal.aborted) return left.signal.reason;
    const why = hold.endedBy();
    return why && `has ended (${why})`;
  }
  const scope: Scope = {
    ...parts,
    fields: { ...fields, sandbox: hold.n },
    check() {
      const why = endedBy();
      if (why) throw errorFor("sandbox_lost", `the sandbox ${why}: open another`);
    },
  };

  let jobCount = 0;
  const newJobId = () => `job-${++jobCount}`;
  const unnamed = new SandboxOwner(scope, newJobId);
  const owners = new Map([["", unnamed]]);
  const commands = commandsOf(scope);
  const fileRequests = new FileRequests(scope);

  function leave(how: string): Promise<unknown> {
    left.abort(endedBy() ?? how);
    leaving ??= Promise.all([fileRequests.windDown(), ...[...owners.values()].map((owner) => owner.windDown())]);
    return leaving;
  }
  const close = () => (closing ??= leave("is closed").then(hold.end));

  return {
    id: sandboxId(launcher.host.session, hold.n),
    kind,
    cwd,
    get closed() {
      return endedBy() !== undefined;
    },
    commands,
    files: filesOf(fileRequests),
    ports: portsOf(scope, Promise.race([hold.ended, once(left.signal, "abort")])),
    terminals: unnamed.terminals,
    shell: unnamed.shell,
    jobs: unnamed.jobs,
    owner(name) {
      check.filled(name, "name");
      const owner = owners.get(name) ?? new SandboxOwner(ownedBy(scope, name), newJobId);
      owners.set(name, owner);
      return owner;
    },
    async git(args, options) {
      check.words(args, "args");
      return commands.run(["git", ...args], options);
    },
    close,
    [Symbol.asyncDispose]: hold.shared ? async () => void (await leave("was left by this process")) : close,
  };
}
