import { type Change, type ChangeLog, isSame, type Waiting } from "../history/change-log.ts";
import type { SideName } from "./agreed.ts";
import { type Content, WHOLE_BYTES } from "./content.ts";
import { holdsDatabase, isDatabase, OpenDatabases, seesEveryProcess, withSidecars } from "./databases.ts";
import { type Found, lastingStamp, plainEntry, UNKNOWN_STAMP, versionOf } from "./entry.ts";
import { disposableKind, isInDependencies } from "./names.ts";
import { failure } from "./side.ts";
import { ABSENT, type Difference, type SyncParts } from "./survey.ts";
import { parentOf, type TreePath } from "./tree-path.ts";
import { Turns } from "./turns.ts";

/** Disks round a time that is set on a file. */
const SAME_TIME_MS = 1;

export interface CarryOptions {
  /** The record that takes what comes home. It is asked for at each change, and is absent when none is kept. */
  record(): { id: string; changes: ChangeLog } | undefined;
  /** That record, if it has begun. */
  begun: ChangeLog | undefined;
  /** A sandbox is at work in the copy now. */
  atWork: boolean;
  /** One may have been, since the two sides last agreed on everything. */
  worked: boolean;
  /** Why whatever would come home is kept aside instead. */
  turnedAway?: string | undefined;
  /** Gets each path that is done, and how long that took. */
  done?(difference: Difference, ms: number): void;
}

/** Why a path did not cross. `way` is where it was going. */
export interface Obstacle {
  way: "in" | "home";
  error: unknown;
}

const isFolder = (found: Found | undefined): boolean => found?.kind === "folder";
const stampOf = (found: Found | undefined): number => (found ? lastingStamp(found) : ABSENT);
const sourceOf = ({ verdict }: Difference): SideName => (verdict === "home" ? "copy" : "user");
const targetOf = ({ verdict }: Difference): SideName => (verdict === "home" ? "user" : "copy");
const wantedOf = (one: Difference) => (one.verdict === "withhold" ? undefined : one[sourceOf(one)]);

/** Whether the other side lacks the path, or has it as another kind that cannot simply take its place. */
function isInTheWay(difference: Difference): boolean {
  const [wanted, there] = [wantedOf(difference), difference[targetOf(difference)]];
  return !wanted || (there !== undefined && isFolder(wanted) !== isFolder(there));
}

/** Acts on a survey's verdicts. A path that fails is left as it was, with all that lies beneath it. */
export class Carrier {
  readonly obstacles = new Map<TreePath, Obstacle>();
  /** What was newly kept aside or held. */
  readonly kept: Change[] = [];
  readonly #parts: SyncParts;
  readonly #options: CarryOptions;
  readonly #databases = new OpenDatabases();
  readonly #turns: Turns;

  constructor(parts: SyncParts, options: CarryOptions) {
    this.#parts = parts;
    this.#options = options;
    this.#turns = new Turns(parts);
  }

  async carry(differences: Difference[]): Promise<this> {
    const { turnedAway } = this.#options;
    if (turnedAway) for (const one of differences) if (one.verdict === "home") one.verdict = "conflict";
    const lost = differences.filter(
      ({ path, copy }) => this.#options.worked && !isFolder(copy) && this.#hadFolder(path),
    );
    for (const [path, members] of withSidecars(differences)) this.#joinDatabase(path, members);
    const having = (...verdicts: string[]) => differences.filter(({ verdict }) => verdicts.includes(verdict));
    for (const one of having("hold", "conflict")) await this.#attempt(one, () => this.#keep(one));
    // First, since on a disk that ignores case a name that goes may stand in the way of one that comes.
    for (const one of having("in", "home", "conflict", "withhold").filter(isInTheWay).reverse())
      await this.#attempt(one, () => this.#clear(one));
    const modes: Difference[] = [];
    for (const one of having("agree", "in", "home", "conflict")) {
      await this.#attempt(one, () => (one.verdict === "agree" ? this.#agree(one) : this.#bring(one, modes)));
    }
    for (const one of modes.reverse()) await this.#attempt(one, () => this.#setMode(one));
    this.#parts.agreed.flush();
    if (lost.length > 0) this.#forgetHeldIn(new Set(lost.map(({ path }) => path)));
    return this;
  }

  #hadFolder(path: TreePath): boolean {
    const { agreed, waiting } = this.#parts;
    return agreed.get(path)?.children !== undefined || waiting.of(path).some(({ after }) => after?.kind === "folder");
  }

  /** What only the copy had went with its folder, where no survey meets it again. */
  #forgetHeldIn(gone: Set<TreePath>): void {
    const { waiting, copy } = this.#parts;
    const isInGone = (path: TreePath): boolean => path !== "" && (gone.has(path) || isInGone(parentOf(path)));
    for (const { path, after, waits } of waiting.all()) {
      const isLeft = after && waits?.state !== "conflict" && isInGone(parentOf(path)) && !copy.find(path);
      if (isLeft) waiting.set(path, this.#conflictsAt(path));
    }
  }

  async #attempt(difference: Difference, step: () => Promise<void> | void): Promise<void> {
    const { path, verdict } = difference;
    if (this.obstacles.size > 0)
      for (let above = path; above; above = parentOf(above)) if (this.obstacles.has(above)) return;
    try {
      await step();
      if (this.#options.atWork) this.#parts.agreed.flush();
    } catch (error) {
      this.obstacles.set(path, { way: verdict === "in" || verdict === "withhold" ? "in" : "home", error });
    }
    if (this.#turns.isOver) await this.#turns.next();
  }

  /** A database and its sidecars take one way together, or wait together. */
  #joinDatabase(path: TreePath, members: Difference[]): void {
    const moving = members.filter(({ verdict }) => verdict !== "agree");
    const way = moving.some(({ verdict }) => verdict !== "in") ? "home" : "in";
    try {
      if (!holdsDatabase(this.#parts.user, path) && !holdsDatabase(this.#parts.copy, path)) return;
      this.#refuseIfOpen(path);
    } catch (error) {
      for (const member of moving) this.obstacles.set(member.path, { way, error });
    }
    const stays = moving.find(({ verdict }) => verdict !== "home");
    for (const member of moving) {
      if (stays && member.verdict === "home") member.verdict = stays.verdict === "hold" ? "hold" : "conflict";
    }
  }

  #refuseIfOpen(path: TreePath): void {
    const { user, copy } = this.#parts;
    if (this.#databases.has(user, path, !seesEveryProcess())) throw failure("database_open");
    if (this.#options.atWork && this.#databases.has(copy, path, true)) throw failure("database_open_inside");
  }

  /** Stores the sandbox's version, so that it outlasts the copy. */
  async #keep(difference: Difference, reason = difference.held): Promise<void> {
    const { path, verdict, user, copy } = difference;
    const { waiting } = this.#parts;
    const isHeld = verdict === "hold";
    const [last] = waiting.of(path).filter(({ waits }) => waits?.state === "held");
    const stamp = stampOf(copy);
    if (isHeld && last?.waits && isSame(last.after, copy)) {
      // A stamp only saves a read, so it must not overwrite what `apply` has decided meanwhile.
      if (copy?.id && stamp !== last.waits.stamp && waiting.isCurrent)
        waiting.set(path, [...this.#conflictsAt(path), { ...last, waits: { ...last.waits, stamp } }]);
      return;
    }
    this.#parts.copy.checkRoom(copy?.size ?? 0);
    const stored = copy && !isFolder(copy) ? await waiting.objects.store(this.#parts.copy, path) : undefined;
    if (stored) difference.copy = { ...stored.found, id: stored.id };
    const mine = user && !isFolder(user) && !user.id ? await this.#parts.user.identify(path) : user;
    const waits: Waiting = {
      state: isHeld ? "held" : "conflict",
      reason: isHeld ? (reason ?? "what is in it is held") : (this.#options.turnedAway ?? "you changed it too"),
      run: this.#options.record()?.id,
      stamp: isHeld ? stampOf(difference.copy) : undefined,
    };
    const change = { path, before: mine && plainEntry(mine), after: copy && plainEntry(stored ?? copy), waits };
    // A conflict in which the sandbox only deleted has nothing to keep.
    waiting.set(path, [...this.#conflictsAt(path), ...(isHeld || (copy && !isFolder(copy)) ? [change] : [])]);
    this.kept.push(change);
  }

  #conflictsAt(path: TreePath): Change[] {
    return this.#parts.waiting.of(path).filter(({ waits }) => waits?.state === "conflict");
  }

  async #clear(difference: Difference): Promise<void> {
    const { path } = difference;
    const target = targetOf(difference);
    const [wanted, there] = [wantedOf(difference), difference[target]];
    const side = this.#parts[target];
    const began = performance.now();
    if (there && isFolder(there)) {
      const remove = () => side.removeFolder(path, target === "copy" && this.#isEmptied(path));
      await (target === "user"
        ? this.#recorded(
            path,
            there,
            () => undefined,
            (note) => note().then(remove),
          )
        : remove());
    } else if (there) await this.#replace(difference, undefined);
    difference[target] = undefined;
    this.#settle(path, undefined, undefined);
    if (!wanted) this.#options.done?.(difference, performance.now() - began);
  }

  /** Whether all that is left in a folder of the copy is what never crosses, such as a socket. */
  #isEmptied(folder: TreePath): boolean {
    const { copy, rules } = this.#parts;
    if (!this.#options.atWork) return true;
    return copy
      .list(folder)
      .every(
        (name) =>
          name === ".git" ||
          disposableKind(`${folder}/${name}`) === "cache" ||
          !copy.find(`${folder}/${name}`) ||
          rules.isHidden(`${folder}/${name}`, () => []),
      );
  }

  async #bring(difference: Difference, modes: Difference[]): Promise<void> {
    const { path } = difference;
    const [source, target] = [sourceOf(difference), targetOf(difference)];
    const [wanted, there] = [difference[source], difference[target]];
    if (!wanted) return;
    const began = performance.now();
    if (!isFolder(wanted)) await (source === "user" ? this.#bringIn(difference) : this.#bringHome(difference));
    else {
      // Listed through an open folder, since the survey's look at it could have followed a link.
      this.#parts[source].list(path);
      const make = () => this.#parts[target].makeFolder(path, wanted.mode);
      const opened = { ...wanted, mode: wanted.mode | 0o700 };
      const made =
        there ??
        (await (target === "user"
          ? this.#recorded(
              path,
              undefined,
              () => opened,
              (note) => note().then(make),
            )
          : make()));
      if (!there) this.#parts.watch(target, path);
      difference[target] = made;
      // Until its mode is set, both count as having the one that it has.
      const isDone = !there && opened.mode === wanted.mode;
      const own = isDone ? wanted : { ...wanted, mode: (made as Found).mode };
      this.#settle(path, source === "user" ? own : made, source === "copy" ? own : made);
      if (!isDone) modes.push(difference);
    }
    this.#options.done?.(difference, performance.now() - began);
    // A first copy of a large tree would otherwise hold every file's times twice.
    if (!isFolder(wanted)) difference[source] = undefined;
  }

  async #setMode(difference: Difference): Promise<void> {
    const { path } = difference;
    const target = targetOf(difference);
    const wanted = difference[sourceOf(difference)] as Found;
    const set = async () => this.#parts[target].setMode(path, wanted.mode);
    difference[target] = await (target === "user"
      ? this.#recorded(
          path,
          difference.user,
          () => wanted,
          (note) => note().then(set),
        )
      : set());
    this.#settle(path, difference.user, difference.copy);
  }

  async #bringIn(difference: Difference): Promise<void> {
    const { path, copy: there } = difference;
    const { user, copy, rules } = this.#parts;
    const cloned = isInDependencies(path) && !rules.inspects(path);
    using own = user.read(path, cloned);
    if (!cloned && isDatabase(own)) this.#refuseIfOpen(path);
    const { content, masked } = cloned ? { content: own, masked: false } : await rules.admit(path, own);
    let placed: Found | undefined;
    if (content?.id && there && isSame(content, there)) placed = there;
    else if (content && !there && !this.#options.worked) placed = await copy.create(path, content, cloned);
    else if (content || there) placed = await this.#replace(difference, content, cloned);
    this.#settle(path, this.#asRead("user", path, own), placed, masked);
  }

  async #bringHome(difference: Difference): Promise<void> {
    const { path } = difference;
    using own = this.#parts.copy.read(path);
    this.#parts.user.checkRoom(own.size);
    if (isDatabase(own)) this.#refuseIfOpen(path);
    const content = await this.#parts.rules.release(path, own);
    if (typeof content === "string") {
      difference.verdict = "hold";
      return this.#keep(difference, content);
    }
    const placed = await this.#replace(difference, content);
    this.#settle(path, placed, this.#asRead("copy", path, own));
  }

  /** A file that changed while it was read is read again at the next look. */
  #asRead(side: SideName, path: TreePath, { found, size, id }: Content & { found: Found }): Found {
    const isTorn = found.size > WHOLE_BYTES && this.#parts[side].find(path)?.stamp !== found.stamp;
    return Object.assign(found, { size, id, young: found.young || isTorn });
  }

  async #replace(difference: Difference, content: Content | undefined, cloned = false): Promise<Found | undefined> {
    const { path } = difference;
    const target = targetOf(difference);
    const [side, expected] = [this.#parts[target], difference[target]];
    if (expected && difference.verdict !== "withhold" && holdsDatabase(side, path)) this.#refuseIfOpen(path);
    if (target === "user") {
      return this.#recorded(
        path,
        expected,
        () => content,
        (before) => side.replace(path, { expected, content, before }),
      );
    }
    // The copy has the only bytes of what a run left there.
    const { begun } = this.#options;
    const left = begun?.of(path).at(-1)?.after;
    if (begun && left && expected && !isInDependencies(path) && !begun.objects.has(left))
      await begun.objects.store(side, path);
    return side.replace(path, { expected, content, cloned });
  }

  /** Has `change` call `note` before it touches the user's path, which stores their version and then the step. */
  async #recorded<T>(
    path: TreePath,
    there: Found | undefined,
    after: () => Content | Found | undefined,
    change: (note: () => Promise<void>) => Promise<T>,
  ): Promise<T> {
    const log = this.#options.record()?.changes;
    const earlier = log?.of(path) ?? [];
    let stored: Change["before"];
    const note = async () => {
      // What the same run brought home earlier is not the user's.
      if (log && there && !isFolder(there) && !(earlier.length > 0 && isSame(earlier.at(-1)?.after, there))) {
        const isKnown = log.objects.has(there);
        const entry = isKnown ? there : await log.objects.store(this.#parts.user, path, true);
        if (!isKnown) stored = entry;
        if (there.id && there.id !== entry.id) throw failure("changed");
        there.id = entry.id;
      }
      const next = after();
      log?.add({ path, before: there && plainEntry(there), after: next && plainEntry(next) });
    };
    try {
      return await change(note);
    } catch (error) {
      if (log && log.of(path) !== earlier && log.of(path).length + earlier.length > 0) log.set(path, earlier);
      // It may be a second name of the user's file, which stays.
      if (stored) log?.objects.remove(stored);
      throw error;
    }
  }

  #agree({ path, user, copy, agreed }: Difference): void {
    const touched = (["user", "copy"] as const).filter(
      (side) => ({ user, copy })[side]?.stamp !== agreed?.[`${side}Stamp`],
    );
    const isSameFile = user?.kind === "file" && copy?.kind === "file" && !agreed?.note;
    if (isSameFile && touched.length === 1 && Math.abs(user.mtimeMs - copy.mtimeMs) > SAME_TIME_MS) {
      const [from, to, side] = touched[0] === "user" ? [user, copy, "copy" as const] : [copy, user, "user" as const];
      if (side === "copy" || this.#options.worked) this.#parts[side].touch(path, to, from.mtimeMs);
      to.young = true;
    }
    this.#settle(path, user, copy, agreed?.note === "masked" && !isSame(user, copy));
  }

  #settle(path: TreePath, user: Found | undefined, copy: Found | undefined, masked = false): void {
    const { agreed, waiting } = this.#parts;
    const conflicts = this.#conflictsAt(path);
    const isReleased =
      this.#options.worked ||
      isSame(waiting.of(path).at(-1)?.after, user) ||
      waiting.of(path).at(-1)?.waits?.state === "dropped";
    if (conflicts.length < waiting.of(path).length && isReleased) waiting.set(path, conflicts);
    const [users, copys] = [versionOf(user), versionOf(copy)];
    const stamps = isFolder(user)
      ? [user, copy].map((folder) => (isInDependencies(path) ? UNKNOWN_STAMP : (folder?.ino ?? ABSENT)))
      : [stampOf(user), stampOf(copy)];
    const [userStamp, copyStamp] = stamps as [number, number];
    agreed.set(
      path,
      (user ?? copy) && {
        user: users,
        copy: users === copys ? users : copys,
        userStamp,
        copyStamp,
        note: masked ? "masked" : undefined,
      },
    );
  }
}
