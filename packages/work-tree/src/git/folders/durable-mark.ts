import { mkdirSync, rmSync, utimes } from "node:fs";
import { join } from "node:path";
import { digest, readJson, statOf, writeJson } from "../trusted-files.ts";

const PREFIX = "durable-";

export const isDurableMark = (name: string): boolean => name.startsWith(PREFIX);

/** How much longer the sandboxes behind a mark can go on with no watcher. Negative once they have ended themselves. */
export const timeLeft = (path: string): number =>
  (statOf(path)?.mtimeMs ?? 0) + (readJson<{ orphanMs: number }>(path)?.orphanMs ?? 0) - Date.now();

/** Stands for a watcher's durable sandboxes in one place, since they go on working when its process is gone. */
export class DurableMark {
  /** The same for each watcher that can take those sandboxes over. */
  readonly name: string;
  readonly #folder: string;
  #sandboxes = 0;

  constructor(folder: string, watcher: string) {
    this.#folder = folder;
    this.name = PREFIX + digest(watcher);
  }

  get #path(): string {
    return join(this.#folder, this.name);
  }

  add(orphanMs: number): void {
    mkdirSync(this.#folder, { recursive: true });
    writeJson(this.#path, { orphanMs });
    this.#sandboxes++;
  }

  /** One has ended. One that is left to the next watcher stays counted. */
  remove(): void {
    this.#sandboxes--;
    this.clearIfUnused();
  }

  renew(): void {
    if (this.#sandboxes > 0) utimes(this.#path, new Date(), new Date(), () => {});
  }

  clearIfUnused(): void {
    if (this.#sandboxes === 0) rmSync(this.#path, { force: true });
  }
}
