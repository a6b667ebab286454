import type { GitFiles } from "../git-files.ts";
import { isId, isRefName, type Refs, targetOf } from "./ref-plan.ts";

const MAX_PACKED_BYTES = 256 * 1024 * 1024;
const MAX_LOG_BYTES = 64 * 1024 * 1024;
const MOST_DETACHED = 100;
const ID = /^(?!0+$)([0-9a-f]{40}|[0-9a-f]{64})$/;

/** The refs of a private git folder, read and written as the plain files that every version of git knows. */
export class InsideRefs {
  readonly #folder: GitFiles;

  constructor(folder: GitFiles) {
    this.#folder = folder;
  }

  /** A ref whose file is damaged gets its value from `base` back, so that it is not taken for deleted. */
  all(base: Refs): Refs {
    // Loose ones first: `git pack-refs` writes the packed file before it deletes them.
    const loose = ["HEAD", ...this.#folder.files("refs").filter(isRefName)].map((name) => ({
      name,
      text: this.#folder.text(name),
    }));
    const refs = this.#packed();
    for (const { name, text } of loose) {
      const value = text === undefined ? refs.get(name) : (parse(text) ?? base.get(name));
      if (value) refs.set(name, value);
      if (value && text !== undefined && !parse(text)) this.swap(name, undefined, value);
    }
    return refs;
  }

  get(name: string): string | undefined {
    const text = this.#folder.text(name);
    return text === undefined ? this.#packed().get(name) : parse(text);
  }

  /** The commits in the stash. */
  stashes(): string[] {
    const lines = this.#folder.text("logs/refs/stash")?.split("\n") ?? [];
    return lines.map((line) => line.split(" ")[1] ?? "").filter((id) => ID.test(id));
  }

  /** The commits at which a detached HEAD was left for another place, the latest first. */
  leftDetached(): string[] {
    const fits = (this.#folder.stat("logs/HEAD")?.size ?? 0) <= MAX_LOG_BYTES;
    const log = (fits && this.#folder.text("logs/HEAD", MAX_LOG_BYTES)) || "";
    const left = [...log.matchAll(/^(\w+) [^\t\n]*\tcheckout: moving from \1 to /gm)].map(([, id = ""]) => id);
    return [...new Set(left.reverse())].filter((id) => ID.test(id)).slice(0, MOST_DETACHED);
  }

  /** Writes many at once into a folder that has none. */
  seed(refs: Refs): void {
    const packs = ([name, value]: [string, string]) => name !== "HEAD" && isId(value);
    this.#pack(new Map([...refs].filter(packs)));
    for (const ref of refs) if (!packs(ref)) this.#folder.write(ref[0], { bytes: `${ref[1]}\n` });
  }

  /** Changes a ref as git would: under its lock, and only from the value expected. Returns whether it did. */
  swap(name: string, expected: string | undefined, value: string | undefined): boolean {
    const folder = this.#folder;
    return folder.locked(name, () => {
      const found = this.get(name);
      if (found !== expected && found !== undefined) return false;
      if (value === undefined) return this.#delete(name);
      if (folder.stat(name)?.isDirectory() && folder.files(name).length > 0) return false;
      folder.write(name, { bytes: `${value}\n` });
      return true;
    });
  }

  #delete(name: string): boolean {
    return this.#folder.locked("packed-refs", () => {
      const packed = this.#packed();
      if (packed.delete(name)) this.#pack(packed);
      for (const path of [name, `logs/${name}`]) if (this.#folder.stat(path)?.isFile()) this.#folder.remove(path);
      return true;
    });
  }

  #packed(): Refs {
    const lines = this.#folder.text("packed-refs", MAX_PACKED_BYTES)?.split("\n") ?? [];
    const pairs = lines.map((line) => line.split(" "));
    return new Map(pairs.flatMap(([id = "", name = ""]) => (ID.test(id) && isRefName(name) ? [[name, id]] : [])));
  }

  /** With no header, git sorts the lines and peels the tags itself. */
  #pack(refs: Refs): void {
    this.#folder.write("packed-refs", { bytes: [...refs].map(([name, id]) => `${id} ${name}\n`).join("") });
  }
}

function parse(text: string): string | undefined {
  const value = text.trim();
  return ID.test(value) || isRefName(targetOf(value) ?? "") ? value : undefined;
}
