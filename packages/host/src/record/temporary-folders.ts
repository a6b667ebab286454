import { existsSync, mkdirSync, readdirSync, rmdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { openUp } from "@postern/guest";
import { debugFailure } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import { giveTo, makeSharedFolder } from "./homes.ts";

/** The homes and work trees that last only as long as one sandbox. They are in the record root, by the host's label. */
export class TemporaryFolders {
  readonly #path: string;
  readonly #owner: Owner | undefined;

  constructor(root: string, label: string, owner?: Owner) {
    this.#owner = owner;
    this.#path = join(root, "temporary", label);
  }

  provide(sandboxId: string, name: "home" | "work"): string {
    const path = join(this.#path, sandboxId, name);
    makeSharedFolder(join(path, ".."));
    if (mkdirSync(path, { recursive: true, mode: 0o700 }) && this.#owner) giveTo(this.#owner, path);
    return path;
  }

  /** Only once nothing of the sandbox runs, since it could swap a folder for a link on the way. */
  async remove(sandboxId: string): Promise<void> {
    const path = join(this.#path, sandboxId);
    if (!existsSync(path)) return;
    if (process.getuid?.() !== 0) openUp(path);
    await rm(path, { recursive: true, force: true });
  }

  /** Removes those of every sandbox but the ones named. */
  async removeAll(spared: readonly string[] = []): Promise<void> {
    if (!existsSync(this.#path)) return;
    await Promise.allSettled(readdirSync(this.#path).map((id) => spared.includes(id) || this.remove(id)));
    this.removeIfEmpty();
  }

  removeIfEmpty(): void {
    try {
      rmdirSync(this.#path);
    } catch (error) {
      // It was never needed, or a durable sandbox still has a folder there.
      debugFailure("removing the temporary folders")(error);
    }
  }
}
