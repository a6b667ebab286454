import { debugFailure } from "@postern/protocol";
import type { Side } from "@postern/work-tree";
import type { SandboxKind } from "../policy/specification.ts";
import type { GitUse } from "../work-tree/work-tree.ts";
import type { WorkTrees } from "../work-tree/work-trees.ts";
import type { Sandbox } from "./sandbox.ts";

/** Tells each work tree's git when a sandbox begins and ends its work there. */
export class SandboxGit {
  readonly #workTrees: WorkTrees;
  readonly #uses = new WeakMap<Sandbox, Promise<GitUse | undefined>>();

  constructor(workTrees: WorkTrees) {
    this.#workTrees = workTrees;
  }

  /** Brings a branch's checkout up to date, before its sandbox starts. */
  async checkOut({ profile, branch }: SandboxKind): Promise<void> {
    if (branch !== undefined) await this.#workTrees.of(profile)?.checkOut(branch);
  }

  /** `since` is when it began, for one that another watcher started. */
  async enter(sandbox: Sandbox, since?: number): Promise<void> {
    const use = this.#workTrees.of(sandbox.kind.profile)?.enter(sandbox, since);
    if (use) this.#uses.set(sandbox, use);
    await use;
  }

  async settle(sandbox: Sandbox, side: Side): Promise<void> {
    await (await this.#uses.get(sandbox))?.settle(side);
  }

  async takeNotices(sandbox: Sandbox): Promise<string[]> {
    return (await this.#uses.get(sandbox))?.takeNotices() ?? [];
  }

  /** `ended` is absent for a sandbox that goes on under the next watcher. */
  async leave(sandbox: Sandbox, ended?: Promise<void>): Promise<void> {
    await this.#uses.get(sandbox)?.then((use) => use?.leave(ended), debugFailure("beginning with git"));
  }
}
