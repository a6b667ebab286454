import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";

export const idOf = (bytes: Buffer): string => createHash("sha256").update(bytes).digest("hex");

/** Bytes by their SHA-256, each in a plain file that only the user can read. One process writes at a time. */
export class Objects {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  pathOf(id: string): string {
    return join(this.folder, id);
  }

  put(bytes: Buffer): string {
    const id = idOf(bytes);
    const path = this.pathOf(id);
    // A write that was cut short has another size.
    if (statSync(path, { throwIfNoEntry: false })?.size === bytes.length) return id;
    const draft = join(this.folder, "draft");
    writeFileSync(draft, bytes, { mode: 0o600 });
    renameSync(draft, path);
    return id;
  }

  get(id: string): Buffer {
    const path = this.pathOf(id);
    let fault = "is damaged";
    try {
      const bytes = readFileSync(path);
      if (idOf(bytes) === id) return bytes;
    } catch (error) {
      fault = `cannot be read (${codeOf(error)})`;
    }
    throw new PosternError("not_found", `the snapshot's copy ${quote(path)} ${fault}`);
  }

  putJson(value: unknown): string {
    return this.put(Buffer.from(JSON.stringify(value)));
  }

  getJson<T>(id: string): T {
    return JSON.parse(this.get(id).toString());
  }

  keepOnly(ids: Set<string>): void {
    for (const name of readdirSync(this.folder)) if (!ids.has(name)) rmSync(join(this.folder, name));
  }
}
