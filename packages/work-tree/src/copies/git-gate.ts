import type { Difference } from "../files/survey.ts";
import type { UserRepository } from "./user-repository.ts";

/** Git holds a lock for moments, unless it is checking many files out, or waits for an editor, or was killed. */
const LOCK_MS = { usual: 2000, checkout: 60_000 };
const CHECKOUT_FILES = 50;
const SWITCHED = "you changed branch while it was on its way";

/** The private git folder that a sandbox works with, as its copy needs it. */
export interface GitPartner {
  /** When its git took a lock that it still holds. */
  lockedAt(): number | undefined;
  /** Whether its git has done something that has not crossed yet. */
  hasNews(): boolean;
  /** Files have crossed, so git's part may be due. */
  follow(): void;
}

export interface GitGateParts {
  /** The copy's folder. */
  folder: string;
  repository: UserRepository;
  partners(): GitPartner[];
  /** What the user's HEAD was when files last crossed. */
  head(): string | undefined;
  saveHead(head: string | undefined): void;
}

/** Lets files cross only between git's operations, so that each crosses whole. */
export class GitGate {
  readonly #parts: GitGateParts;

  constructor(parts: GitGateParts) {
    this.#parts = parts;
    parts.repository.clearLock(parts.folder);
  }

  /** How long the youngest of git's locks has been held on either side, or a wait has lasted `since`, if that is longer. */
  lockAge(since = Date.now()): number {
    const times = [this.#parts.repository, ...this.#parts.partners()].map((side) => side.lockedAt());
    // A sandbox can give its lock any time.
    const taken = times.flatMap((time) => (time !== undefined && time < Date.now() + 1000 ? time : []));
    return Date.now() - Math.min(since, Math.max(...taken));
  }

  /** Whether so many changes must wait for a lock of this age. */
  isShut(age: number, changes = 1): boolean {
    return age < (changes < CHECKOUT_FILES ? LOCK_MS.usual : LOCK_MS.checkout);
  }

  /** Calls `carry`, with a reason if what would come home was meant for another branch. */
  async cross(differences: Difference[], carry: (turnedAway?: string) => Promise<void>): Promise<void> {
    const { folder, repository, partners, saveHead } = this.#parts;
    const count = (verdict: string) => differences.filter((one) => one.verdict === verdict).length;
    const [going, coming, before] = [count("in"), count("home"), this.#parts.head()];
    const head = going + coming > 0 || !before ? await repository.head() : before;
    const switched = going > 0 && before !== undefined && head !== before && [head, before].some(isOnBranch);
    // The user's git must not see half of what the sandbox's git has done.
    using _lock = coming > 1 && partners().some((git) => git.hasNews()) ? repository.lock(folder) : undefined;
    await carry(switched ? SWITCHED : undefined);
    if (head !== before) saveHead(head);
  }
}

const isOnBranch = (head: string | undefined): boolean => head?.startsWith("ref:") ?? false;
