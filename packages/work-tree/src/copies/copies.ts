import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { isLocked, makeOwnFolder, tryLock, UntrustedFolder } from "@postern/system";
import { UsageMarks } from "../git/folders/usage-marks.ts";
import { foldersIn } from "../git/trusted-files.ts";
import { type About, type CopyPolicy, copiesFolder, copiesIn, readAbout, readOpenRecord } from "./about.ts";
import { Copy, type CopyParts } from "./copy.ts";
import { admissionOf } from "./policy-rules.ts";

export interface CopiesParts extends Omit<CopyParts, "folder" | "wanted"> {
  root: string;
  place: Omit<CopyParts["wanted"], "policy">;
  /** The same for a watcher and for those that can take its durable sandboxes over. */
  watcher: string | undefined;
}

/** A copy that this process owns. */
export interface OwnedCopy {
  copy: Copy;
  /** Keeps it for the durable sandboxes that work there, even when this process has gone. */
  marks: UsageMarks;
  release(): Promise<void>;
}

const marksOf = (folder: string, watcher?: string) => new UsageMarks(join(folder, "at-work"), watcher);

const isUnfinished = (folder: string, about: About): boolean => about.worked || readOpenRecord(folder) !== undefined;

/** The copies of one work tree. Each has one owning process and one policy. */
export class Copies {
  readonly #parts: CopiesParts;
  readonly #folder: string;
  /** By policy. */
  readonly #current = new Map<string, OwnedCopy>();
  readonly #owned = new Set<OwnedCopy>();

  constructor(parts: CopiesParts) {
    this.#parts = parts;
    this.#folder = copiesFolder(parts.root, parts.place.workspace);
  }

  /** The copy for a policy: one that is free and needs no purge, or else any that is free, or else a new one. */
  for(policy: CopyPolicy): OwnedCopy {
    const key = JSON.stringify(policy);
    const known = this.#current.get(key);
    if (known?.copy.isIntact) return known;
    const existing = copiesIn(this.#folder);
    const fitting = existing.filter((folder) => readAbout(folder)?.admitted === admissionOf(policy));
    let owned: OwnedCopy | undefined;
    for (const folder of new Set([...fitting, ...existing]))
      owned ??= this.#take(folder, { ...this.#parts.place, policy });
    for (let number = 0; !owned; number++)
      owned = this.#take(join(this.#folder, `${number}`), { ...this.#parts.place, policy });
    this.#current.set(key, owned);
    return owned;
  }

  /** The copy in this folder. One that an earlier watcher left to a durable sandbox keeps the policy that it had. */
  at(folder: string): OwnedCopy | undefined {
    const own = [...this.#owned].findLast(({ copy }) => copy.folder === folder);
    const about = own ? undefined : readAbout(folder);
    const owned = own ?? (about && this.#take(folder, about, true));
    if (about && owned) this.#current.set(JSON.stringify(about.policy), owned);
    return owned;
  }

  /** Lends each copy in which a killed process has left work, and the `others`. */
  async eachUnfinished(others: string[], finish: (copy: Copy) => Promise<void>): Promise<void> {
    for (const folder of copiesIn(this.#folder)) {
      const about = readAbout(folder);
      const owned =
        about && (isUnfinished(folder, about) || others.includes(folder)) ? this.#take(folder, about) : undefined;
      if (owned) await finish(owned.copy).finally(owned.release);
    }
  }

  async close(): Promise<void> {
    for (const owned of this.#owned) await owned.release();
  }

  #take(
    folder: string,
    { workspace, workPath, owner, policy }: CopyParts["wanted"],
    rejoining = false,
  ): OwnedCopy | undefined {
    const { watcher } = this.#parts;
    const marks = marksOf(folder, watcher);
    if ([...this.#owned].some(({ copy }) => copy.folder === folder) || (marks.hasDurable && !rejoining))
      return undefined;
    makeOwnFolder(folder);
    const lock = tryLock(join(folder, "lock"), watcher === undefined ? {} : { heir: watcher });
    if (!lock) return undefined;
    try {
      const copy = new Copy({ ...this.#parts, folder, wanted: { workspace, workPath, owner, policy } });
      const release = async () => {
        this.#owned.delete(owned);
        await copy.close().finally(() => lock[Symbol.dispose]());
      };
      const owned = { copy, marks, release };
      this.#owned.add(owned);
      return owned;
    } catch (error) {
      lock[Symbol.dispose]();
      throw error;
    }
  }
}

/** A copy on disk, for `postern prune`. */
export interface StoredCopy {
  path: string;
  workspace: string;
  lastUsed: Date;
  inUse: boolean;
  /** It may have work that has not come home. */
  unfinished: boolean;
}

const isInUse = (folder: string): boolean => isLocked(join(folder, "lock")) || marksOf(folder).hasDurable;

/** All that lie under a record root. */
export function listCopies(root: string): StoredCopy[] {
  return foldersIn(join(root, "copies"))
    .flatMap(copiesIn)
    .flatMap((path) => {
      const about = readAbout(path);
      if (!about) return [];
      const lastUsed = statSync(join(path, "about.json")).mtime;
      return {
        path,
        workspace: about.workspace,
        lastUsed,
        inUse: isInUse(path),
        unfinished: isUnfinished(path, about),
      };
    });
}

/** Returns false, and removes nothing, while it is in use. */
export function removeCopy(path: string): boolean {
  if (!existsSync(path) || marksOf(path).hasDurable) return !existsSync(path);
  using lock = tryLock(join(path, "lock"));
  if (!lock) return false;
  using folder = new UntrustedFolder(path, { encoding: "latin1" });
  // What was agreed goes first, so that a removal that is cut short leaves nothing that reads as deletions.
  for (const name of ["agreed.jsonl", "tree", ...folder.list()]) if (name !== "lock") folder.removeTree(name);
  return true;
}
