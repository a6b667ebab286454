import * as fs from "node:fs";
import { codeOf } from "@postern/protocol";
import type { OpenFolder } from "../open-folder.ts";
import { type Location, openLocation } from "./location.ts";

/** Nothing that arrives becomes set-user-id, set-group-id or sticky. */
const PERMISSIONS = 0o777;

export interface Attributes {
  mode: number;
  mtime: Date;
}

interface Level {
  name: string;
  folder: OpenFolder;
  made: boolean;
  /** Set when the folder is left, since a read-only one could not be filled. */
  attributes?: Attributes;
}

function stamp(fd: number, { mode, mtime }: Attributes): void {
  fs.fchmodSync(fd, mode & PERMISSIONS);
  fs.futimesSync(fd, mtime, mtime);
}

/** Returns whether the folder is new. */
function makeFolder(place: string): boolean {
  try {
    fs.mkdirSync(place);
    return true;
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    return false;
  }
}

/** Calls what it is given with the place of a new entry. */
type AtDraft = <T>(use: (place: string) => T) => T;

/** Makes an entry at its place or, if that is taken, beside it first. What was there is replaced, never followed. */
async function put(folder: OpenFolder, name: string, create: (atDraft: AtDraft) => unknown): Promise<void> {
  const taken = folder.at(name, (place) => fs.lstatSync(place, { throwIfNoEntry: false })) !== undefined;
  const draft = taken ? `.postern-draft-${Math.random().toString(36).slice(2)}` : name;
  try {
    await create((use) => folder.at(draft, use));
    if (taken) folder.rename(draft, name);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") folder.at(draft, (place) => fs.rmSync(place, { force: true }));
    throw error;
  }
}

/** A folder that is being filled. A path is a list of plain names, and none of them is followed if it is a link. */
export class Destination {
  /** From the top down to the folder that was used last. */
  readonly #levels: Level[];

  constructor(location: Location) {
    let made = fs.mkdirSync(location.root, { recursive: true }) !== undefined;
    const folder = openLocation(location, (place) => {
      made = makeFolder(place);
    });
    this.#levels = [{ name: "", folder, made }];
  }

  /** A folder that was there before keeps its own attributes. */
  folder(names: string[], attributes: Attributes): void {
    const level = this.#reach(names);
    if (level.made) level.attributes = attributes;
  }

  file(names: string[], attributes: Attributes, content: AsyncIterable<Uint8Array>): Promise<void> {
    return this.#put(names, async (atDraft) => {
      const fd = atDraft((place) => fs.openSync(place, "wx", 0o600));
      try {
        for await (const chunk of content) fs.writeFileSync(fd, chunk);
        stamp(fd, attributes);
      } finally {
        fs.closeSync(fd);
      }
    });
  }

  link(names: string[], target: string): Promise<void> {
    return this.#put(names, (atDraft) => atDraft((place) => fs.symlinkSync(target, place)));
  }

  /** How many folders `names` is beyond those that are open. */
  distanceTo(names: string[]): number {
    const differs = names.findIndex((name, depth) => this.#levels[depth + 1]?.name !== name);
    return differs === -1 ? 0 : names.length - differs;
  }

  close(): void {
    this.#leave(0);
  }

  #put(names: string[], create: (atDraft: AtDraft) => unknown): Promise<void> {
    return put(this.#reach(names.slice(0, -1)).folder, names.at(-1) as string, create);
  }

  #reach(names: string[]): Level {
    const shared = names.length - this.distanceTo(names);
    this.#leave(shared + 1);
    let level = this.#levels[shared] as Level;
    for (const name of names.slice(shared)) {
      const made = level.folder.at(name, makeFolder);
      level = { name, made, folder: level.folder.enter(name) };
      this.#levels.push(level);
    }
    return level;
  }

  #leave(kept: number): void {
    const left = this.#levels.splice(kept);
    try {
      for (const { folder, attributes } of left) if (attributes) stamp(folder.fd, attributes);
    } finally {
      for (const { folder } of left) folder.close();
    }
  }
}
