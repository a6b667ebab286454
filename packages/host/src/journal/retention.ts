import { rmSync, writeFileSync } from "node:fs";
import type { JournalSettings } from "@postern/settings";
import { SWEEP_EVERY_MS, sweep } from "./expiry.ts";
import { liveFile } from "./layout.ts";

/** The journal may grow by this share of `keepBytes` between two sweeps. */
const SLACK = 1 / 16;

/** Marks a session as live while it is served, and sweeps the journal's folder in the background. */
export class Retention {
  readonly #folder: string;
  readonly #live: string;
  readonly #settings: JournalSettings;
  readonly #onError: (error: unknown) => void;
  readonly #timer = setInterval(() => this.tend(), SWEEP_EVERY_MS).unref();
  #sweeping = Promise.resolve();
  #queued = false;
  #grown = 0;

  constructor(folder: string, session: string, settings: JournalSettings, onError: (error: unknown) => void) {
    this.#folder = folder;
    this.#live = liveFile(folder, session);
    this.#settings = settings;
    this.#onError = onError;
    this.#mark();
  }

  grew(bytes: number): void {
    const { keepBytes } = this.#settings;
    this.#grown += bytes;
    if (keepBytes > 0 && this.#grown > keepBytes * SLACK) this.tend();
  }

  tend(): void {
    if (this.#queued) return;
    this.#queued = true;
    this.#sweeping = this.#sweeping
      .then(() => {
        this.#queued = false;
        this.#grown = 0;
        this.#mark();
        return sweep(this.#folder, this.#settings);
      })
      .catch(this.#onError);
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#sweeping;
    rmSync(this.#live, { force: true });
  }

  #mark(): void {
    try {
      writeFileSync(this.#live, "", { mode: 0o600 });
    } catch (error) {
      this.#onError(error);
    }
  }
}
