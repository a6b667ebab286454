import { join } from "node:path";
import { isOn } from "../repository/config-file.ts";
import { holdHeadBack, receive } from "./arrivals.ts";
import { type Keep, readHostRefs, writeHostRefs } from "./host-refs.ts";
import { clearOwnIndexLock, withIndexLock } from "./index-file.ts";
import { IndexSync } from "./index-sync.ts";
import { InsideRefs } from "./inside-refs.ts";
import { ALTERNATES, lendFiles } from "./lent-files.ts";
import { Operation } from "./operation.ts";
import { type Agreed, nothingAgreed, type Pair, readAgreed, saveAgreed } from "./pair.ts";
import { isId, type Move, planRefs, type Refs, targetOf } from "./ref-plan.ts";
import { orphanedBy } from "./send-objects.ts";
import { Staging } from "./staging.ts";

const MOST_REMEMBERED = 1000;
const LENT = /^(HEAD$|refs\/(heads|tags|remotes|notes)\/)/;

/** `locked`: git was at work on one side, so some is left for the next round. `stashed`: only a last round keeps those. */
export type RoundEnd = "agreed" | "locked" | "stashed";

/** Whether a move changes the commit that `refs` has checked out, and so must happen together with the index. */
const movesHead = ({ name }: Move, refs: Refs): boolean => name === "HEAD" || name === targetOf(refs.get("HEAD"));

/** One round of making a private git folder and the user's repository agree. The caller holds the folder's lock. */
class Round {
  readonly #pair: Pair;
  readonly #agreed: Agreed;
  readonly #staging: Staging;
  readonly #insideRefs: InsideRefs;
  readonly #operation: Operation;
  readonly #index: IndexSync;
  readonly #host: Refs;
  readonly #inside: Refs;
  readonly #elsewhere: Set<string>;
  readonly #moves: Move[];

  constructor(pair: Pair, { refs, checkedOut }: Awaited<ReturnType<typeof readHostRefs>>, lent: Refs) {
    const { repository, checkout } = pair;
    this.#pair = pair;
    this.#agreed = agreedOrAfresh(pair);
    this.#staging = new Staging(join(pair.store, "staging"), repository);
    this.#operation = new Operation(pair, this.#agreed);
    this.#insideRefs = new InsideRefs(pair.inside);
    const base = new Map(Object.entries(this.#agreed.refs));
    if (this.#insideRefs.all(base).size === 0) this.#insideRefs.seed(lent);
    this.#host = refs;
    this.#inside = this.#insideRefs.all(base);
    this.#index = new IndexSync(pair, this.#staging, this.#agreed);
    this.#elsewhere = new Set(
      [...checkedOut].flatMap(([name, path]) => (checkout || path !== repository.top ? name : [])),
    );
    const ignoreCase = isOn(repository.config, "core.ignorecase");
    const moves = planRefs({ base, host: lent, inside: this.#inside, elsewhere: this.#elsewhere, ignoreCase });
    this.#moves = moves.filter(({ name, inside }) => !(checkout && name === "HEAD" && inside));
    for (const name of new Set([...base.keys(), ...lent.keys()])) {
      if (lent.get(name) === this.#inside.get(name)) this.#agreeOn(name, lent.get(name));
    }
  }

  async run(last: boolean): Promise<RoundEnd> {
    const [agreed, unkept] = [this.#agreed, this.#unkept()];
    const loose = last ? unkept : [];
    const offer = { host: this.#host, moves: this.#moves, loose, index: this.#index };
    const { keeps, messages } = await receive(this.#pair, this.#staging, offer);
    holdHeadBack(this.#moves);
    const cameHome = await this.#bringHome(keeps);
    if (cameHome) agreed.kept = [...agreed.kept, ...loose.map(({ id }) => id)].slice(-MOST_REMEMBERED);
    saveAgreed(this.#pair, agreed);
    if (cameHome) for (const message of messages) this.#pair.notice(message);
    const wentIn = cameHome && (await this.#lend());
    const lent = lendFiles(this.#pair, agreed, this.#elsewhere);
    saveAgreed(this.#pair, agreed);
    if (!wentIn || !lent) return "locked";
    return last || unkept.length === 0 ? "agreed" : "stashed";
  }

  /** Work that has no ref of the user's to go to. */
  #unkept(): Keep[] {
    const stashes = this.#insideRefs.stashes().map((id): Keep => ({ kind: "stash", name: "", id }));
    const head = this.#inside.get("HEAD");
    const detached = this.#pair.checkout && isId(head);
    const all: Keep[] = detached ? [...stashes, { kind: "diverged", name: "HEAD", id: head }] : stashes;
    return all.filter(({ id }) => !this.#agreed.kept.includes(id));
  }

  async #bringHome(aside: Keep[]): Promise<boolean> {
    const pair = this.#pair;
    const moves = this.#moves.filter(({ way }) => way === "home");
    const keeps = [...aside, ...this.#operation.keeps, ...(await orphanedBy(moves, this.#host, this.#staging))];
    const merged = await this.#index.merged();
    const write = async () => {
      const takeBack = this.#note(moves);
      await writeHostRefs(pair.repository, keeps, moves).catch((error) => {
        takeBack?.();
        throw error;
      });
      this.#index.bringHome(merged);
      for (const { name, inside } of moves) this.#agreeOn(name, inside);
      return true;
    };
    clearOwnIndexLock(pair);
    if (!merged && !moves.some((move) => movesHead(move, this.#host))) return write();
    return withIndexLock(pair, async () => this.#index.hostIsAsRead && write());
  }

  /** Puts what is about to come home on the run's record. */
  #note(moves: Move[]): (() => void) | undefined {
    const { repository, note } = this.#pair;
    const { changes: index } = this.#index;
    if (moves.length + index.length === 0) return undefined;
    const headMove = moves.find(({ name }) => name === "HEAD");
    const placeOf = (value = "") => targetOf(value) ?? value;
    const [before, after] = [placeOf(this.#host.get("HEAD")), placeOf(headMove?.inside ?? this.#host.get("HEAD"))];
    const moved = moves.flatMap(({ name, host, inside }) => {
      if (name === "HEAD" && !isId(inside)) return [];
      return {
        ref: name,
        before: name === "HEAD" ? undefined : host,
        after: inside,
        made: 0,
        dropped: 0,
        subjects: [],
      };
    });
    const head = this.#pair.checkout ? undefined : { before, after };
    return note?.(
      { gitDir: repository.gitDir, moves: moved, head, index },
      repository.id === "." ? headMove?.inside : undefined,
    );
  }

  async #lend(): Promise<boolean> {
    const { inside, checkout } = this.#pair;
    // Deletions first, which may free a name.
    const moves = this.#moves
      .filter(({ way }) => way !== "home")
      .sort((one, other) => +Boolean(one.host) - +Boolean(other.host));
    const swap = ({ name, inside: from, host }: Move) =>
      this.#insideRefs.swap(name, from, host) && this.#agreeOn(name, host);
    // A checkout's files follow its branch only while no sandbox works there.
    const withIndex = moves.filter((move) => movesHead(move, this.#inside) && !(checkout && move.inside));
    const others = moves.filter((move) => !movesHead(move, this.#inside)).map(swap);
    const lendIndex = await this.#index.toLend(this.#pair.idle || withIndex.length > 0);
    const together = () => {
      if (!this.#index.insideIsAsRead || !withIndex.every(swap)) return false;
      lendIndex?.();
      return true;
    };
    if ((lendIndex || withIndex.length > 0) && !inside.locked("index", together)) return false;
    this.#operation.agree(!checkout && withIndex.length > 0 && !isId(this.#insideRefs.get("HEAD")));
    return others.every(Boolean);
  }

  #agreeOn(name: string, value: string | undefined): true {
    if (value === undefined) delete this.#agreed.refs[name];
    else this.#agreed.refs[name] = value;
    return true;
  }
}

/** `last`: a sandbox has ended, so what it left in its stash is kept too. `prepare` gets the refs that are to go in. */
export async function runRound(pair: Pair, last: boolean, prepare?: (lent: Refs) => Promise<void>): Promise<RoundEnd> {
  const host = await readHostRefs(pair.repository);
  const lent = new Map([...host.refs].filter(([name]) => LENT.test(name)));
  await prepare?.(lent);
  return new Round(pair, host, lent).run(last);
}

const FOLDERS = [".", "objects", "objects/info", "refs", "refs/heads", "refs/tags", "info", "hooks"];
const MADE_ANEW = ["HEAD", "index", "config", "config.lock", "commondir", "reftable"];

function isIntact({ inside }: Pair): boolean {
  const hasFiles = ["packed-refs", ALTERNATES].every((path) => inside.stat(path)?.isFile());
  return hasFiles && inside.stat("refs")?.isDirectory() === true && new InsideRefs(inside).get("HEAD") !== undefined;
}

/**
 * What the two sides last agreed on. A folder that is new, emptied or made anew says nothing about the user's
 * branches, least of all that they are deleted, so it starts with nothing agreed.
 */
function agreedOrAfresh(pair: Pair): Agreed {
  const { inside } = pair;
  const agreed = isIntact(pair) && readAgreed(pair);
  if (agreed) return agreed;
  for (const name of FOLDERS) inside.makeFolder(name);
  for (const name of MADE_ANEW) inside.remove(name);
  if (!inside.stat("packed-refs")?.isFile()) inside.write("packed-refs", { bytes: "" });
  return nothingAgreed();
}
