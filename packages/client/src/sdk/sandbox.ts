import { once } from "node:events";
import { sandboxId } from "../listing.ts";
import * as check from "./arguments.ts";
import { type Background, Backgrounds } from "./background.ts";
import { commandsOf } from "./commands.ts";
import { errorFor } from "./errors.ts";
import { FileRequests } from "./file-requests.ts";
import { filesOf } from "./files.ts";
import type { Hold } from "./holds.ts";
import { jobsOf } from "./jobs.ts";
import { portsOf } from "./ports.ts";
import { ownedBy, type Scope } from "./scope.ts";
import { OwnedShell } from "./shell.ts";
import { type Terminal, terminalsOf } from "./terminals.ts";
import type { Sandbox, SandboxKind } from "./types/sandbox.ts";

/** The terminals, shell and jobs of one user of a sandbox. */
function ownerOf(scope: Scope, newJobId: () => string) {
  const [terminals, jobs] = [new Backgrounds<Terminal>(), new Backgrounds<Background>()];
  const shell = new OwnedShell(scope);
  const dispose = async () => (await Promise.all([terminals.closeAll(), shell.close(), jobs.closeAll()]))[0];
  return {
    terminals: terminalsOf(scope, terminals),
    shell,
    jobs: jobsOf(scope, jobs, newJobId),
    dispose,
    [Symbol.asyncDispose]: async () => void (await dispose()),
    /** Gives each a normal end before the sandbox is killed. A shell in mid-command is left to be lost with it. */
    windDown: () => Promise.all([terminals.stopAll(), shell.busy || shell.close(), jobs.stopAll()]),
  };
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
  const unnamed = ownerOf(scope, newJobId);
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
      const owner = owners.get(name) ?? ownerOf(ownedBy(scope, name), newJobId);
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
