import { codeOf, debugFailure, PosternError, quote } from "@postern/protocol";
import type { Obstacle } from "../files/carrier.ts";
import { Side } from "../files/side.ts";
import type { Passed } from "../files/sync.ts";
import type { TreePath } from "../files/tree-path.ts";
import { causeOf, keptNotices, type Notice, obstacleNotices, omittedNotice, worktreeNotice } from "./messages.ts";

/** `start`: whatever waits is from before this process, so it is no failure of its runs. `live`: a command is still going. */
export type Occasion = "start" | "live" | "between commands";

/** Tells the user what did not cross, each thing once. */
export class Reporter {
  readonly #tree: string;
  readonly #notice: (notice: Notice) => void;
  readonly #obstacles = new Set<string>();
  /** The folders in which each side has its own files. */
  readonly #apart = new Set<TreePath>();

  constructor(tree: string, notice: (notice: Notice) => void) {
    this.#tree = tree;
    this.#notice = notice;
  }

  passed({ kept, omitted, worktrees }: Passed, all: Map<TreePath, Obstacle>, occasion: Occasion): void {
    const isNew = (told: Set<string>, key: string) => !told.has(key) && told.add(key);
    if (all.size === 0) this.#obstacles.clear();
    const obstacles = [...all].filter(([path, { way, error }]) => {
      // A sandbox's database closes with its command, as a rule, and a passing fault is tried again.
      const mayPass = occasion === "live" && codeOf(error) !== "database_open";
      // More work at a path that was named before is news for the command that did it.
      const work = way === "home" && occasion !== "live" ? this.#stampAt(path) : "";
      return !mayPass && isNew(this.#obstacles, `${path} ${way} ${codeOf(error)} ${work}`);
    });
    const large = omitted.filter((path) => isNew(this.#apart, path));
    const linked = worktrees.filter((path) => isNew(this.#apart, path));
    const notices = [
      ...keptNotices(kept),
      ...obstacleNotices(obstacles, this.#tree),
      ...(large.length > 0 ? [omittedNotice(large)] : []),
      ...(linked.length > 0 ? [worktreeNotice(linked, this.#tree)] : []),
    ];
    for (const { text, fails = false } of notices) this.#notice({ text, fails: fails && occasion !== "start" });
  }

  failed(error: unknown): void {
    const wayOut = `the sandbox's work waits in ${quote(this.#tree)}, and comes home with the next run once that is mended`;
    const text =
      error instanceof PosternError ? error.message : `files could not cross, since ${causeOf(error)}: ${wayOut}`;
    this.#notice({ text, fails: true });
  }

  #stampAt(path: TreePath): number | undefined {
    try {
      return new Side(this.#tree).find(path)?.stamp;
    } catch (error) {
      return debugFailure("looking at work that waits")(error);
    }
  }
}
