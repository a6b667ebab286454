import { codeOf, PosternError, quote } from "@postern/protocol";
import type { Obstacle } from "../files/carrier.ts";
import type { Passed } from "../files/sync.ts";
import type { TreePath } from "../files/tree-path.ts";
import { causeOf, keptNotices, type Notice, obstacleNotices, omittedNotice } from "./messages.ts";

/** `start`: whatever waits is from before this process, so it is no failure of its runs. `live`: a command is still going. */
export type Occasion = "start" | "live" | "between commands";

/** Tells the user what did not cross, each thing once. */
export class Reporter {
  readonly #tree: string;
  readonly #notice: (notice: Notice) => void;
  readonly #obstacles = new Set<string>();
  readonly #omitted = new Set<TreePath>();

  constructor(tree: string, notice: (notice: Notice) => void) {
    this.#tree = tree;
    this.#notice = notice;
  }

  passed({ kept, omitted }: Passed, all: Map<TreePath, Obstacle>, occasion: Occasion): void {
    const isNew = (told: Set<string>, key: string) => !told.has(key) && told.add(key);
    if (all.size === 0) this.#obstacles.clear();
    const obstacles = [...all].filter(([path, { error }]) => {
      // A sandbox's database closes with its command, as a rule, and a passing fault is tried again.
      const mayPass = occasion === "live" && codeOf(error) !== "database_open";
      return !mayPass && isNew(this.#obstacles, `${path} ${codeOf(error)}`);
    });
    const large = omitted.filter((path) => isNew(this.#omitted, path));
    const notices = [
      ...keptNotices(kept),
      ...obstacleNotices(obstacles, this.#tree),
      ...(large.length > 0 ? [omittedNotice(large)] : []),
    ];
    for (const { text, fails = false } of notices) this.#notice({ text, fails: fails && occasion !== "start" });
  }

  failed(error: unknown): void {
    const wayOut = `the sandbox's work waits in ${quote(this.#tree)}, and comes home with the next run once that is mended`;
    const text =
      error instanceof PosternError ? error.message : `files could not cross, since ${causeOf(error)}: ${wayOut}`;
    this.#notice({ text, fails: true });
  }
}
