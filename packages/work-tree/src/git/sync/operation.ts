import { type FileBytes, GitFiles } from "../git-files.ts";
import { digest } from "../trusted-files.ts";
import type { Keep } from "./host-refs.ts";
import type { Agreed, Pair } from "./pair.ts";

const COMMANDS = {
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  MERGE_HEAD: "merge",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
  sequencer: "cherry-pick",
};

/** Where git keeps a rebase, merge, cherry-pick or revert that has stopped half-way. */
export const OPERATION_FILES = [...Object.keys(COMMANDS), "REBASE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH"];
const MAX_FILE_BYTES = 64 * 1024 * 1024;
const ENDED_BY_RESET = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
const REFLOG = "logs/HEAD";
const RESET = /> (\d+) [+-]\d+\t(reset: |postern undo)/;

/** The command that has stopped half-way in a git folder. */
export const underWayIn = (folder: GitFiles): string | undefined =>
  Object.entries(COMMANDS).find(([name]) => folder.stat(name))?.[1];

const clear = (folder: GitFiles): void => {
  for (const name of OPERATION_FILES) folder.remove(name);
};

/**
 * The user's unfinished operation. It is copied in, and removed here once the sandbox has ended it. A sandbox's own
 * never comes home, since the steps of a rebase are commands that the user's git would run.
 */
export class Operation {
  readonly #inside: GitFiles;
  readonly #host: GitFiles;
  readonly #agreed: Agreed;
  readonly #files = new Map<string, FileBytes>();
  readonly #digest: string | undefined;
  readonly #endedInside: boolean;
  readonly #isCheckout: boolean;

  /** Made before the refs are read, since git moves those before it clears these files. */
  constructor({ repository, inside, checkout }: Pair, agreed: Agreed) {
    this.#inside = inside;
    this.#host = new GitFiles(repository.gitDir);
    this.#agreed = agreed;
    this.#isCheckout = Boolean(checkout);
    for (const path of !checkout && underWayIn(this.#host)
      ? OPERATION_FILES.flatMap((name) => this.#host.files(name))
      : []) {
      this.#files.set(path, { bytes: this.#host.read(path, MAX_FILE_BYTES)?.bytes ?? "" });
    }
    const listing = [...this.#files].map(([path, { bytes }]) => `${path} ${digest(bytes)}`).join();
    this.#digest = listing ? digest(listing) : undefined;
    this.#endedInside = this.#digest !== undefined && this.#digest === agreed.operation && !underWayIn(inside);
  }

  /** The user's uncommitted changes, which only these files may still lead to. */
  get keeps(): Keep[] {
    const stashes = this.#endedInside ? [...this.#files].filter(([path]) => /autostash$/i.test(path)) : [];
    return stashes.map(([, { bytes }]) => ({ kind: "stash", name: "", id: bytes.toString().trim() }));
  }

  /** `movedOn`: the user has put HEAD on a branch, or committed, which ends what the sandbox had begun. */
  agree(movedOn: boolean): void {
    if (this.#endedInside) clear(this.#host);
    else if (this.#digest !== this.#agreed.operation || (!this.#digest && (movedOn || this.#wasReset))) {
      clear(this.#inside);
      for (const [path, content] of this.#files) this.#inside.write(path, content);
    }
    this.#agreed.operation = this.#endedInside ? undefined : this.#digest;
  }

  /**
   * Whether the user has reset or undone since the sandbox's merge, cherry-pick or revert stopped. Its changes are gone
   * then, and the next commit would conclude it without them.
   */
  get #wasReset(): boolean {
    const stopped = this.#isCheckout ? undefined : this.#inside.stats(ENDED_BY_RESET).find(Boolean)?.mtimeMs;
    if (stopped === undefined || (this.#host.stat(REFLOG)?.mtimeMs ?? 0) <= stopped) return false;
    const entries = (this.#host.text(REFLOG, MAX_FILE_BYTES) ?? "").trimEnd();
    const seconds = RESET.exec(entries.slice(entries.lastIndexOf("\n") + 1))?.[1];
    return Number(seconds) >= Math.floor(stopped / 1000) && underWayIn(this.#inside) !== "rebase";
  }
}
