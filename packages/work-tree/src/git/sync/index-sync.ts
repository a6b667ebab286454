import { join, relative } from "node:path";
import { debugFailure } from "@postern/protocol";
import { realPath } from "@postern/system";
import { isUnder, toTreePath } from "../../files/tree-path.ts";
import type { Given } from "../blobs.ts";
import { objectionOf, READ_TREE_MS } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import {
  blobsIn,
  type Entries,
  givenIn,
  type IndexChange,
  indexChanges,
  markEntries,
  pathsIn,
  refreshEntries,
  rowsIn,
  setEntries,
} from "../index-entries.ts";
import { isOn } from "../repository/config-file.ts";
import { digest } from "../trusted-files.ts";
import { type IndexBytes, IndexFile, readIndex } from "./index-file.ts";
import type { Agreed, Pair } from "./pair.ts";
import type { Staging } from "./staging.ts";

const digestOf = (index: IndexBytes | undefined): string => (index ? digest(index.bytes) : "none");

const isInAny = (folders: string[], path: string): boolean =>
  folders.some((folder) => isUnder(toTreePath(folder), path));

/** The user's entries with those that are held in their places. One that the user has staged anew stays theirs. */
function withHeld(user: Entries, held: IndexChange[]): Entries {
  const entries = new Map(user);
  for (const [path, before, after] of held) {
    if (rowsIn(user, path) !== before) continue;
    if (after) entries.set(path, { ...user.get(path), rows: after });
    else entries.delete(path);
  }
  return entries;
}

/** One round of making the two indexes agree. Entries that the sandbox changed come home, unless the user changed them too. */
export class IndexSync {
  /** What `merged` changes in the user's index. */
  changes: IndexChange[] = [];
  /** What waits for the user. `merged` brings it up to date. */
  held: IndexChange[];
  /** Whether the sandbox's change of a path must wait. */
  holds: (path: string) => boolean = () => false;
  readonly #pair: Pair;
  readonly #staging: Staging;
  readonly #agreed: Agreed;
  readonly #hostFolder: GitFiles;
  readonly #inside: IndexBytes | undefined;
  readonly #base: IndexFile;
  /** The user's side is still what the sandbox's index was made from. */
  readonly #wasLent: boolean;
  #host: IndexBytes | undefined;
  #insideEntries: Entries | undefined;
  /** The sandbox's changes that are to come home. */
  #coming: IndexChange[] = [];
  /** The sandbox's index must be replaced, whatever the user's entries are. */
  #spoilt: boolean;

  constructor(pair: Pair, staging: Staging, agreed: Agreed, held: IndexChange[]) {
    this.held = held;
    this.#pair = pair;
    this.#staging = staging;
    this.#agreed = agreed;
    this.#hostFolder = new GitFiles(pair.repository.gitDir, pair.owner);
    this.#host = pair.checkout ? undefined : readIndex(this.#hostFolder);
    this.#inside = readIndex(pair.inside);
    this.#base = new IndexFile(staging, "base");
    this.#wasLent = this.#hostDigest === agreed.hostIndex;
    const isMarked = `${agreed.hidden}` === `${pair.hidden}` && `${agreed.masked ?? []}` === `${pair.masked}`;
    this.#spoilt = !this.#inside || agreed.insideIndex === undefined || !isMarked;
  }

  /** The entries that are to come home. */
  get given(): Given[] {
    return this.#coming.flatMap(([path, , after]) => (after ? givenIn(after) : { path, mode: "0", id: "0" }));
  }

  get changedInside(): boolean {
    const { insideIndex } = this.#agreed;
    return !this.#pair.checkout && Boolean(this.#inside && insideIndex) && digestOf(this.#inside) !== insideIndex;
  }

  /** Finds the entries that are to come home, and returns the objects that they need. */
  async findChanges(): Promise<string[]> {
    if (!this.changedInside) return [];
    const copy = new IndexFile(this.#staging, "inside").fill(this.#inside, this.#pair.inside);
    const listed = await Promise.all([this.#base.entries(), copy.entries()]).catch(objectionOf);
    if (typeof listed === "string") {
      this.#pair.notice("the sandbox's index is damaged, so it was replaced by yours");
      this.#spoilt = true;
      return [];
    }
    const [base, inside] = listed;
    this.#insideEntries = inside;
    this.#coming = indexChanges(base, inside);
    if (this.#coming.length === 0) return [];

    const host = this.#wasLent ? base : withHeld(await this.#copyOfHost().entries(), this.held);
    const blobs = () => this.#coming.flatMap(([, , after]) => blobsIn(after));
    const types = await this.#staging.typesOf(blobs());
    const isSound = (id: string) =>
      types.get(id) === "blob" || (types.get(id) === "missing" && this.#staging.mayLackBlobs);
    this.#only(([path, before, after]) => rowsIn(host, path) === before && blobsIn(after).every(isSound));
    return blobs().filter((id) => types.get(id) === "blob");
  }

  /** Their objects did not pass. */
  dropChanges(): void {
    this.#only(() => false);
  }

  /** The user's index with the sandbox's changes, or undefined when there are none. */
  async merged(): Promise<IndexBytes | undefined> {
    const inside = this.#insideEntries;
    if (!inside || this.#coming.length === 0) return undefined;
    const { config } = this.#pair.repository;
    const next = this.#copyOfHost();
    const before = await next.entries();
    const coming = new Set(this.#coming.map(([path]) => path));
    const changes = indexChanges(before, inside, coming);
    this.held = [...this.held.filter(([path]) => !coming.has(path)), ...changes.filter(([path]) => this.holds(path))];
    this.changes = changes.filter(([path]) => !this.holds(path));
    if (this.changes.length === 0) return undefined;
    await setEntries(next.git, this.changes);
    const wasAbsent = (path: string) =>
      (before.get(path) ?? (isOn(config, "core.sparsecheckout") ? inside.get(path) : undefined))?.absent;
    const absent = this.changes.flatMap(([path]) => (inside.get(path)?.absent && wasAbsent(path) ? path : []));
    await markEntries(next.git, absent, "absent");
    const index = next.read();
    return index && { ...index, mode: this.#host?.mode ?? index.mode };
  }

  /** Whether the user's index is still the one that was read. */
  get hostIsAsRead(): boolean {
    return digestOf(readIndex(this.#hostFolder)) === digestOf(this.#host);
  }

  /** Called under the lock of the user's index when there is one to write, and else just to note that none was. */
  bringHome(merged: IndexBytes | undefined): void {
    if (merged) {
      this.#hostFolder.write("index", merged);
      this.#host = merged;
    }
    if (this.#wasLent) this.#agreed.hostIndex = this.#hostDigest;
    if (this.#insideEntries) this.#agreeOn(this.#inside);
    if (this.#spoilt) this.#agreed.hostIndex = undefined;
  }

  /** What the sandbox's index should become, if it should change, as a step to take under its lock. `freely`: that costs it nothing. */
  async toLend(freely: boolean): Promise<(() => void) | undefined> {
    const { checkout, hidden, masked, prefix, inside } = this.#pair;
    const [agreed, hostIndex, seeds] = [this.#agreed, this.#hostDigest, this.#seeds];
    const isSeeded = !seeds || !this.#host || seeds.stat("index") !== undefined;
    if (checkout ? !this.#inside || `${agreed.hidden}` === `${hidden}` : hostIndex === agreed.hostIndex && isSeeded)
      return undefined;
    let next = checkout ? new IndexFile(this.#staging).fill(this.#inside, inside) : this.#copyOfHost();
    const source = await next.entries();
    const wanted = withHeld(source, this.held);
    // `git status` rewrites an index all day, and the sandbox's git fails if it meets the lock.
    if (!freely && !this.#spoilt && indexChanges(await this.#base.entries(), wanted).length === 0) {
      agreed.hostIndex = hostIndex;
      return undefined;
    }
    // The user's stat data never fits a copy, so an index whose data does gets only the entries that differ.
    const goesOn = Boolean(this.#pair.keeper?.tree.folder) && !this.#spoilt && isSeeded;
    const start = goesOn ? this.#inside : seeds && readIndex(seeds);
    if (start) next = new IndexFile(this.#staging).fill(start, inside);
    // Neither split nor sparse, so that it stands alone and an older git can read it.
    else if (this.#isSplitOrSparse) await next.git.text(["update-index", "--no-split-index", "--force-write-index"]);
    const had = start ? await next.entries() : source;
    const changes = indexChanges(had, wanted);
    await setEntries(next.git, changes);

    const [taken, paths] = [new Set(changes.map(([path]) => path)), pathsIn(wanted, "merged")];
    const isLeftOut = (path: string) => isInAny(hidden, path) || Boolean(prefix && !isInAny([prefix], path));
    const withPlaceholders = new Set(masked.map(toTreePath));
    const should = {
      absent: (path: string) =>
        isLeftOut(path) || (wanted.get(path)?.absent && !(checkout && isInAny(agreed.hidden, path))),
      // So that `git commit -a` takes no placeholders.
      assumed: (path: string) => wanted.get(path)?.assumed || withPlaceholders.has(path),
    };
    const toMark = (flag: keyof typeof should, on: boolean) =>
      paths.filter(
        (path) => Boolean(should[flag](path)) === on && Boolean(!taken.has(path) && had.get(path)?.[flag]) !== on,
      );
    for (const on of [false, true]) {
      await markEntries(next.git, toMark("absent", on), "absent", on);
      await markEntries(next.git, toMark("assumed", on), "assumed", on);
    }
    if (seeds && paths.length > 0) await this.#refresh(next);
    const index = next.read();
    // Never from a sandbox's own index, since other sandboxes start from it.
    if (index && !goesOn) seeds?.write("index", index);
    return () => {
      if (index) inside.write("index", { ...index, mode: 0o644 });
      else inside.remove("index");
      this.#agreeOn(index);
      Object.assign(agreed, { hostIndex, hidden, masked, sparse: paths.some(isLeftOut) });
    };
  }

  /** Whether the sandbox's index is still the one that was read. */
  get insideIsAsRead(): boolean {
    return digestOf(readIndex(this.#pair.inside)) === digestOf(this.#inside);
  }

  #agreeOn(index: IndexBytes | undefined): void {
    this.#base.fill(index);
    this.#agreed.insideIndex = digestOf(index);
  }

  #only(comes: (change: IndexChange) => boolean): void {
    const coming = this.#coming.filter(comes);
    this.#spoilt ||= coming.length < this.#coming.length;
    this.#coming = coming;
  }

  get #hostDigest(): string {
    return digestOf(this.#host) + (this.held.length > 0 ? digest(JSON.stringify(this.held)) : "");
  }

  get #isSplitOrSparse(): boolean {
    const isSplit = this.#hostFolder.list(".").some(({ name }) => name.startsWith("sharedindex."));
    return this.#host !== undefined && (isSplit || isOn(this.#pair.repository.config, "index.sparse"));
  }

  /** Where a copy keeps an index that fits its files, for each new git folder. Git can refresh only a whole work tree's. */
  get #seeds(): GitFiles | undefined {
    const { keeper, prefix, repository, owner } = this.#pair;
    const folder = prefix ? undefined : keeper?.tree.folder;
    return folder ? new GitFiles(folder, owner, `indexes/${digest(repository.id)}`) : undefined;
  }

  /** The sandbox's git mends what is left stale, at the cost of reading those files. */
  async #refresh(index: IndexFile): Promise<void> {
    const { tree, workspace, repository } = this.#pair;
    const top = join(realPath(tree), relative(workspace, repository.top));
    if (realPath(top) !== top) return;
    await refreshEntries(index.git.with({ workTree: top }), { timeoutMs: READ_TREE_MS }).catch(
      debugFailure("refreshing a sandbox's index"),
    );
  }

  #copyOfHost(): IndexFile {
    return new IndexFile(this.#staging).fill(this.#host, this.#hostFolder);
  }
}
