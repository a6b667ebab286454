import type { History } from "../../history/git-history.ts";
import { GitRefusal } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { isOn, valueIn } from "../repository/config-file.ts";
import { digest } from "../trusted-files.ts";
import {
  changedPaths,
  type Entries,
  type IndexBytes,
  IndexFile,
  isEmptyBlob,
  isUnder,
  readIndex,
  stagesIn,
} from "./index-file.ts";
import type { Agreed, Pair } from "./pair.ts";
import type { Staging } from "./staging.ts";

const SUBMODULE = "160000 ";

const digestOf = (index: IndexBytes | undefined): string => (index ? digest(index.bytes) : "none");

/** One round of making the two indexes agree. Entries that the sandbox changed come home, unless the user changed them too. */
export class IndexSync {
  /** What `merged` changes in the user's index: each path's lines, as `update-index --index-info -z` takes them. */
  changes: History["index"] = [];
  readonly #pair: Pair;
  readonly #staging: Staging;
  readonly #agreed: Agreed;
  readonly #hostFolder: GitFiles;
  readonly #inside: IndexBytes | undefined;
  readonly #base: IndexFile;
  #host: IndexBytes | undefined;
  #insideEntries: Entries | undefined;
  #coming: string[] = [];
  /** The sandbox's index must be replaced, whatever the user's entries are. */
  #spoilt: boolean;

  constructor(pair: Pair, staging: Staging, agreed: Agreed) {
    this.#pair = pair;
    this.#staging = staging;
    this.#agreed = agreed;
    this.#hostFolder = new GitFiles(pair.repository.gitDir, pair.owner);
    this.#host = pair.checkout ? undefined : readIndex(this.#hostFolder);
    this.#inside = readIndex(pair.inside);
    this.#base = new IndexFile(staging, "base");
    this.#spoilt = !this.#inside || agreed.insideIndex === undefined || `${agreed.hidden}` !== `${pair.hidden}`;
  }

  get changedInside(): boolean {
    const { insideIndex } = this.#agreed;
    return !this.#pair.checkout && Boolean(this.#inside && insideIndex) && digestOf(this.#inside) !== insideIndex;
  }

  /** Finds the entries that are to come home, and returns the objects that they need. */
  async findChanges(): Promise<string[]> {
    if (!this.changedInside) return [];
    const copy = new IndexFile(this.#staging, "inside").fill(this.#inside, this.#pair.inside);
    const listed = await Promise.all([this.#base.entries(), copy.entries()]).catch((error) => {
      if (!(error instanceof GitRefusal)) throw error;
      this.#pair.notice("the sandbox's index is damaged, so it was replaced by yours");
    });
    this.#spoilt ||= !listed;
    if (!listed) return [];
    const [base, inside] = listed;
    this.#insideEntries = inside;
    this.#coming = changedPaths(base, inside);
    if (this.#coming.length === 0) return [];

    const host = digestOf(this.#host) === this.#agreed.hostIndex ? base : await this.#copyOfHost().entries();
    const types = await this.#staging.typesOf(this.#coming.flatMap((path) => this.#blobsOf(path)));
    const isSound = (id: string) =>
      types.get(id) === "blob" || (types.get(id) === "missing" && this.#staging.mayLackBlobs);
    const emptied = (path: string) =>
      isUnder(this.#pair.hidden, path) && (!inside.has(path) || isEmptyBlob(stagesIn(inside, path)));
    this.#only(
      (path) => stagesIn(host, path) === stagesIn(base, path) && !emptied(path) && this.#blobsOf(path).every(isSound),
    );
    return this.#coming.flatMap((path) => this.#blobsOf(path)).filter((id) => types.get(id) === "blob");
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
    const linesOf = (entries: Entries, path: string) =>
      entries
        .get(path)
        ?.stages.map((stage) => `${stage}\t${path}\0`)
        .join("") ?? "";
    this.changes = this.#coming.map((path) => [path, linesOf(before, path), linesOf(inside, path)]);
    await next.take(this.#coming, inside, valueIn(config, "extensions.objectformat") === "sha256" ? 64 : 40);
    const wasAbsent = (path: string) =>
      (before.get(path) ?? (isOn(config, "core.sparsecheckout") ? inside.get(path) : undefined))?.absent;
    await next.markAbsent(
      this.#coming.filter((path) => inside.get(path)?.absent && wasAbsent(path)),
      true,
    );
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
      if (digestOf(this.#host) === this.#agreed.hostIndex) this.#agreed.hostIndex = digestOf(merged);
      this.#host = merged;
    }
    if (this.#insideEntries) this.#agreeOn(this.#inside);
    if (this.#spoilt) this.#agreed.hostIndex = undefined;
  }

  /** What the sandbox's index should become, if it should change, as a step to take under its lock. `freely`: that costs it nothing. */
  async toLend(freely: boolean): Promise<(() => void) | undefined> {
    const { checkout, hidden, prefix, inside, repository } = this.#pair;
    const agreed = this.#agreed;
    if (checkout ? !this.#inside || `${agreed.hidden}` === `${hidden}` : digestOf(this.#host) === agreed.hostIndex)
      return undefined;
    const copy = checkout ? new IndexFile(this.#staging, "next").fill(this.#inside, inside) : this.#copyOfHost();
    const hostIndex = digestOf(this.#host);
    // `git status` rewrites an index all day, and the sandbox's git fails if it meets the lock.
    if (
      !freely &&
      !this.#spoilt &&
      changedPaths(...(await Promise.all([this.#base.entries(), copy.entries()]))).length === 0
    ) {
      agreed.hostIndex = hostIndex;
      return undefined;
    }
    const split = this.#hostFolder.list(".").some(({ name }) => name.startsWith("sharedindex."));
    if (this.#host && (split || isOn(repository.config, "index.sparse"))) await copy.makePlain();
    const all = prefix || hidden.length + agreed.hidden.length > 0 ? [...(await copy.entries())] : [];
    const paths = all.flatMap(([path, { stages }]) => (stages[0]?.endsWith(" 0") ? path : []));
    const absent = paths.filter((path) => isUnder(hidden, path) || (prefix && !isUnder([prefix], path)));
    if (checkout)
      await copy.markAbsent(
        paths.filter((path) => isUnder(agreed.hidden, path)),
        false,
      );
    await copy.markAbsent(absent, true);
    const index = copy.read();
    return () => {
      if (index) inside.write("index", { ...index, mode: 0o644 });
      else inside.remove("index");
      this.#agreeOn(index);
      Object.assign(agreed, { hostIndex, hidden, sparse: absent.length > 0 });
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

  #only(comes: (path: string) => boolean): void {
    const coming = this.#coming.filter(comes);
    this.#spoilt ||= coming.length < this.#coming.length;
    this.#coming = coming;
  }

  #blobsOf(path: string): string[] {
    const stages = this.#insideEntries?.get(path)?.stages ?? [];
    return stages.flatMap((stage) => (stage.startsWith(SUBMODULE) ? [] : stage.split(" ").slice(1, 2)));
  }

  #copyOfHost(): IndexFile {
    return new IndexFile(this.#staging, "next").fill(this.#host, this.#hostFolder);
  }
}
