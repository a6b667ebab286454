import type { Side } from "@postern/work-tree";
import type { SandboxKind } from "../policy/specification.ts";
import type { Visit } from "../work-tree/work-tree.ts";
import type { WorkTrees } from "../work-tree/work-trees.ts";
import type { Sandbox } from "./sandbox.ts";

/** Tells each work tree's git when a sandbox begins and ends its work there. */
export class GitVisits {
  readonly #workTrees: WorkTrees;
  readonly #visits = new WeakMap<Sandbox, Promise<Visit | undefined>>();

  constructor(workTrees: WorkTrees) {
    this.#workTrees = workTrees;
  }

  /** Brings a branch's checkout up to date, before its sandbox starts. */
  async checkOut({ profile, branch }: SandboxKind): Promise<void> {
    if (branch !== undefined) await this.#workTrees.of(profile)?.checkOut(branch);
  }

  /** `since` is when it began, for one that another watcher started. */
  async enter(sandbox: Sandbox, since?: number): Promise<void> {
    const visit = this.#workTrees.of(sandbox.kind.profile)?.enter(sandbox, since);
    if (visit) this.#visits.set(sandbox, visit);
    await visit;
  }

  async settle(sandbox: Sandbox, side: Side): Promise<void> {
    await (await this.#visits.get(sandbox))?.settle(side);
  }

  async takeNotices(sandbox: Sandbox): Promise<string[]> {
    return (await this.#visits.get(sandbox))?.takeNotices() ?? [];
  }

  /** `ended` is absent for a sandbox that goes on under the next watcher. */
  async leave(sandbox: Sandbox, ended?: Promise<void>): Promise<void> {
    await this.#visits.get(sandbox)?.then(
      (visit) => visit?.leave(ended),
      () => {},
    );
  }
}
