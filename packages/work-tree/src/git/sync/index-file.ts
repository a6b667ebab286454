import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Git } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { type Entries, readEntries } from "../index-entries.ts";
import type { Staging } from "./staging.ts";

const MAX_INDEX_BYTES = 512 * 1024 * 1024;
const EMPTY_BLOB =
  / (e69de29bb2d1d6434b8b29ae775ad8c2e48c5391|473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813) /;

export type IndexBytes = NonNullable<ReturnType<GitFiles["read"]>>;

export const readIndex = (folder: GitFiles): IndexBytes | undefined => folder.read("index", MAX_INDEX_BYTES);

/** A copy of an index in the staging folder, where git can read and change it without any work tree. */
export class IndexFile {
  readonly git: Git;
  readonly #folder: GitFiles;
  readonly #name: string;
  #mtime: Date | undefined;

  constructor({ path, git }: Staging, name = "next") {
    this.#folder = new GitFiles(path);
    this.#name = `index-${name}`;
    this.git = git.with({ index: join(path, this.#name) });
    rmSync(join(path, `${this.#name}.lock`), { force: true });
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
    const entries = await readEntries(this.git);
    const empty = [...entries].flatMap(([path, { rows }]) => (EMPTY_BLOB.test(rows) ? path : []));
    if (empty.length === 0) return entries;
    const nothing = await this.git.text(["hash-object", "-t", "tree", "/dev/null"]);
    const flags = ["--cached", "--ita-invisible-in-index", "--name-only", "-z"];
    const real = new Set(await this.git.records(["diff-index", ...flags, nothing]));
    for (const path of empty) if (!real.has(path)) entries.delete(path);
    return entries;
  }
}
