import { isDeepStrictEqual } from "node:util";
import { quote } from "@postern/protocol";
import { heldText } from "../../copies/messages.ts";
import {
  type HeldMove,
  type HeldRefs,
  nameOfHeld,
  noteEarlierHeld,
  overtaken,
  pinOf,
  readHeld,
  saveHeld,
  stagedName,
  stagedRef,
} from "../../history/held-refs.ts";
import { some } from "../../history/wording.ts";
import { blobsIn, type IndexChange } from "../index-entries.ts";
import { type Keep, keptName } from "./host-refs.ts";
import type { Pair } from "./pair.ts";
import { IN_REVIEW, type Move, type Refs, shortName } from "./ref-plan.ts";

const LENT = /^(HEAD$|refs\/(heads|tags|remotes|notes)\/)/;

/** What waits for the user in one repository, through one round. */
export class Held {
  /** The user's refs as sandboxes get them, with the held ones in their places. */
  readonly lent: Refs;
  readonly index: IndexChange[];
  readonly review: boolean;
  /** Commits that can wait no longer, since the user has moved their ref. */
  readonly overtaken: Keep[];
  readonly #pair: Pair;
  readonly #user: Refs;
  readonly #file: string | undefined;
  readonly #stored: HeldRefs | undefined;
  readonly #moves: HeldMove[];

  constructor(pair: Pair, user: Refs) {
    this.#pair = pair;
    this.#user = user;
    this.#file = pair.keeper?.heldFile(pair.repository.gitDir);
    this.#stored = this.#file === undefined ? undefined : readHeld(this.#file);
    const { moves = [], index = [], staged, review } = this.#stored ?? {};
    this.index = index;
    this.review = Boolean(review || pair.keeper?.tree.policy.review);
    this.#moves = moves.filter(({ ref, before }) => user.get(ref) === before);
    this.overtaken = overtaken(moves.filter(({ ref, before, after }) => ![before, after].includes(user.get(ref))));
    this.lent = new Map([...user].filter(([name]) => LENT.test(name)));
    if (staged) this.lent.set(stagedRef(staged), staged);
    for (const { ref, after } of this.#moves) {
      if (after) this.lent.set(ref, after);
      else this.lent.delete(ref);
    }
  }

  /** Whether `postern apply` or `undo` has left it alone since it was read. */
  get isAsRead(): boolean {
    return this.#file === undefined || isDeepStrictEqual(readHeld(this.#file), this.#stored);
  }

  /** Stores what is held after a round's moves, and returns what to tell the user. */
  async save(planned: Move[], index: IndexChange[]): Promise<string[]> {
    const [{ keeper, repository, checkout }, stored] = [this.#pair, this.#stored];
    const decided = planned.filter(({ way }) => way === "hold" || way === "home");
    const added = decided.flatMap(({ name, inside, way, reason = "" }) =>
      way === "hold" ? { ref: name, before: this.#user.get(name), after: inside, reason } : [],
    );
    const moves = [...this.#moves.filter(({ ref }) => !decided.some(({ name }) => name === ref)), ...added];
    const sameIndex = isDeepStrictEqual(index, this.index);
    if (!keeper || !this.#file || (sameIndex && isDeepStrictEqual(moves, stored?.moves ?? []))) return [];

    const earlier = new Set(this.index.map(String));
    const newlyStaged = index.filter((entry) => !earlier.has(String(entry)));
    const { gitDir, top } = repository;
    const held: HeldRefs = { gitDir, top, head: stored?.head, runs: stored?.runs ?? [], moves, index };
    if (added.length + newlyStaged.length > 0) {
      const run = keeper.tree.recorder.current()?.id;
      if (run && run !== held.runs.at(-1)) {
        noteEarlierHeld(keeper.records, run, this.#file, repository);
        held.runs = [...held.runs, run];
      }
      const headMove = decided.find(({ name, way }) => name === "HEAD" && way === "home");
      held.head = checkout ? undefined : (headMove?.inside ?? this.#user.get("HEAD"));
    }
    const staged = sameIndex ? stored?.staged : await this.#treeOf(index);
    await saveHeld(this.#file, { ...held, staged, review: this.review });

    // An agent may commit many times, and is at the user's terminal meanwhile.
    const wasTold = stored !== undefined && stored.runs.length > 0 && stored.runs === held.runs;
    const untold = added.filter(({ ref }) => !wasTold || !this.#moves.some((move) => move.ref === ref));
    const isStagedNews = added.length === 0 && newlyStaged.length > 0 && !wasTold;
    const why = this.review ? IN_REVIEW : "such files wait for you";
    return [
      ...this.overtaken.map((kept) => {
        return `${quote(shortName(kept.name))} has moved since the sandbox's was held, which is now at ${keptName(kept)}`;
      }),
      ...[...new Set(untold.map(({ reason }) => reason))].map((reason) => {
        const names = untold.filter((move) => move.reason === reason).map(withPin);
        return heldText(reason, some(names));
      }),
      ...(isStagedNews ? [heldText(why, stagedName(newlyStaged))] : []),
    ];
  }

  async #treeOf(index: IndexChange[]): Promise<string | undefined> {
    const blobs = new Set(index.flatMap(([, , after]) => blobsIn(after)));
    const lines = [...blobs].map((id) => `100644 blob ${id}\t${id}`);
    return blobs.size > 0 ? this.#pair.repository.git.text(["mktree", "--missing"], { lines }) : undefined;
  }
}

const withPin = (move: HeldMove): string => nameOfHeld(move) + (pinOf(move) ? `, at ${pinOf(move)}` : "");
