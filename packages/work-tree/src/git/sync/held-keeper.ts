import { join } from "node:path";
import type { CopyPolicy } from "../../copies/about.ts";
import type { PolicyRules } from "../../copies/policy-rules.ts";
import type { Recorder } from "../../copies/recorder.ts";
import type { History } from "../../history/git-history.ts";
import { heldFileOf } from "../../history/held-refs.ts";
import type { Records } from "../../history/records.ts";
import { readSmall } from "../trusted-files.ts";
import { type RefChange, type Refs, targetOf } from "./ref-plan.ts";

/** A copy, which has a `folder` of its own, or the checkout of a `branch`. */
export interface PrivateTree {
  readonly folder?: string;
  readonly branch?: string;
  readonly policy: CopyPolicy;
  readonly rules: PolicyRules;
  readonly recorder: Recorder;
  /** Is told what is about to come home, with HEAD's new value if that moves. Returns what to call if it does not. */
  note(history: History, head?: string): () => void;
}

/** What this process's sandboxes have done to one repository. */
interface Done {
  /** The refs that they made, as they last left them. */
  made: Refs;
  /** Where they took HEAD, and the branch that the user had before that. */
  head?: { to: string | undefined; from: string | undefined };
}

const branchOfRebase = (gitDir: string): string | undefined =>
  ["rebase-merge", "rebase-apply"].map((name) => readSmall(join(gitDir, name, "head-name")).trim()).find(Boolean);

/** What a round asks of the copy or the checkout that a private git folder serves. A shared work tree has none. */
export class Keeper {
  readonly records: Records;
  readonly tree: PrivateTree;
  readonly #done = new Map<string, Done>();

  constructor(records: Records, tree: PrivateTree) {
    this.records = records;
    this.tree = tree;
  }

  /** The file that lists what is held for one of the user's repositories. `postern apply` changes it too. */
  heldFile(gitDir: string): string {
    return heldFileOf(this.records, this.tree, gitDir);
  }

  /** The run's own refs: the branch that the user put it on, and those that it made and the user has not moved since. */
  own(gitDir: string, user: Refs): { branch: string | undefined; made: Set<string> } {
    const { made = new Map(), head } = this.#done.get(gitDir) ?? {};
    const now = user.get("HEAD");
    const current = head && head.to === now ? head.from : (targetOf(now) ?? branchOfRebase(gitDir));
    return {
      branch: this.tree.branch === undefined ? current : `refs/heads/${this.tree.branch}`,
      made: new Set([...made].flatMap(([name, id]) => (user.get(name) === id ? name : []))),
    };
  }

  /** `user` are the refs from before these moves. */
  cameHome(gitDir: string, user: Refs, moves: RefChange[]): void {
    const [own, done] = [this.own(gitDir, user), this.#done.get(gitDir) ?? ({ made: new Map() } as Done)];
    for (const { ref, after } of moves) {
      if (ref === "HEAD") done.head = { to: after, from: own.branch };
      else if (after && (!user.has(ref) || own.made.has(ref))) done.made.set(ref, after);
    }
    this.#done.set(gitDir, done);
  }
}
