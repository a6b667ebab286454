import { type FSWatcher, lstatSync, realpathSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { DRAFT_PREFIX, debugFailure, tolerate } from "@postern/protocol";
import type { Conversation } from "./conversation.ts";
import { typeOf } from "./entries.ts";
import { FilteredFolder, shownPath, type Tree } from "./walk.ts";

/** The least time between two looks, in which the events of one save come together. */
const GATHER_MS = 20;
/** The least time between two scans of everything, and how many times its own length a scan is followed by none. */
const SCAN_EVERY_MS = 2000;
const REST_AFTER_SCAN = 50;
/** After this many events the queue may have overflowed, of which Node says nothing. Linux holds 16,384 by default. */
const FLOOD = 8192;

interface Entry {
  type: string;
  /** Differs once a file has changed. */
  stamp: string;
}

interface Watched {
  entries: Map<string, Entry>;
  watcher?: FSWatcher | undefined;
}

function entryAt(place: string): Entry | undefined {
  try {
    const stats = lstatSync(place);
    const content = stats.isDirectory() ? "" : `${stats.ino} ${stats.size} ${stats.mtimeMs}`;
    return { type: typeOf(stats), stamp: `${stats.mode} ${content}` };
  } catch (error) {
    return tolerate("ENOENT", "ENOTDIR", "EACCES")(error);
  }
}

/**
 * Reports how a tree differs from the last look at it. Events only say where to look soon: their queue overflows, the
 * system limits how many folders have them, and some shares have none. So everything is also scanned now and then.
 */
class Watch {
  readonly #tree: Tree;
  /** For a watch on one file, its name in `#tree.start`. */
  readonly #only: string | undefined;
  readonly #folders = new Map<string, Watched>();
  /** By folder, the names that events have given since the last look. */
  readonly #hints = new Map<string, Set<string | null>>();
  #eventsSinceScan = 0;
  #changes: object[] = [];
  #hinted = new AbortController();

  constructor(tree: Tree) {
    const isFolder = lstatSync(tree.start).isDirectory();
    this.#tree = isFolder ? tree : { ...tree, start: dirname(tree.start), includeIgnored: true };
    this.#only = isFolder ? undefined : basename(tree.start);
    // A folder that cannot be listed is an error now, and later only has nothing in it.
    FilteredFolder.at(this.#tree).entries();
  }

  /** Runs until the request is stopped. */
  async report(conversation: Conversation): Promise<void> {
    const { stopped } = conversation;
    stopped.addEventListener("abort", () => this.#hinted.abort());
    let scanAt = 0;
    try {
      while (!stopped.aborted) {
        const isFirst = scanAt === 0;
        this.#hinted = new AbortController();
        if (performance.now() >= scanAt || this.#eventsSinceScan >= FLOOD) {
          const began = performance.now();
          this.#eventsSinceScan = 0;
          await this.#look(FilteredFolder.at(this.#tree), true, stopped);
          scanAt = performance.now() + Math.max(SCAN_EVERY_MS, (performance.now() - began) * REST_AFTER_SCAN);
        }
        const lookedAt = performance.now();
        for (const start of [...this.#hints.keys()]) {
          if (this.#hints.has(start)) await this.#look(FilteredFolder.at({ ...this.#tree, start }), false, stopped);
        }
        const lines = isFirst ? [{ event: "ready" }] : this.#changes;
        this.#changes = [];
        const text = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
        if (text) await conversation.send(Buffer.from(text));
        const lookedMs = performance.now() - lookedAt;
        const idleMs = Math.max(0, scanAt - performance.now());
        await sleep(idleMs, undefined, { signal: this.#hinted.signal }).catch(tolerate("ABORT_ERR"));
        await sleep(Math.max(GATHER_MS, lookedMs), undefined, { signal: stopped });
      }
    } catch (error) {
      if (!stopped.aborted) throw error;
    } finally {
      for (const { watcher } of this.#folders.values()) watcher?.close();
    }
  }

  /** Compares one folder, and those in it that are new, or with `all` every one. */
  async #look(folder: FilteredFolder, all: boolean, stopped: AbortSignal): Promise<void> {
    await setImmediate(undefined, { signal: stopped });
    const { place } = folder;
    const before = this.#folders.get(place);
    const named = this.#hints.get(place);
    this.#hints.delete(place);
    // Anew each time, since this may be another folder of the same name, and first, so that no write falls between.
    const watcher = this.#subscribe(place);
    before?.watcher?.close();
    const entries = this.#entriesOf(folder);
    this.#folders.set(place, { entries, watcher });
    for (const [name, old] of before?.entries ?? []) {
      if (entries.get(name)?.type !== old.type) this.#removed(`${place}/${name}`, old);
    }
    for (const [name, entry] of entries) {
      const old = before?.entries.get(name);
      const isNew = old?.type !== entry.type;
      const isFolder = entry.type === "directory";
      // A file can change twice within one tick of its clock, so an event counts even where the stamp is the same.
      if (isNew || old?.stamp !== entry.stamp || (!isFolder && named?.has(name))) {
        this.#note(isNew ? "created" : "changed", `${place}/${name}`, entry);
      }
      if (isFolder && !this.#only && (all || isNew)) await this.#look(folder.enter(name), all, stopped);
    }
  }

  #entriesOf(folder: FilteredFolder): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    try {
      // A link may have taken the place of this folder, or of one above it.
      if (folder.place && realpathSync.native(folder.place) !== folder.place) return entries;
      for (const name of this.#only ? [this.#only] : folder.entries().map(({ name }) => name)) {
        const entry = !name.startsWith(DRAFT_PREFIX) && entryAt(`${folder.place}/${name}`);
        if (entry) entries.set(name, entry);
      }
    } catch (error) {
      tolerate("ENOENT", "ENOTDIR", "ELOOP", "EACCES")(error);
    }
    return entries;
  }

  #subscribe(place: string): FSWatcher | undefined {
    const failed = debugFailure("asking for a folder's events");
    try {
      return watch(`${place}/`, (_, name) => {
        this.#hints.set(place, (this.#hints.get(place) ?? new Set()).add(name));
        this.#eventsSinceScan++;
        this.#hinted.abort();
      }).on("error", failed);
    } catch (error) {
      return failed(error);
    }
  }

  #removed(place: string, entry: Entry): void {
    const folder = this.#folders.get(place);
    folder?.watcher?.close();
    this.#folders.delete(place);
    this.#hints.delete(place);
    for (const [name, inner] of folder?.entries ?? []) this.#removed(`${place}/${name}`, inner);
    this.#note("removed", place, entry);
  }

  #note(event: string, place: string, { type }: Entry): void {
    this.#changes.push({ event, path: shownPath(this.#tree, place), type });
  }
}

/** Writes a line for each change beneath a folder, or to one file, after a first line that says `ready`. */
export const watchTree = (tree: Tree, conversation: Conversation): Promise<void> =>
  new Watch(tree).report(conversation);
