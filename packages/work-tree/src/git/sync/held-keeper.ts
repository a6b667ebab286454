import { join } from "node:path";
import type { PolicyRules } from "../../copies/policy-rules.ts";
import type { History } from "../../history/git-history.ts";
import { heldFileOf, noteEarlierHeld } from "../../history/held-refs.ts";
import type { Records } from "../../history/records.ts";
import { readSmall } from "../trusted-files.ts";
import { type Move, type Refs, targetOf } from "./ref-plan.ts";

export interface KeeperParts {
  records: Records;
  /** The copy's own folder. A checkout has its `branch` instead. */
  folder?: string | undefined;
  branch?: string | undefined;
  /** Whether every change is held. */
  review(): boolean;
  rules(): Pick<PolicyRules, "refresh" | "reasonToHoldCommitted" | "secrets">;
  /** Is told what is about to come home, with HEAD's new value if that moves. Returns what to call if it does not. */
  note(history: History, head?: string): () => void;
  /** The id of the run's record, which begins if it has not. */
  recordId(): string | undefined;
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
  readonly folder: string | undefined;
  readonly rules: KeeperParts["rules"];
  readonly note: KeeperParts["note"];
  readonly recordId: KeeperParts["recordId"];
  readonly #parts: KeeperParts;
  readonly #done = new Map<string, Done>();

  constructor(parts: KeeperParts) {
    this.#parts = parts;
    this.folder = parts.folder;
    this.rules = parts.rules;
    this.note = parts.note;
    this.recordId = parts.recordId;
  }

  get review(): boolean {
    return this.#parts.review();
  }

  /** The file that lists what is held for one of the user's repositories. `postern apply` changes it too. */
  heldFile(gitDir: string): string {
    const { records, folder, branch } = this.#parts;
    return heldFileOf(records, folder, branch, gitDir);
  }

  noteEarlierHeld(run: string, place: { gitDir: string; top: string }): void {
    noteEarlierHeld(this.#parts.records, run, this.heldFile(place.gitDir), place);
  }

  /** The run's own refs: the branch that the user put it on, and those that it made and the user has not moved since. */
  own(gitDir: string, user: Refs): { branch: string | undefined; made: Set<string> } {
    const { made = new Map(), head } = this.#done.get(gitDir) ?? {};
    const now = user.get("HEAD");
    const current = head && head.to === now ? head.from : (targetOf(now) ?? branchOfRebase(gitDir));
    return {
      branch: this.#parts.branch === undefined ? current : `refs/heads/${this.#parts.branch}`,
      made: new Set([...made].flatMap(([name, id]) => (user.get(name) === id ? name : []))),
    };
  }

  /** `user` are the refs from before these moves. */
  cameHome(gitDir: string, user: Refs, moves: Move[]): void {
    const [own, done] = [this.own(gitDir, user), this.#done.get(gitDir) ?? ({ made: new Map() } as Done)];
    for (const { name, inside } of moves) {
      if (name === "HEAD") done.head = { to: inside, from: own.branch };
      else if (inside && (!user.has(name) || own.made.has(name))) done.made.set(name, inside);
    }
    this.#done.set(gitDir, done);
  }
}
