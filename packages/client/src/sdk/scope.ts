import { posix } from "node:path";
import type { Launcher } from "../launcher.ts";
import { Call, type CallOptions } from "./call.ts";
import type { ProcessOptions } from "./types/commands.ts";
import type { SandboxDefaults } from "./types/sandbox.ts";

export interface ScopeParts {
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

/** Where requests go, and in whose name. */
export class Scope {
  readonly #parts: ScopeParts;

  constructor(parts: ScopeParts) {
    this.#parts = parts;
  }

  /** The same place, in the name of one of its owners. */
  as(owner: string): Scope {
    const { fields } = this.#parts;
    const whoami = (fields.whoami ? `${fields.whoami}/${owner}` : owner).slice(0, 200);
    return new Scope({ ...this.#parts, owner, fields: { ...fields, whoami } });
  }

  get fields(): ScopeParts["fields"] {
    return this.#parts.fields;
  }

  get owner(): string {
    return this.#parts.owner ?? "";
  }

  /** The work tree's path on the watcher's side. */
  get workspace(): string {
    return this.#parts.launcher.host.workspace;
  }

  get defaults(): SandboxDefaults {
    return this.#parts.defaults ?? {};
  }

  check(): void {
    this.#parts.check();
  }

  /** One of the limits in `host.json`. */
  limit(name: "jobs" | "terminals" | "requestBytes"): number {
    return this.#parts.launcher.host.limits[name] as number;
  }

  async call(request: object, options: CallOptions): Promise<Call> {
    this.check();
    const { launcher, fields, onNotice } = this.#parts;
    return Call.start(launcher, { ...request, ...fields }, { ...options, onNotice });
  }

  /** Resolves once request `target` has its answer, whether or not its output has been read. */
  async cancel(target: number): Promise<void> {
    const { whoami, durable } = this.#parts.fields;
    const request = { op: "cancel", target, whoami, durable };
    await (await Call.start(this.#parts.launcher, request, {})).ended;
  }

  /** The fields of a request that starts a process. */
  process(argv: string[], { cwd, env }: ProcessOptions): object {
    const folders = [this.defaults.cwd, cwd].filter((folder) => folder !== undefined);
    const given = Object.entries(env ?? {}).filter(([, value]) => value !== undefined);
    return {
      argv,
      env: { ...this.defaults.env, ...Object.fromEntries(given) },
      inherit: true,
      cwd: folders.length > 0 ? posix.resolve(this.#parts.cwd, ...folders) : undefined,
    };
  }
}
