import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { tolerate } from "@postern/protocol";
import { makeOwnFolder, namesIn, shareOwner } from "@postern/system";
import { type Content, contentOf, pour, WHOLE_BYTES } from "../files/content.ts";
import { type Entry, type Found, plainEntry } from "../files/entry.ts";
import type { Side } from "../files/side.ts";
import type { TreePath } from "../files/tree-path.ts";

/** Files' bytes and links' targets, each in a plain file that is named by its SHA-256. */
export class Objects {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  pathOf(id: string): string {
    return join(this.folder, id);
  }

  has({ id }: Entry): boolean {
    return id !== undefined && fs.existsSync(this.pathOf(id));
  }

  /** Stores what a side has at a path, whatever its size. A large file that is `leaving` is kept as it is, with no copy. */
  async store(side: Side, path: TreePath, leaving = false): Promise<Entry & { found: Found }> {
    using content = side.read(path);
    const link = (draft: string) => leaving && content.size > WHOLE_BYTES && side.linkOut(path, draft);
    return { ...(await this.put(content, link)), found: content.found };
  }

  /** `link` may give the content's own file the draft's name, and then says so. */
  async put(content: Content, link?: (draft: string) => boolean): Promise<Entry> {
    makeOwnFolder(this.folder);
    const draft = join(this.folder, `draft-${randomUUID()}`);
    try {
      const linked = link?.(draft);
      const fd = linked ? undefined : fs.openSync(draft, "wx", 0o600);
      await pour(content, fd).finally(() => fd === undefined || fs.closeSync(fd));
      if (!linked) shareOwner(draft);
      fs.renameSync(draft, this.pathOf(content.id as string));
      // Renaming one name of a file to another leaves both.
      if (linked) fs.rmSync(draft, { force: true });
    } catch (error) {
      fs.rmSync(draft, { force: true });
      throw error;
    }
    return plainEntry(content);
  }

  /** Undefined when it is not stored. Whoever reads it checks its id. */
  open(entry: Entry): Content | undefined {
    try {
      const path = this.pathOf(entry.id ?? "none");
      const { size } = fs.statSync(path);
      if (size <= WHOLE_BYTES) return contentOf(entry, fs.readFileSync(path));
      const fd = fs.openSync(path, "r");
      return { ...plainEntry(entry), size, fd, [Symbol.dispose]: () => fs.closeSync(fd) };
    } catch (error) {
      return tolerate("ENOENT")(error);
    }
  }

  /** Shares another store's copy, which lies on the same disk. */
  adopt(other: Objects, entry: Entry): void {
    if (!other.has(entry) || this.has(entry)) return;
    makeOwnFolder(this.folder);
    fs.linkSync(other.pathOf(entry.id as string), this.pathOf(entry.id as string));
  }

  keepOnly(ids: (string | undefined)[]): void {
    const needed = new Set(ids);
    for (const name of namesIn(this.folder)) if (!needed.has(name)) fs.rmSync(this.pathOf(name), { force: true });
  }

  remove({ id }: Entry): void {
    if (id) fs.rmSync(this.pathOf(id), { force: true });
  }
}
