import { posix } from "node:path";
import type { Launcher } from "../launcher.ts";
import { Call, type CallOptions } from "./call.ts";
import type { ProcessOptions } from "./types/commands.ts";
import type { SandboxDefaults } from "./types/sandbox.ts";

/** Where requests go, and in whose name. */
export interface Scope {
  launcher: Launcher;
  /** What every request carries: who asks, and its sandbox or what makes one. */
  fields: { whoami?: string | undefined; [field: string]: unknown };
  /** The work tree as commands see it. */
  cwd: string;
  /** Whose terminals, shell and jobs these are; absent for the sandbox's own. */
  owner?: string;
  defaults?: SandboxDefaults | undefined;
  onNotice?: CallOptions["onNotice"];
  /** Throws once no more requests can be served. */
  check(): void;
}

/** The same place, in the name of one of its owners. */
export function ownedBy(scope: Scope, owner: string): Scope {
  const { fields } = scope;
  const whoami = (fields.whoami ? `${fields.whoami}/${owner}` : owner).slice(0, 200);
  return { ...scope, owner, fields: { ...fields, whoami } };
}

/** One of the limits in `host.json`. */
export const limitOf = ({ launcher }: Scope, name: "jobs" | "terminals" | "requestBytes") =>
  launcher.host.limits[name] as number;

export async function callIn({ launcher, fields, onNotice, check }: Scope, request: object, options: CallOptions) {
  check();
  return Call.start(launcher, { ...request, ...fields }, { ...options, onNotice });
}

/** Resolves once request `target` has its answer, whether or not its output has been read. */
export async function cancel({ launcher, fields: { whoami, durable } }: Scope, target: number): Promise<void> {
  await (await Call.start(launcher, { op: "cancel", target, whoami, durable }, {})).ended;
}

/** The fields of a request that starts a process. */
export function processFields({ defaults, cwd: workTree }: Scope, argv: string[], { cwd, env }: ProcessOptions) {
  const folders = [defaults?.cwd, cwd].filter((folder) => folder !== undefined);
  const given = Object.entries(env ?? {}).filter(([, value]) => value !== undefined);
  return {
    argv,
    env: { ...defaults?.env, ...Object.fromEntries(given) },
    inherit: true,
    cwd: folders.length > 0 ? posix.resolve(workTree, ...folders) : undefined,
  };
}
