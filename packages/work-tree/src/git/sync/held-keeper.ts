import type { Content } from "../../files/content.ts";
import type { TreePath } from "../../files/tree-path.ts";
import type { History } from "../../history/git-history.ts";

/** What a round asks of the copy or the checkout that a private git folder serves. A shared work tree has none. */
export interface Keeper {
  /** Every change is held. */
  readonly review: boolean;
  /** The copy's own folder. A checkout has none. */
  readonly folder: string | undefined;
  /** The file that lists what is held for one of the user's repositories. `postern apply` changes it too. */
  heldFile(gitDir: string): string;
  /** Why a commit or an index entry must wait that gives a path this content, or with none deletes it. */
  reasonToHold(path: TreePath, content: Content | undefined): Promise<string | undefined>;
  /** Is told what is about to come home, with HEAD's new value if that moves. Returns what to call if it does not. */
  note(history: History, head?: string): () => void;
  /** The id of the run's record, which begins if it has not. */
  recordId(): string | undefined;
}
