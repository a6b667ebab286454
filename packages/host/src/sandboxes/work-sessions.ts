import { debugFailure, EXIT_POSTERN, type Outcome, PosternError } from "@postern/protocol";
import type { Subject, WorkSession } from "@postern/work-tree";
import type { SandboxKind } from "../policy/specification.ts";
import type { WorkTrees } from "../work-tree/work-trees.ts";
import type { Sandbox } from "./sandbox.ts";

/** Tells each work tree when a sandbox, and each request in it, begins and ends its work there. */
export class WorkSessions {
  readonly #workTrees: WorkTrees;
  readonly #sessions = new WeakMap<Sandbox, Promise<WorkSession>>();

  constructor(workTrees: WorkTrees) {
    this.#workTrees = workTrees;
  }

  /** Brings a branch's checkout up to date, before its sandbox starts. */
  async checkOut(kind: SandboxKind, branch: string): Promise<void> {
    const tree = this.#workTrees.of(kind.profile);
    if (tree) return tree.checkOut(branch, this.#workTrees.needOf(kind, ""));
    throw new PosternError(
      "unsupported",
      "a branch needs a private git folder, which the local runner rules out: use --runner docker",
    );
  }

  /** `rejoined`: another watcher started it. */
  async enter(sandbox: Sandbox, rejoined: boolean): Promise<void> {
    const { id, kind, git: view } = sandbox;
    const need = this.#workTrees.needOf(kind, id);
    const session =
      view && this.#workTrees.of(kind.profile)?.enter(view, need, { rejoined, durable: kind.durable ?? false });
    if (session) this.#sessions.set(sandbox, session);
    await session;
  }

  /** Work that did not come home turns an exit code of 0 into 125. */
  async around(sandbox: Sandbox, subject: Subject, isFresh: boolean, work: () => Promise<Outcome>): Promise<Outcome> {
    const session = await this.#sessions.get(sandbox);
    if (!session) return work();
    const outcome = await session.around(subject, isFresh, work);
    const told = session.takeNotices();
    if (told.length === 0) return outcome;
    const notices = [...(outcome.notices ?? []), ...told.map(({ text }) => text)];
    if (outcome.exit !== 0 || !told.some(({ fails }) => fails)) return { ...outcome, notices };
    return {
      exit: EXIT_POSTERN,
      error: "not_home",
      message: "the command succeeded, but some of its work did not come home",
      notices,
    };
  }

  /** `ended` is absent for a sandbox that goes on under the next watcher. */
  async leave(sandbox: Sandbox, ended?: Promise<void>): Promise<void> {
    const { id, kind, git: view } = sandbox;
    await this.#sessions.get(sandbox)?.then((session) => session.leave(ended), debugFailure("entering the work tree"));
    await ended;
    if (view && ended) await this.#workTrees.of(kind.profile)?.discard(view, this.#workTrees.needOf(kind, id));
  }
}
