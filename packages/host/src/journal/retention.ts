import { lstatSync, rmSync, writeFileSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { tolerate } from "@postern/protocol";
import type { JournalSettings } from "@postern/settings";
import { shareOwner } from "@postern/system";
import { liveFile, recordingFolder, sessionOf, stampOf, transcriptFile } from "./layout.ts";

const DAY_MS = 24 * 60 * 60 * 1000;
/** How often a watcher marks its session as live, and applies retention. */
const APPLY_EVERY_MS = 10 * 60 * 1000;
const LIVE_FOR_MS = 3 * APPLY_EVERY_MS;

/** Files that are kept or removed together. */
export interface Item {
  paths: string[];
  bytes: number;
  modifiedMs: number;
  /** Counts towards the total, but stays. */
  inUse?: boolean;
}

type Rules = Pick<JournalSettings, "keepDays" | "keepBytes">;

/** What has to go: whatever is too old, and then the oldest until the rest fits. */
export function expired(items: Item[], { keepDays, keepBytes }: Rules, nowMs: number): Item[] {
  let total = items.reduce((sum, { bytes }) => sum + bytes, 0);
  return items
    .toSorted((one, other) => one.modifiedMs - other.modifiedMs)
    .filter(({ bytes, modifiedMs, inUse }) => {
      const tooOld = keepDays > 0 && nowMs - modifiedMs > keepDays * DAY_MS;
      const goes = !inUse && (tooOld || (keepBytes > 0 && total > keepBytes));
      if (goes) total -= bytes;
      return goes;
    });
}

// Another watcher may be removing files too, so anything can vanish.
const namesIn = (folder: string): Promise<string[]> =>
  readdir(folder).catch((error) => tolerate("ENOENT", "ENOTDIR")(error) ?? []);

function fileItem(path: string): Item {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return { paths: [path], bytes: stats?.size ?? 0, modifiedMs: stats?.mtimeMs ?? 0 };
}

/**
 * Each part of a long transcript stands alone. The rest of a finished session is one item; of a live one the
 * transcript stays, and each recording stands alone too.
 */
async function itemsOf(folder: string, session: string, names: Set<string>, nowMs: number): Promise<Item[]> {
  const [live, recorded] = [liveFile(folder, session), recordingFolder(folder, session)];
  const transcript = fileItem(transcriptFile(folder, session));
  const parts: Item[] = [];
  const recordings: Item[] = [];
  for (const name of names.has(session) ? (await namesIn(recorded)).sort() : []) {
    (stampOf(name) === undefined ? recordings : parts).push(fileItem(join(recorded, name)));
  }
  const isLive = names.has(basename(live)) && nowMs - fileItem(live).modifiedMs < LIVE_FOR_MS;
  if (isLive) return [...parts, { ...transcript, inUse: true }, ...recordings];
  const bytes = recordings.reduce((sum, recording) => sum + recording.bytes, transcript.bytes);
  // A crash just after a split leaves parts and no transcript.
  const modifiedMs = parts.reduce((latest, part) => Math.max(latest, part.modifiedMs), transcript.modifiedMs);
  return [...parts, { paths: [recorded, live, ...transcript.paths], bytes, modifiedMs }];
}

/** Applies retention to a journal's folder. It touches only names that a watcher makes. */
export async function removeExpired(folder: string, rules: Rules): Promise<void> {
  if (rules.keepDays === 0 && rules.keepBytes === 0) return;
  const names = new Set(await namesIn(folder));
  const items: Item[] = [];
  for (const session of new Set([...names].flatMap((name) => sessionOf(name) ?? []))) {
    for (const item of await itemsOf(folder, session, names, Date.now())) items.push(item);
  }
  for (const { paths } of expired(items, rules, Date.now())) {
    for (const path of paths) await rm(path, { recursive: true, force: true });
  }
}

/** The journal may grow by this share of `keepBytes` before retention is applied again. */
const SLACK = 1 / 16;

/** Marks a session as live while it is served, and removes what has expired in the background. */
export class Retention {
  readonly #folder: string;
  readonly #live: string;
  /** Has the time at which any watcher last applied retention. */
  readonly #applied: string;
  readonly #settings: JournalSettings;
  readonly #onError: (error: unknown) => void;
  readonly #timer = setInterval(() => this.apply(), APPLY_EVERY_MS).unref();
  #applying = Promise.resolve();
  #queued = false;
  #grown = 0;

  constructor(folder: string, session: string, settings: JournalSettings, onError: (error: unknown) => void) {
    this.#folder = folder;
    this.#live = liveFile(folder, session);
    this.#applied = `${folder}.retained`;
    this.#settings = settings;
    this.#onError = onError;
    this.#mark(this.#live);
  }

  grew(bytes: number): void {
    const { keepBytes } = this.#settings;
    this.#grown += bytes;
    if (keepBytes > 0 && this.#grown > keepBytes * SLACK) this.apply();
  }

  /** Each short run would otherwise look at every session that is kept. */
  applyIfDue(): void {
    if (Math.abs(Date.now() - fileItem(this.#applied).modifiedMs) > APPLY_EVERY_MS) this.apply();
  }

  apply(): void {
    if (this.#queued) return;
    this.#queued = true;
    this.#applying = this.#applying
      .then(() => {
        this.#queued = false;
        this.#grown = 0;
        this.#mark(this.#live);
        this.#mark(this.#applied);
        return removeExpired(this.#folder, this.#settings);
      })
      .catch(this.#onError);
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#applying;
    rmSync(this.#live, { force: true });
  }

  #mark(file: string): void {
    try {
      writeFileSync(file, "", { mode: 0o600 });
      shareOwner(file);
    } catch (error) {
      this.#onError(error);
    }
  }
}
