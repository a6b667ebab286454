import * as fs from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { codeOf, DRAFT_PREFIX, debugFailure, PosternError } from "@postern/protocol";
import tar, { type Header } from "tar-stream";
import { uniqueTag } from "../folder-handle.ts";
import { MAX_DEPTH, type UntrustedFolder } from "../untrusted-folder.ts";
import { gitControlAt, refuseGitControl, writeUnlessArming } from "./git-control.ts";
import { atEntry, entryFault, type Location, locationOf, openRoot, pathOf } from "./location.ts";

/** Nothing that arrives becomes set-user-id, set-group-id or sticky. */
const PERMISSIONS = 0o777;

interface Attributes {
  mode: number;
  mtime: Date;
}

type Create = (folder: UntrustedFolder, name: string) => unknown;

interface Level {
  name: string;
  folder: UntrustedFolder;
  made: boolean;
  /** Set when the folder is left, since a read-only one could not be filled. */
  attributes?: Attributes;
}

function stamp(fd: number, { mode, mtime }: Attributes): void {
  fs.fchmodSync(fd, mode & PERMISSIONS);
  fs.futimesSync(fd, mtime, mtime);
}

/** Makes an entry at its place or, if that is taken, under another name first. What was there is replaced, never followed. */
async function put(folder: UntrustedFolder, name: string, create: Create): Promise<void> {
  const taken = folder.stat(name) !== undefined;
  const draft = taken ? DRAFT_PREFIX + uniqueTag() : name;
  try {
    await create(folder, draft);
    if (taken) folder.rename(draft, name);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") folder.unlink(draft);
    throw error;
  }
}

/** Writes the entries of an archive in order, and keeps the folders above the latest one open. */
class EntryWriter {
  /** From the top down to the folder that was used last. */
  readonly #levels: Level[];

  constructor(location: Location) {
    const madeRoot = fs.mkdirSync(location.root, { recursive: true }) !== undefined;
    const path = location.names.join("/");
    using root = openRoot(location);
    const made = path ? !root.stat(path) : madeRoot;
    const folder = root.enter(path, { create: true });
    this.#levels = [{ name: "", folder, made }];
  }

  /** A folder that was there before keeps its own attributes. */
  folder(names: string[], attributes: Attributes): void {
    const level = this.#reach(names);
    if (level.made) level.attributes = attributes;
  }

  file(names: string[], attributes: Attributes, content: AsyncIterable<Uint8Array>): Promise<void> {
    return this.#put(names, async (folder, name) => {
      const fd = folder.create(name);
      try {
        for await (const chunk of content) fs.writeFileSync(fd, chunk);
        stamp(fd, attributes);
      } finally {
        fs.closeSync(fd);
      }
    });
  }

  link(names: string[], target: string): Promise<void> {
    return this.#put(names, (folder, name) => folder.symlink(target, name));
  }

  /** How many folders `names` is beyond those that are open. */
  distanceTo(names: string[]): number {
    const differs = names.findIndex((name, depth) => this.#levels[depth + 1]?.name !== name);
    return differs === -1 ? 0 : names.length - differs;
  }

  close(): void {
    this.#leave(0);
  }

  #put(names: string[], create: Create): Promise<void> {
    return put(this.#reach(names.slice(0, -1)).folder, names.at(-1) as string, create);
  }

  #reach(names: string[]): Level {
    const shared = names.length - this.distanceTo(names);
    this.#leave(shared + 1);
    let level = this.#levels[shared] as Level;
    for (const name of names.slice(shared)) {
      const made = level.folder.mkdir(name);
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

/** Saves one file whole or not at all, and in place of a link rather than through it. It is never a git folder's config or hook. */
export async function saveFile(location: Location, attributes: Attributes, content: AsyncIterable<Uint8Array>) {
  const { root, names } = location;
  refuseGitControl(pathOf(location));
  const writer = new EntryWriter(
    names.length > 0 ? { ...location, names: names.slice(0, -1) } : locationOf(dirname(root)),
  );
  try {
    await writeUnlessArming(pathOf(location), () => writer.file([names.at(-1) ?? basename(root)], attributes, content));
  } finally {
    writer.close();
  }
}

export interface UnpackLimits {
  /** Of all files together. */
  maxBytes?: number | undefined;
  /** Files, folders and links. */
  maxEntries?: number | undefined;
  /** With this, no git folder's config or hooks are written. It is told of each entry that is left out, or that one's folder. */
  omit?: ((path: string) => void) | undefined;
  /** Gives the header to go by, or undefined to leave the entry out. */
  adapt?: ((header: Header) => Header | undefined) | undefined;
}

function namesOf(entry: string): string[] {
  const names = entry.split("/").filter((name) => name !== "" && name !== ".");
  if (entry.startsWith("/") || names.includes("..")) {
    throw entryFault("path_refused", entry, "would land outside it: an archive must hold relative paths");
  }
  if (names.length > MAX_DEPTH) throw entryFault("too_large", entry, `is over ${MAX_DEPTH} levels deep: leave it out`);
  return names;
}

const overLimit = (limit: string, most: number): PosternError =>
  new PosternError("too_large", `the folder holds more than ${limit} (${most}): raise ${limit}, or copy less`);

/**
 * Lays a tar archive over a folder, which it makes if need be. Whatever the archive holds, nothing is written outside:
 * links are made as they are and never followed. After a failure the entries so far stay, each of them whole.
 */
export async function unpackInto(
  path: string | Location,
  archive: AsyncIterable<Uint8Array>,
  { maxBytes = Number.POSITIVE_INFINITY, maxEntries = Number.POSITIVE_INFINITY, omit, adapt }: UnpackLimits = {},
): Promise<void> {
  const extract = tar.extract();
  // The loop below gets the error.
  pipeline(archive, extract as unknown as NodeJS.WritableStream).catch(debugFailure("reading an archive"));
  let writer: EntryWriter | undefined;
  const top = pathOf(locationOf(path));
  if (omit) refuseGitControl(top);
  let [bytes, entries] = [0, 0];
  try {
    for await (const content of extract) {
      const header = adapt ? adapt(content.header) : content.header;
      if (!header) {
        content.resume();
        continue;
      }
      const { name, type, size = 0, mode = 0, mtime = new Date(), linkname } = header;
      const names = namesOf(name);
      writer ??= new EntryWriter(locationOf(path));
      try {
        bytes += size;
        // Parents that have no entry of their own count too.
        entries += Math.max(writer.distanceTo(names), names.length > 0 ? 1 : 0);
        if (bytes > maxBytes) throw overLimit("maxBytes", maxBytes);
        if (entries > maxEntries) throw overLimit("maxEntries", maxEntries);
        const place = join(top, ...names);
        const control = omit && gitControlAt(place);
        const put = (write: () => Promise<void>) => (omit ? writeUnlessArming(place, write) : write());
        const into = writer;
        if (control) omit(relative(top, control));
        else if (type === "directory") writer.folder(names, { mode, mtime });
        else if (names.length === 0) throw entryFault("not_a_folder", name, "is no folder: name the entry");
        else if (type === "symlink") await put(() => into.link(names, linkname ?? ""));
        else if (type === "file")
          await put(() => into.file(names, { mode, mtime }, content as AsyncIterable<Uint8Array>));
        else throw entryFault("not_a_file", name, "is no file, folder or symbolic link: leave it out");
        content.resume();
      } catch (error) {
        throw atEntry(error, name);
      }
    }
  } finally {
    writer?.close();
  }
}
