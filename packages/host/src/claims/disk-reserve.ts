import { closeSync, ftruncateSync } from "node:fs";
import { codeOf, debugFailure } from "@postern/protocol";
import { type Folder, writeAll } from "@postern/system";

const NAME = ".reserve";
const RESERVE_BYTES = 256 * 1024;
const STEP_BYTES = 8 * 1024;

/** Keeps some of the mailbox's disk back, so that answers and beats can still be published when it fills. */
export class DiskReserve {
  readonly #folder: Folder;
  #fd: number | undefined;
  #bytes = 0;

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  /** Makes a change to the mailbox, drawing on the reserve if it must. */
  drawOn(change: () => unknown): void {
    for (;;) {
      try {
        change();
        return;
      } catch (error) {
        if (!["ENOSPC", "EDQUOT"].includes(codeOf(error) ?? "") || this.#fd === undefined || !this.#bytes) throw error;
        this.#bytes = Math.max(0, this.#bytes - STEP_BYTES);
        ftruncateSync(this.#fd, this.#bytes);
      }
    }
  }

  /** Fills the reserve, if it was drawn on and there is room to spare. */
  replenish(): void {
    if (this.#bytes === RESERVE_BYTES) return;
    try {
      if (this.#folder.freeBytes < 2 * RESERVE_BYTES) return;
      this.release();
      this.#fd = this.#folder.recreate(NAME);
      writeAll(this.#fd, Buffer.alloc(RESERVE_BYTES, " "));
      this.#bytes = RESERVE_BYTES;
    } catch (error) {
      // The next beat tries again.
      debugFailure("filling the reserve")(error);
    }
  }

  release(): void {
    if (this.#fd === undefined) return;
    closeSync(this.#fd);
    this.#fd = undefined;
    this.#bytes = 0;
    this.#folder.remove(NAME);
  }
}
