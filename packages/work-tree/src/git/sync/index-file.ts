import { rmSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "@postern/system";
import { fields } from "../blobs.ts";
import { Git } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import type { Pair } from "./pair.ts";
import type { Staging } from "./staging.ts";

const MAX_INDEX_BYTES = 512 * 1024 * 1024;
/** A sandbox can put a FIFO where git reads attributes. */
const REFRESH_MS = 60_000;
const EMPTY_BLOB =
  / (e69de29bb2d1d6434b8b29ae775ad8c2e48c5391|473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813) /;

export type IndexBytes = NonNullable<ReturnType<GitFiles["read"]>>;

/** A path's lines of `MODE ID STAGE`, which are several in a conflict. Paths are bytes, held as Latin-1. */
export type Entries = Map<string, { stages: string[]; absent: boolean; assumed?: boolean }>;

export const readIndex = (folder: GitFiles): IndexBytes | undefined => folder.read("index", MAX_INDEX_BYTES);
const isEmptyBlob = (line: string): boolean => EMPTY_BLOB.test(line);
export const stagesIn = (entries: Entries, path: string): string => entries.get(path)?.stages.join() ?? "";
/** The blobs that lines of `MODE ID STAGE` name. */
export const blobsIn = (stages: string[]): string[] =>
  stages.flatMap((stage) => (stage.startsWith("160000 ") ? [] : stage.split(" ").slice(1, 2)));
export const asBytes = (path: string): string => Buffer.from(path).toString("latin1");
export const isUnder = (folders: string[], path: string): boolean =>
  folders.some((folder) => isWithin(asBytes(folder), path));

export const changedPaths = (before: Entries, now: Entries): string[] =>
  [...new Set([...before.keys(), ...now.keys()])].filter((path) => stagesIn(before, path) !== stagesIn(now, path));

/** A copy of an index in the staging folder, where git can read and change it without any work tree. */
export class IndexFile {
  readonly env: { GIT_INDEX_FILE: string };
  readonly #staging: Staging;
  readonly #folder: GitFiles;
  readonly #name: string;
  #mtime: Date | undefined;

  constructor(staging: Staging, name: string) {
    this.#staging = staging;
    this.#folder = new GitFiles(staging.path);
    this.#name = `index-${name}`;
    this.env = { GIT_INDEX_FILE: join(staging.path, this.#name) };
    rmSync(`${this.env.GIT_INDEX_FILE}.lock`, { force: true });
  }

  /** `from` is the git folder that it came from, which has the other half of a split index. */
  fill(index: IndexBytes | undefined, from?: GitFiles): this {
    this.#mtime = index?.mtime;
    if (index) this.#folder.write(this.#name, { ...index, mode: 0o644 });
    else this.#folder.remove(this.#name);
    for (const { name } of from?.list(".") ?? []) {
      const shared = /^sharedindex\.[0-9a-f]+$/.test(name) && from?.read(name, MAX_INDEX_BYTES);
      if (shared) this.#folder.write(name, shared);
    }
    return this;
  }

  /** It keeps the time of the original, so that git still doubts the entries that it doubted there. */
  read(): IndexBytes | undefined {
    const index = this.#folder.read(this.#name, MAX_INDEX_BYTES);
    return index && { ...index, mtime: this.#mtime ?? index.mtime };
  }

  /** Leaves out what `git add --intent-to-add` made, which would otherwise pass for an empty file. */
  async entries(): Promise<Entries> {
    const entries: Entries = new Map();
    const listed = await this.#list(["ls-files", "--stage", "-v", "-z"]);
    for (const line of listed) {
      const tab = line.indexOf("\t");
      const path = line.slice(tab + 1);
      const stages = [...(entries.get(path)?.stages ?? []), line.slice(2, tab)];
      entries.set(path, { stages, absent: /^s/i.test(line), assumed: /^[a-z]/.test(line) });
    }
    const empty = listed.filter(isEmptyBlob);
    if (empty.length === 0) return entries;
    const nothing = await this.#staging.git.text(["hash-object", "-t", "tree", "/dev/null"]);
    const real = new Set(
      await this.#list(["diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", nothing]),
    );
    for (const path of empty.map((line) => line.slice(line.indexOf("\t") + 1)))
      if (!real.has(path)) entries.delete(path);
    return entries;
  }

  /** Makes these paths as they are in `source`. Git drops any that it would not check out, such as one in `.git`. */
  async take(paths: string[], source: Entries, idLength: number): Promise<void> {
    const removals = paths.map((path) => `0 ${"0".repeat(idLength)}\t${path}`);
    const additions = paths.flatMap((path) => source.get(path)?.stages.map((stage) => `${stage}\t${path}`) ?? []);
    await this.#update(["--index-info"], [...removals, ...additions]);
  }

  /** Tells git whether these tracked paths are left out of the work tree on purpose. */
  markAbsent(paths: string[], absent: boolean): Promise<void> {
    return this.#update([absent ? "--skip-worktree" : "--no-skip-worktree", "--stdin"], paths);
  }

  markAssumed(paths: string[], assumed: boolean): Promise<void> {
    return this.#update([assumed ? "--assume-unchanged" : "--no-assume-unchanged", "--stdin"], paths);
  }

  /** Gives the entries the stat data of their files in `top`. It reads only the files whose data does not fit. */
  async refresh(top: string): Promise<void> {
    const git = new Git({ gitDir: this.#staging.path, workTree: top, ownConfig: true });
    const args = ["update-index", "--no-split-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"];
    await git.bytes(args, { env: this.env, accept: [1], timeoutMs: REFRESH_MS });
  }

  /** Neither split nor sparse, so that it stands alone and an older git can read it. */
  async makePlain(): Promise<void> {
    await this.#staging.git.text(["update-index", "--no-split-index", "--force-write-index"], { env: this.env });
  }

  async #list(args: string[]): Promise<string[]> {
    return fields(await this.#staging.git.bytes(args, { env: this.env }));
  }

  async #update(args: string[], records: string[]): Promise<void> {
    if (records.length === 0) return;
    const input = Buffer.from(records.map((record) => `${record}\0`).join(""), "latin1");
    await this.#staging.git.text(["update-index", "--no-split-index", "-z", ...args], { env: this.env, input });
  }
}

/** What Postern writes in its lock on the user's index, by which the next watcher knows one that a killed watcher left. */
const holderOf = ({ store }: Pair): string => `postern ${store}\n`;

export function clearOwnIndexLock(pair: Pair): void {
  const [folder, holder] = [new GitFiles(pair.repository.gitDir), holderOf(pair)];
  const isOwn = folder.stat("index.lock")?.size === Buffer.byteLength(holder) && folder.text("index.lock") === holder;
  if (isOwn) folder.remove("index.lock");
}

/** Keeps the user's git from committing between the move of a branch and that of the index. False when git has the lock. */
export async function withIndexLock(pair: Pair, change: () => Promise<boolean>): Promise<boolean> {
  const folder = new GitFiles(pair.repository.gitDir, pair.owner);
  if (!folder.lock("index", holderOf(pair))) return false;
  try {
    return await change();
  } finally {
    folder.remove("index.lock");
  }
}
