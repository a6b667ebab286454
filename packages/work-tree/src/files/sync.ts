import { join } from "node:path";
import type { Change, ChangeLog } from "../history/change-log.ts";
import { AgreedTree, type SideName } from "./agreed.ts";
import { Carrier, type CarryOptions, type Obstacle } from "./carrier.ts";
import { versionOf } from "./entry.ts";
import { Events } from "./events.ts";
import { isInDependencies } from "./names.ts";
import { changedSince } from "./recent.ts";
import type { Rules } from "./rules.ts";
import { isOwnName, isRace, Side, type SideOptions } from "./side.ts";
import { type Difference, Survey, type SyncParts } from "./survey.ts";
import { childOf, nameOf, type TreePath } from "./tree-path.ts";

const BOTH = ["user", "copy"] as const;
const MOST_CHANGED = 10_000;
/** A pass is run again this often for the paths that changed under it. */
const ROUNDS = 3;
const MANY_DELETIONS = 100;

export interface SyncOptions {
  workspace: string;
  /** The copy's own folder. It holds `tree`, `drafts` and what the sides agreed on. */
  folder: string;
  owner: SideOptions["owner"];
  composes?: boolean | undefined;
  rules: Rules;
  waiting: ChangeLog;
  most: SyncParts["most"];
  /** Something has changed at this path, or anywhere. */
  onChange?(path: TreePath | undefined): void;
}

export interface PassOptions extends Pick<CarryOptions, "record" | "begun" | "atWork" | "worked" | "done"> {
  /** These sides are scanned whole, whatever their events say. */
  scan?: readonly SideName[] | undefined;
  /** Among dependencies, a scan takes an unchanged folder at its word. */
  quick?: boolean | undefined;
  stale?: boolean | undefined;
  /** For a pass in the midst of a command: whether a changed path is left for a later one. */
  defers?(path: TreePath): boolean;
  /**
   * Gets what is about to cross, and calls `carry` unless it must wait. A reason that is given to `carry` turns away
   * what would come home.
   */
  cross(differences: Difference[], carry: (turnedAway?: string) => Promise<void>): Promise<void>;
}

/** What a pass found and did. */
export interface Passed {
  hidden: TreePath[];
  omitted: TreePath[];
  worktrees: TreePath[];
  repositories: Set<TreePath>;
  kept: Change[];
}

/** Keeps the user's folder and a copy in step, one pass at a time. Its owner says when. */
export class FileSync {
  readonly events: Events;
  /** The paths that could not cross. Each pass at a command's start or end tries them again. */
  readonly obstacles = new Map<TreePath, Obstacle>();
  readonly #parts: SyncParts;
  readonly #changed = new Set<TreePath>();
  /** They are looked at between commands only. */
  readonly #later = new Set<TreePath>();
  /** What was held in the midst of a command. Its notice waits for the end, so that it spoils no program's screen. */
  readonly #untold = new Map<TreePath, Passed["kept"][number]>();
  #lostEvents = false;
  #eventsThisTurn = 0;
  #events = 0;
  /** While a copy is filled in which nobody works, its events are only echoes. Its new folders are watched afterwards. */
  #unwatched: TreePath[] | undefined;

  constructor({ workspace, folder, owner, composes, rules, waiting, most, onChange }: SyncOptions) {
    const agreed = new AgreedTree(folder);
    const user = new Side(workspace, { owner, composes, journal: (intent) => agreed.journal("user", intent) });
    const drafts = join(folder, "drafts");
    const copy = new Side(join(folder, "tree"), { owner, drafts, journal: (intent) => agreed.journal("copy", intent) });
    this.events = new Events({ user, copy }, folder, (path, side) => {
      if (side === "copy" && this.#unwatched) return;
      this.#notice(path);
      onChange?.(path);
    });
    const watch = (side: SideName, path: TreePath) => {
      if (side === "copy" && this.#unwatched) this.#unwatched.push(path);
      else this.events.watch(side, path);
    };
    this.#parts = { user, copy, agreed, rules, waiting, most, watch };
    if (agreed.unfinished) {
      using side = this.#parts[agreed.unfinished.side];
      side.recover(agreed.unfinished.intent);
      agreed.journal(agreed.unfinished.side, undefined);
    }
  }

  get sides(): Record<SideName, Side> {
    return this.#parts;
  }

  /** Whether events have told of anything that a pass in the midst of a command would look at. */
  get hasNews(): boolean {
    return this.#lostEvents || this.#changed.size > 0;
  }

  /** Whether a pass at a command's start or end would have nothing to look at, as far as events tell. */
  get isCalm(): boolean {
    return !this.hasNews && this.#later.size + this.obstacles.size === 0;
  }

  masked(): ReturnType<AgreedTree["masked"]> {
    return this.#parts.agreed.masked();
  }

  /** Has the next pass take a file that the copy lacks for a new one of the user's. */
  readmit(path: TreePath): void {
    if (this.#parts.copy.find(path)) return;
    this.#parts.agreed.set(path, undefined);
    this.#changed.add(path);
  }

  /** Has the next pass look at a path. */
  reconsider(path: TreePath): void {
    this.#changed.add(path);
  }

  /**
   * Scans a side for all that has changed since a time, and has the next pass look at that. The side is watched from
   * then on. Returns false when only a pass that scans can tell. `apart` are the paths where nothing crosses.
   */
  async scanSince(side: SideName, since: number, apart: TreePath[]): Promise<boolean> {
    const { agreed, waiting } = this.#parts;
    using folder = this.#parts[side];
    if (folder.composes || !this.events.isComplete(side)) return false;
    for (const path of agreed.folders()) if (!this.events.watches(side, path)) this.events.watch(side, path);
    const omitted = [...agreed.noted].filter((path) => agreed.get(path)?.note === "omitted");
    const paths = await changedSince(folder.root, since, [...apart, ...omitted]);
    for (const path of paths ?? []) {
      const [node, found] = [agreed.get(path), path ? folder.findExactly(path) : undefined];
      if (
        !path ||
        (node?.children &&
          found?.kind === "folder" &&
          node[`${side}Stamp`] === found.ino &&
          node[side] === versionOf(found))
      ) {
        // The same folder, so whatever has changed deeper in it is listed by itself.
        const names = new Set(folder.list(path));
        for (const name of node?.children?.keys() ?? []) if (!names.delete(name)) names.add(name);
        for (const name of names) this.#changed.add(childOf(path, name));
      } else this.#changed.add(path);
    }
    for (const path of [...agreed.noted, ...waiting.all().map(({ path }) => path)]) this.#changed.add(path);
    return paths !== undefined;
  }

  /** Forgets what was agreed if none of it is left in the copy, which then reads as new and not as deleted. */
  forgetIfEmptied(): boolean {
    const { agreed, copy, waiting } = this.#parts;
    const names = [...(agreed.top.children ?? [])].filter(([, { copy }]) => copy).map(([name]) => name);
    const isHeldAsDeleted = (name: string) =>
      waiting.of(name).some(({ after, waits }) => waits?.state === "held" && !after);
    if (names.every(isHeldAsDeleted) || names.some((name) => copy.find(name))) return false;
    agreed.clear();
    this.#lostEvents = true;
    return true;
  }

  /** Throws when the top of a side cannot be listed, or `cross` throws. */
  async pass(options: PassOptions): Promise<Passed> {
    const passed: Passed = { hidden: [], omitted: [], worktrees: [], repositories: new Set(), kept: [] };
    const isLive = options.defers !== undefined;
    if (!isLive) for (const path of [...this.#later, ...this.obstacles.keys()]) this.#changed.add(path);
    if (!isLive) this.#later.clear();
    using _user = this.#parts.user;
    using _copy = this.#parts.copy;
    let again = await this.#round(options, passed, this.#take(options));
    for (let round = 1; round < ROUNDS && !isLive && again.length > 0; round++) {
      again = await this.#round({ ...options, scan: [] }, passed, again);
    }
    this.#parts.agreed.compact();
    return { ...passed, kept: this.#toTell(passed.kept, isLive) };
  }

  #toTell(kept: Passed["kept"], isLive: boolean): Passed["kept"] {
    const isHeld = ({ waits }: Passed["kept"][number]) => waits?.state === "held";
    for (const change of kept.filter(isHeld)) this.#untold.set(change.path, change);
    const held = isLive
      ? []
      : [...this.#untold.values()].filter(({ path }) => this.#parts.waiting.of(path).some(isHeld));
    if (!isLive) this.#untold.clear();
    return [...held, ...kept.filter((change) => !isHeld(change))];
  }

  close(): void {
    this.events.close();
    this.#parts.agreed.close();
  }

  #notice(path: TreePath | undefined): void {
    this.#events++;
    if (this.#eventsThisTurn++ === 0) {
      setImmediate(() => {
        this.#eventsThisTurn = 0;
      });
    }
    this.#lostEvents ||=
      path === undefined || this.#eventsThisTurn > this.events.burst || this.#changed.size > MOST_CHANGED;
    if (path !== undefined && !this.#lostEvents && !isOwnName(nameOf(path))) this.#changed.add(path);
  }

  #take({ defers }: PassOptions): TreePath[] {
    const paths = [...this.#changed].filter((path) => !defers?.(path));
    for (const path of paths) this.#changed.delete(path);
    return paths;
  }

  /** Returns the paths that changed under it. */
  async #round(options: PassOptions, passed: Passed, paths: TreePath[]): Promise<TreePath[]> {
    const { worked, stale, defers } = options;
    const [lost, events] = [this.#lostEvents, this.#events];
    const sides = lost ? BOTH : (options.scan ?? []);
    this.#lostEvents = false;
    let isDone = false;
    try {
      // Events on the side that is not scanned still count, so those paths follow in a round of their own.
      const survey = await (sides.length > 0
        ? new Survey(this.#parts, { sides, worked, stale, quick: options.quick && !lost }).everything()
        : new Survey(this.#parts, { sides: BOTH, worked }).only(paths));
      const rest = sides.length === 1 || (sides.length > 0 && options.quick) ? paths : [];
      const waits = ({ path, verdict }: Difference) =>
        verdict !== "in" && verdict !== "agree" && isInDependencies(path);
      const due = survey.differences.filter((one) => !defers || !waits(one));
      for (const one of defers ? survey.differences : [])
        if (waits(one) || one.verdict === "hold") this.#later.add(one.path);
      const deletions = due.filter(({ verdict, copy }) => verdict === "home" && !copy).length;
      // Whoever is emptying the copy shows by the end whether it is a sandbox.
      if (defers && deletions >= MANY_DELETIONS && events !== this.#events) return [];
      await options.cross(due, async (turnedAway) => {
        const carrier = await this.#carry(due, { ...options, turnedAway });
        for (const path of paths) this.obstacles.delete(path);
        for (const { path } of due) this.obstacles.delete(path);
        for (const [path, obstacle] of [...survey.failures, ...carrier.obstacles]) this.obstacles.set(path, obstacle);
        for (const name of ["hidden", "omitted", "worktrees"] as const)
          passed[name] = [...passed[name], ...survey[name]];
        for (const path of survey.repositories) passed.repositories.add(path);
        passed.kept = passed.kept.concat(carrier.kept);
        isDone = true;
      });
      const raced = [...this.obstacles].flatMap(([path, { error }]) => (isRace(error) ? path : []));
      if (defers) for (const path of rest) this.#changed.add(path);
      return isDone ? [...rest, ...raced] : [];
    } finally {
      this.#lostEvents ||= !isDone && (lost || sides.length > 0);
      if (!isDone) for (const path of paths) this.#changed.add(path);
    }
  }

  async #carry(differences: Difference[], options: CarryOptions & Pick<PassOptions, "defers">): Promise<Carrier> {
    this.#unwatched = options.atWork ? undefined : [];
    const done = (difference: Difference, ms: number) => {
      const { path, verdict, user, copy } = difference;
      if (!user && !copy) this.events.forget(path);
      // What a program writes through a mapping of the file raises no event.
      if (options.defers && verdict === "home" && copy && this.#later.size < MOST_CHANGED) this.#later.add(path);
      options.done?.(difference, ms);
    };
    try {
      return await new Carrier(this.#parts, { ...options, done }).carry(differences);
    } finally {
      for (const path of this.#unwatched ?? []) this.events.watch("copy", path);
      this.#unwatched = undefined;
    }
  }
}
