import { PosternError, quote } from "@postern/protocol";
import { historyOf } from "../../history/git-history.ts";
import { GitFiles } from "../git-files.ts";
import { isOn } from "../repository/config-file.ts";
import { receive } from "./arrivals.ts";
import { Held } from "./held.ts";
import { type Keep, keepCommits, moveRefs, orphanedBy, readHostRefs } from "./host-refs.ts";
import { IndexSync } from "./index-sync.ts";
import { InsideRefs } from "./inside-refs.ts";
import { ALTERNATES, lendFiles } from "./lent-files.ts";
import { Operation } from "./operation.ts";
import { type Agreed, nothingAgreed, type Pair, readAgreed, saveAgreed } from "./pair.ts";
import { isId, type Move, type RefChange, type Refs, type Sides, targetOf } from "./ref-plan.ts";
import { Staging } from "./staging.ts";

const MOST_REMEMBERED = 1000;

/** `locked`: git was at work on one side, so some is left for the next round. `stashed`: only a last round keeps those. */
export type RoundEnd = "agreed" | "locked" | "stashed";

/** Whether a ref's move changes the commit that `refs` has checked out, and so must happen together with the index. */
const movesHead = (name: string, refs: Refs): boolean => name === "HEAD" || name === targetOf(refs.get("HEAD"));

/** One round of making a private git folder and the user's repository agree. The caller holds the folder's lock. */
class Round {
  readonly #pair: Pair;
  readonly #agreed: Agreed;
  readonly #staging: Staging;
  readonly #insideRefs: InsideRefs;
  readonly #operation: Operation;
  readonly #index: IndexSync;
  readonly #held: Held;
  /** All the user's refs, with nothing that is held. */
  readonly #user: Refs;
  readonly #sides: Sides;

  constructor(pair: Pair, { refs, checkedOut }: Awaited<ReturnType<typeof readHostRefs>>, held: Held) {
    const [{ repository, checkout }, { lent }] = [pair, held];
    this.#pair = pair;
    this.#held = held;
    this.#user = refs;
    this.#agreed = agreedOrAfresh(pair);
    this.#staging = Staging.of(pair);
    this.#operation = new Operation(pair, this.#agreed);
    this.#insideRefs = new InsideRefs(pair.inside);
    const base = new Map(Object.entries(this.#agreed.refs));
    if (this.#insideRefs.all(base).size === 0) this.#insideRefs.seed(lent);
    const inside = this.#insideRefs.all(base);
    this.#index = new IndexSync(pair, this.#staging, this.#agreed, held.index);
    const elsewhere = new Set(
      [...checkedOut].flatMap(([name, path]) => (checkout || path !== repository.top ? name : [])),
    );
    this.#sides = {
      base,
      host: lent,
      inside,
      elsewhere,
      checkout,
      ignoreCase: isOn(repository.config, "core.ignorecase"),
    };
    for (const name of new Set([...base.keys(), ...lent.keys()])) {
      if (lent.get(name) === inside.get(name)) this.#agreeOn(name, lent.get(name));
    }
  }

  async run(last: boolean): Promise<RoundEnd> {
    const [agreed, unkept] = [this.#agreed, this.#unkept()];
    const loose = last ? unkept : [];
    const offer = { user: this.#user, sides: this.#sides, review: this.#held.review, loose, index: this.#index };
    const { moves, keeps, messages } = await receive(this.#pair, this.#staging, offer);
    const cameHome = await this.#bringHome(moves, keeps);
    if (cameHome) agreed.kept = [...agreed.kept, ...loose.map(({ id }) => id)].slice(-MOST_REMEMBERED);
    saveAgreed(this.#pair, agreed);
    if (cameHome) for (const { text, fails } of messages) this.#tell(text, fails);
    const wentIn = cameHome && (await this.#lend(moves));
    const lent = lendFiles(this.#pair, agreed, this.#sides.elsewhere);
    saveAgreed(this.#pair, agreed);
    if (!wentIn || !lent) return "locked";
    return last || unkept.length === 0 ? "agreed" : "stashed";
  }

  #tell(text: string, fails = false): void {
    const { repository, notice } = this.#pair;
    notice(repository.id === "." ? text : `in the repository ${quote(repository.top)}, ${text}`, fails);
  }

  /** Work that has no ref of the user's to go to. */
  #unkept(): Keep[] {
    const head = this.#sides.inside.get("HEAD");
    const detached = new Set([
      ...(this.#pair.checkout && isId(head) ? [head] : []),
      ...this.#insideRefs.leftDetached(),
    ]);
    const all = [
      ...this.#insideRefs.stashes().map((id): Keep => ({ kind: "stash", name: "", id })),
      ...[...detached].map((id): Keep => ({ kind: "diverged", name: "HEAD", id })),
    ];
    return all.filter(({ id }) => !this.#agreed.kept.includes(id));
  }

  async #bringHome(planned: Move[], aside: Keep[]): Promise<boolean> {
    const [pair, user] = [this.#pair, this.#user];
    const { git, gitDir } = pair.repository;
    const moves = planned.flatMap(({ name, way, inside }) =>
      way === "home" && inside !== user.get(name) ? { ref: name, before: user.get(name), after: inside } : [],
    );
    const orphans = await orphanedBy(this.#staging.git, moves, user);
    const keeps = [...aside, ...this.#held.overtaken, ...this.#operation.keeps, ...orphans];
    const merged = await this.#index.merged();
    const write = async () => {
      if (!this.#held.isAsRead) return false;
      const takeBack = this.#note(moves);
      try {
        await keepCommits(git, keeps);
        await moveRefs(git, moves, "postern: from a sandbox");
      } catch (error) {
        takeBack?.();
        throw error;
      }
      pair.keeper?.cameHome(gitDir, user, moves);
      for (const text of await this.#held.save(planned, this.#index.held)) this.#tell(text);
      this.#index.bringHome(merged);
      for (const { name, inside, way } of planned) if (way === "home" || way === "hold") this.#agreeOn(name, inside);
      return true;
    };
    const folder = new GitFiles(gitDir, pair.owner);
    folder.clearLock("index", pair.store);
    if (!merged && !moves.some(({ ref }) => movesHead(ref, user))) return write();
    // The user's git must not commit between the move of a branch and that of the index.
    using lock = folder.lock("index", pair.store);
    return lock !== undefined && this.#index.hostIsAsRead && (await write());
  }

  /** Puts what is about to come home on the run's record. */
  #note(moves: RefChange[]): (() => void) | undefined {
    const { repository, keeper, checkout } = this.#pair;
    const { changes: index } = this.#index;
    if (moves.length + index.length === 0) return undefined;
    const history = historyOf(repository.gitDir, checkout ? undefined : this.#user.get("HEAD"), moves, index);
    return keeper?.tree.note(
      history,
      repository.id === "." ? moves.find(({ ref }) => ref === "HEAD")?.after : undefined,
    );
  }

  async #lend(planned: Move[]): Promise<boolean> {
    const { inside, checkout } = this.#pair;
    // Deletions first, which may free a name.
    const moves = planned
      .filter(({ way }) => way === "in" || way === "aside")
      .sort((one, other) => +Boolean(one.host) - +Boolean(other.host));
    const swap = ({ name, inside: from, host }: Move) =>
      this.#insideRefs.swap(name, from, host) && this.#agreeOn(name, host);
    // A checkout's files follow its branch only while no sandbox works there.
    const withIndex = moves.filter((move) => movesHead(move.name, this.#sides.inside) && !(checkout && move.inside));
    const others = moves.filter((move) => !movesHead(move.name, this.#sides.inside)).map(swap);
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
  const held = new Held(pair, host.refs);
  await prepare?.(held.lent);
  return new Round(pair, host, held).run(last);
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
  // A sandbox has deleted this nested repository since the round began, and it must not come back.
  if (pair.repository.id.endsWith("/.git") && !inside.stat(".")) {
    throw new PosternError("git_failed", `${quote(pair.repository.top)} was deleted in the sandbox meanwhile`);
  }
  for (const name of FOLDERS) inside.makeFolder(name);
  for (const name of MADE_ANEW) inside.remove(name);
  if (!inside.stat("packed-refs")?.isFile()) inside.write("packed-refs", { bytes: "" });
  return nothingAgreed();
}
