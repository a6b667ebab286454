import { pipeline } from "node:stream/promises";
import { PosternError } from "@postern/protocol";
import tar from "tar-stream";
import { Destination } from "./destination.ts";
import { atEntry, entryFault } from "./failures.ts";
import { type Location, locationOf, MAX_DEPTH } from "./location.ts";

export interface UnpackLimits {
  /** Of all files together. */
  maxBytes?: number | undefined;
  /** Files, folders and links. */
  maxEntries?: number | undefined;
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
  { maxBytes = Number.POSITIVE_INFINITY, maxEntries = Number.POSITIVE_INFINITY }: UnpackLimits = {},
): Promise<void> {
  const extract = tar.extract();
  // The loop below gets the error.
  pipeline(archive, extract as unknown as NodeJS.WritableStream).catch(() => {});
  let destination: Destination | undefined;
  let [bytes, entries] = [0, 0];
  try {
    for await (const content of extract) {
      const { name, type, size = 0, mode = 0, mtime = new Date(), linkname } = content.header;
      const names = namesOf(name);
      destination ??= new Destination(locationOf(path));
      try {
        bytes += size;
        // Parents that have no entry of their own count too.
        entries += Math.max(destination.distanceTo(names), names.length > 0 ? 1 : 0);
        if (bytes > maxBytes) throw overLimit("maxBytes", maxBytes);
        if (entries > maxEntries) throw overLimit("maxEntries", maxEntries);
        if (type === "directory") destination.folder(names, { mode, mtime });
        else if (names.length === 0) throw entryFault("not_a_folder", name, "is no folder: name the entry");
        else if (type === "symlink") await destination.link(names, linkname ?? "");
        else if (type === "file") await destination.file(names, { mode, mtime }, content as AsyncIterable<Uint8Array>);
        else throw entryFault("not_a_file", name, "is no file, folder or symbolic link: leave it out");
        content.resume();
      } catch (error) {
        throw atEntry(error, name);
      }
    }
  } finally {
    destination?.close();
  }
}
