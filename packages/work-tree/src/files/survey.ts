import { setImmediate } from "node:timers/promises";
import { debugFailure } from "@postern/protocol";
import { type Change, type ChangeLog, isSame } from "../history/change-log.ts";
import type { Agreed, AgreedTree, SideName } from "./agreed.ts";
import { entryOf, type Found, lastingStamp, UNKNOWN_STAMP, versionOf } from "./entry.ts";
import { disposableKind, isGitName, isInDependencies } from "./names.ts";
import type { Rules } from "./rules.ts";
import { isOwnName, isRace, type Side } from "./side.ts";
import { childOf, nameOf, parentOf, type TreePath } from "./tree-path.ts";
import { Turns } from "./turns.ts";
import {
  type Contents,
  type Facts,
  isFolder,
  NOTHING,
  type Verdict,
  verdictBeneath,
  verdictOn,
  verdictOnFolder,
} from "./verdict.ts";

const SIDES = ["user", "copy"] as const;
const NEVER_AGREED = { user: NOTHING, copy: NOTHING };
const LINKED_WORKTREE = /^gitdir: .*\/worktrees\/[^/]+\/?\s*$/;
/** Asking for one name takes as long as listing this many. */
const NAMES_A_LOOKUP = 20;
/** The stamp of a name that a side lacks. */
export const ABSENT = -1;

/** The two sides, and all that decides between them. */
export interface SyncParts extends Record<SideName, Side> {
  agreed: AgreedTree;
  rules: Rules;
  /** The changes that have not come home. */
  waiting: ChangeLog;
  /** An ignored folder with more than this stays out. */
  most: { bytes: number; names: number };
  /** Called before a folder is listed, and after one is made. */
  watch(side: SideName, folder: TreePath): void;
}

export interface SurveyOptions {
  /** The sides on which something may have changed. The other is looked at only where one has. */
  sides: readonly SideName[];
  /** A sandbox may have worked in the copy since the two last agreed on everything. */
  worked: boolean;
  /** Among dependencies, a folder whose own stamp is unchanged is taken at its word. */
  quick?: boolean | undefined;
  /** The rules have changed. */
  stale?: boolean | undefined;
}

/** A path on which the sides must be brought to agree. */
export interface Difference extends Record<SideName, Found | undefined> {
  path: TreePath;
  verdict: Verdict;
  agreed: Agreed | undefined;
  /** Why it is held, or would be if it had no conflict. */
  held: string | undefined;
}

/** The names in one side of a folder. */
interface Listing {
  all(): Set<string>;
  has(name: string): boolean;
}

type Listings = Record<SideName, Listing>;

/** Finds where the sides differ from what they agreed on, and gives each such path its verdict. It changes neither. */
export class Survey {
  /** Each folder comes before what is in it. */
  readonly differences: Difference[] = [];
  /** What could not be looked at. `home`: a sandbox's work may lie there. */
  readonly failures = new Map<TreePath, { way: "in" | "home"; error: unknown }>();
  readonly hidden: TreePath[] = [];
  /** Ignored folders that are too large. */
  readonly omitted: TreePath[] = [];
  /** The linked worktrees that sandboxes have made. Their files stay in the copy. */
  readonly worktrees = new Set<TreePath>();
  /** The folders that hold a `.git`. */
  readonly repositories = new Set<TreePath>();
  readonly #parts: SyncParts;
  readonly #options: SurveyOptions;
  readonly #turns: Turns;
  /** The side that is being read, for an error's message. */
  #reading: SideName = "user";

  constructor(parts: SyncParts, options: SurveyOptions) {
    this.#parts = parts;
    this.#options = options;
    this.#turns = new Turns(parts);
  }

  /** Throws when the top of a side cannot be listed. */
  async everything(): Promise<this> {
    await this.#visit("", this.#parts.agreed.top, { user: true, copy: true });
    return this;
  }

  /** These paths, and all that lies beneath them. */
  async only(paths: Iterable<TreePath>): Promise<this> {
    const shared = new Map<TreePath, boolean>([["", true]]);
    const isShared = (folder: TreePath): boolean => {
      if (!shared.has(folder)) {
        const isThere = (side: SideName) => this.#parts[side].find(folder)?.kind === "folder";
        shared.set(
          folder,
          isShared(parentOf(folder)) && this.#parts.agreed.get(folder)?.children !== undefined && SIDES.every(isThere),
        );
      }
      return shared.get(folder) as boolean;
    };
    const lift = (path: TreePath): TreePath => (isShared(parentOf(path)) ? path : lift(parentOf(path)));
    const tops = new Set([...paths].map(lift));
    const isCovered = (path: TreePath): boolean =>
      path !== "" && (tops.has(parentOf(path)) || isCovered(parentOf(path)));
    const folders = new Map<TreePath, string[]>();
    for (const path of tops) {
      if (!isCovered(path) && !folders.get(parentOf(path))?.push(nameOf(path)))
        folders.set(parentOf(path), [nameOf(path)]);
    }
    for (const [folder, names] of folders) {
      const node = this.#parts.agreed.get(folder);
      const areFew = names.length * NAMES_A_LOOKUP < (node?.children?.size ?? 0);
      const listings = this.#listings(folder, { user: true, copy: true }, areFew);
      for (const name of names) await this.#examine(folder, name, node, listings, newContents());
    }
    return this;
  }

  /** Lists a side when it is first needed. A name counts only as it is spelt there, whatever else the disk answers to. */
  #listings(folder: TreePath, has: Record<SideName, boolean>, areFew = false): Listings {
    const listing = (side: SideName): Listing => {
      let names = has[side] ? undefined : new Set<string>();
      const all = () => {
        this.#reading = side;
        names ??= new Set(this.#parts[side].list(folder));
        return names;
      };
      const lookUp = (name: string) => {
        this.#reading = side;
        return this.#parts[side].has(childOf(folder, name));
      };
      return { all, has: (name) => (areFew && !names ? lookUp(name) : undefined) ?? all().has(name) };
    };
    return { user: listing("user"), copy: listing("copy") };
  }

  async #visit(
    folder: TreePath,
    node: Agreed | undefined,
    has: Record<SideName, boolean>,
    measured = false,
  ): Promise<Contents> {
    const { sides, stale, quick } = this.#options;
    for (const side of sides) if (has[side]) this.#parts.watch(side, folder);
    const [contents, listings] = [newContents(), this.#listings(folder, has)];
    const children = node?.children ?? new Map<string, Agreed>();
    const isShared = has.user && has.copy;
    const stamps = node && isShared && isInDependencies(folder) ? this.#folderStamps(folder, node) : undefined;
    if (stamps?.unchanged && quick && !stale) {
      for (const [name, child] of children) {
        if (child.children) await this.#visit(childOf(folder, name), child, has);
      }
      return contents;
    }
    const looked = isShared ? sides : SIDES;
    const names = new Set(children.keys());
    for (const side of looked) for (const name of listings[side].all()) names.add(name);
    const found = this.differences.length + this.failures.size;
    for (const name of names) {
      const agreed = children.get(name);
      if (agreed && isShared && !stale && this.#isUnchanged(folder, name, agreed, listings)) continue;
      await this.#examine(folder, name, node, listings, contents, measured);
    }
    if (node && stamps && !stamps.unchanged && found === this.differences.length + this.failures.size) {
      this.#parts.agreed.set(folder, { ...node, ...stamps.now });
    }
    return contents;
  }

  #folderStamps(folder: TreePath, node: Agreed) {
    const now = { userStamp: node.userStamp, copyStamp: node.copyStamp };
    for (const side of this.#options.sides) now[`${side}Stamp`] = lastingStamp(this.#parts[side].find(folder));
    const isKnown = (side: SideName) =>
      now[`${side}Stamp`] !== UNKNOWN_STAMP && now[`${side}Stamp`] === node[`${side}Stamp`];
    return { now, unchanged: this.#options.sides.every(isKnown) };
  }

  /** All the work of a scan that finds nothing. */
  #isUnchanged(folder: TreePath, name: string, agreed: Agreed, listings: Listings): boolean {
    if (agreed.children || agreed.note) return false;
    const path = childOf(folder, name);
    for (const side of this.#options.sides) {
      const stamp = side === "user" ? agreed.userStamp : agreed.copyStamp;
      if (!listings[side].has(name) || this.#parts[side].find(path)?.stamp !== stamp) return false;
    }
    return this.#parts.waiting.of(path).length === 0;
  }

  async #examine(
    folder: TreePath,
    name: string,
    parent: Agreed | undefined,
    listings: Listings,
    contents: Contents,
    measured = false,
  ): Promise<void> {
    if (this.#turns.isOver) await this.#turns.next();
    const path = childOf(folder, name);
    const count = this.differences.length;
    try {
      if (isGitName(name)) this.repositories.add(folder);
      const isApart = isOwnName(name) || isGitName(name) || this.#parts.rules.isApart(path);
      const verdict = isApart ? undefined : await this.#judge(path, parent?.children?.get(name), listings, measured);
      if (verdict) contents.verdicts.add(verdict);
      // Its folder is made again for the user, who cannot see what would go with it.
      if (this.worktrees.has(path)) contents.verdicts.add("home");
      if (!verdict || verdict === "withhold" || verdict === "agree") contents.fixed ||= listings.user.has(name);
    } catch (error) {
      this.differences.length = count;
      const hasWork =
        this.#reading === "copy" || (this.#options.worked && this.#mayHaveWork(path, parent?.children?.get(name)));
      this.failures.set(path, { way: hasWork ? "home" : "in", error });
      contents.fixed = true;
      contents.verdicts.add(isRace(error) || this.#reading === "user" ? "agree" : "hold");
    }
  }

  /** Whether the copy may have changed at or beneath a path, going by its stamps alone. */
  #mayHaveWork(path: TreePath, agreed: Agreed | undefined): boolean {
    const { copy } = this.#parts;
    try {
      const found = copy.find(path);
      if (!found || !agreed) return Boolean(found ?? agreed?.copy);
      if (found.kind !== "folder") return found.stamp !== agreed.copyStamp;
      const names = new Set([...copy.list(path), ...(agreed.children?.keys() ?? [])]);
      return [...names].some(
        (name) => !isGitName(name) && this.#mayHaveWork(childOf(path, name), agreed.children?.get(name)),
      );
    } catch (error) {
      return debugFailure("looking for a sandbox's work")(error) ?? true;
    }
  }

  /** Undefined for a path that is no business of the sync's. */
  async #judge(
    path: TreePath,
    agreed: Agreed | undefined,
    listings: Listings,
    measured: boolean,
  ): Promise<Verdict | undefined> {
    const { rules, waiting } = this.#parts;
    const { sides, stale, worked } = this.#options;
    const find = (side: SideName) => (listings[side].has(nameOf(path)) ? this.#parts[side].find(path) : undefined);
    // Most folders are as they were, and then a side that has not changed is not even listed.
    const isAsAgreed = (side: SideName) => versionOf(find(side)) === agreed?.[side];
    if (agreed?.children && isFolder(agreed.copy) && !stale && sides.length === 1 && sides.every(isAsAgreed)) {
      await this.#visit(path, agreed, { user: true, copy: true });
      return "agree";
    }
    const [user, copy] = [find("user"), find("copy")];
    if (agreed?.note === "omitted" && user && !stale) return void this.omitted.push(path);
    const hidden = (!agreed || agreed.note || stale) && rules.isHidden(path, listings.user.all);
    if (hidden && user) this.hidden.push(path);
    const linked = agreed?.children?.size || hidden ? undefined : this.#sideWithWorktree(path, user, copy);
    if (linked) {
      if (linked === "copy") this.worktrees.add(path);
      // Its folder may have crossed a moment before it became one.
      if (agreed?.children) this.#parts.agreed.set(path, undefined);
      return undefined;
    }
    const difference: Difference = { path, verdict: "agree", agreed, user, copy, held: undefined };
    const known = agreed?.note === "omitted" ? undefined : agreed;
    const waits = waiting.of(path).findLast((change) => change.waits?.state !== "conflict");
    const isWaiting = waits !== undefined && (await this.#isStill(difference, waits));
    const isKeptOut = stale && isWaiting && (hidden || (await rules.withholds(path)));
    if (isKeptOut && waits.waits?.state === "held") {
      // As a conflict it needs no file in the copy, and so outlasts the next look at this path.
      const aside: Change = {
        ...waits,
        waits: { state: "conflict", reason: "it is now kept from sandboxes", run: waits.waits.run },
      };
      waiting.set(
        path,
        waiting.of(path).map((change) => (change === waits ? aside : change)),
      );
    }
    const isJudged = user?.kind !== "folder" && (!isInDependencies(path) || rules.inspects(path));
    const facts: Facts = {
      ...(await this.#versions(difference, known)),
      agreed: known ?? NEVER_AGREED,
      hidden: Boolean(hidden),
      stale: Boolean(stale) && isJudged,
      // What is held is stored too, so a stricter policy can take it out of the copy.
      worked: isWaiting ? waits.waits?.state === "held" && !isKeptOut : worked,
    };
    if (facts.copy !== facts.agreed.copy && facts.worked) {
      const isSecret = hidden || known?.note === "masked";
      difference.held = isWaiting
        ? waits.waits?.reason
        : isSecret
          ? "yours is kept from sandboxes"
          : rules.reasonToHold(path, difference.copy);
      Object.assign(facts, { held: difference.held !== undefined, disposable: disposableKind(path) });
    }
    const place = this.differences.push(difference);
    const has = { user: isFolder(facts.user), copy: isFolder(facts.copy) };
    difference.verdict = verdictOn(facts);
    if (!hidden && (user || (has.copy && difference.verdict !== "agree"))) {
      const isNew = user !== undefined && !known && !measured && !isInDependencies(path);
      const isLarge = isNew && (has.user ? await this.#isLarge(path) : user.size > this.#parts.most.bytes);
      if (isLarge && (await rules.isIgnored(path))) {
        this.differences.pop();
        this.omitted.push(path);
        this.#parts.agreed.set(path, { user: facts.user, copy: NOTHING, userStamp: 0, copyStamp: 0, note: "omitted" });
        return undefined;
      }
      if (has.user || has.copy) await this.#descend(difference, facts, known, measured || (isNew && !isLarge));
    }
    if (isSettled(difference, facts) && !waits && this.differences.length === place) this.differences.pop();
    return difference.verdict;
  }

  /** Decides what lies in a folder, and then the folder by that. Its own difference is the last so far. */
  async #descend(difference: Difference, facts: Facts, known: Agreed | undefined, measured: boolean): Promise<void> {
    const [{ path }, place] = [difference, this.differences.length];
    const has = { user: isFolder(facts.user), copy: isFolder(facts.copy) };
    const contents = await this.#visit(path, known, has, measured);
    if (has.user !== has.copy) difference.verdict = verdictOnFolder(facts, contents);
    const inner = has.user && difference.verdict !== "hold" ? [] : this.differences.slice(place);
    if (difference.verdict === "hold") difference.held ??= inner.find(({ held }) => held)?.held;
    for (const one of has.user ? [] : inner) {
      one.verdict = verdictBeneath(one.verdict, difference.verdict);
      if (one.verdict === "hold") one.held ??= difference.held;
    }
  }

  /** Whether the copy has what was held there. */
  async #isStill(difference: Difference, { after, waits }: Change): Promise<boolean> {
    const { path, copy } = difference;
    if (copy && after?.id && copy.kind === after.kind && copy.size === after.size) {
      this.#reading = "copy";
      difference.copy = copy.stamp === waits?.stamp ? { ...copy, id: after.id } : await this.#parts.copy.identify(path);
    }
    return isSame(difference.copy, after);
  }

  /** Reads a file only when its stamp is new, and its size leaves room for doubt. */
  async #versions(difference: Difference, agreed: Agreed | undefined): Promise<Record<SideName, string>> {
    const versions = { ...NEVER_AGREED };
    for (const side of SIDES) {
      let found = difference[side];
      const [before, other] = [entryOf(agreed?.[side] ?? NOTHING), difference[side === "user" ? "copy" : "user"]];
      if (found && found.kind !== "folder" && agreed && found.stamp === agreed[`${side}Stamp`]) {
        found.id = before?.id;
        versions[side] = agreed[side];
        continue;
      }
      const mayEqual = [before, other].some((entry) => entry?.kind === found?.kind && entry?.size === found?.size);
      this.#reading = side;
      if (found && found.kind !== "folder" && !found.id && mayEqual)
        found = await this.#parts[side].identify(difference.path);
      difference[side] = found;
      versions[side] = versionOf(found);
    }
    return versions;
  }

  /** A linked worktree's `.git` file leads into a git folder that the other side does not have. */
  #sideWithWorktree(path: TreePath, user: Found | undefined, copy: Found | undefined): SideName | undefined {
    const pointer = childOf(path, ".git");
    return SIDES.find((side) => {
      if ({ user, copy }[side]?.kind !== "folder" || this.#parts[side].find(pointer)?.kind !== "file") return false;
      this.#reading = side;
      using content = this.#parts[side].read(pointer);
      return LINKED_WORKTREE.test(content.bytes?.toString() ?? "");
    });
  }

  async #isLarge(top: TreePath): Promise<boolean> {
    const { user, most } = this.#parts;
    let [bytes, names] = [0, 0];
    const folders = [top];
    for (const folder of folders) {
      if (isInDependencies(folder)) continue;
      if (folders.length % 100 === 0) await setImmediate();
      for (const name of listOrNothing(user, folder)) {
        const found = user.find(childOf(folder, name));
        if (found?.kind === "folder") folders.push(childOf(folder, name));
        bytes += found?.size ?? 0;
        if (++names > most.names || bytes > most.bytes) return true;
      }
    }
    return false;
  }
}

const newContents = (): Contents => ({ verdicts: new Set(), fixed: false });

/** The survey that follows reports a folder that cannot be listed. */
function listOrNothing(side: Side, folder: TreePath): string[] {
  try {
    return side.list(folder);
  } catch (error) {
    return debugFailure("measuring a folder")(error) ?? [];
  }
}

/** Whether there is nothing to carry, and nothing new to remember. */
function isSettled({ path, verdict, agreed, user, copy }: Difference, facts: Facts): boolean {
  if (verdict === "withhold") return !agreed && !copy;
  if (verdict !== "agree" || facts.user !== facts.agreed.user || facts.copy !== facts.agreed.copy) return false;
  if (agreed && isFolder(agreed.user)) {
    return isInDependencies(path) || (agreed.userStamp === user?.ino && agreed.copyStamp === (copy?.ino ?? ABSENT));
  }
  return !agreed || (agreed.userStamp === (user?.stamp ?? ABSENT) && agreed.copyStamp === (copy?.stamp ?? ABSENT));
}
