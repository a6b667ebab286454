import { constants, createReadStream } from "node:fs";
import { access, lstat, mkdir, readlink, rename as renameEntry, symlink } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf, type FileAction, quote } from "@postern/protocol";
import { isWithin, packFolder, unpackInto } from "@postern/system";
import { requirePlain } from "./contents.ts";
import { remove } from "./entries.ts";
import { fileFailure, pathFault } from "./failures.ts";
import type { Roots } from "./roots.ts";
import type { Writer } from "./writer.ts";

async function* untilStopped(chunks: () => AsyncIterable<Buffer>, stopped: AbortSignal): AsyncGenerator<Buffer> {
  for await (const chunk of chunks()) {
    stopped.throwIfAborted();
    yield chunk;
  }
}

/** A folder is laid over `to`, and a file replaces it. */
async function copy(from: string, to: string, writer: Writer, stopped: AbortSignal): Promise<void> {
  const stats = await lstat(from);
  if (stats.isSymbolicLink()) {
    return symlink(await readlink(from), to);
  }
  if (!stats.isDirectory()) {
    return writer.write(
      to,
      untilStopped(() => createReadStream(from), stopped),
      requirePlain(stats).mode & 0o777,
    );
  }
  await unpackInto(
    to,
    untilStopped(() => packFolder(from), stopped),
  );
}

/** Like `mv -T`, also between two mounts. */
async function rename(from: string, to: string, writer: Writer, stopped: AbortSignal): Promise<void> {
  await mkdir(dirname(to), { recursive: true });
  try {
    await renameEntry(from, to);
  } catch (error) {
    if (codeOf(error) !== "EXDEV") throw error;
    // The whole copy arrives in one step, under the same rules as a rename within a mount.
    const draft = writer.draftFor(to);
    try {
      await copy(from, draft, writer, stopped);
      await renameEntry(draft, to);
    } finally {
      await remove(draft, new AbortController().signal);
      writer.drafts.delete(draft);
    }
    await remove(from, stopped);
  }
}

/** A rename takes links as they are. A copy follows those in its two paths, and keeps those inside a folder. */
export async function copyOrRename(
  request: FileAction<"copy" | "rename">,
  roots: Roots,
  writer: Writer,
  stopped: AbortSignal,
): Promise<void> {
  const placeOf = (path: string) => (request.action === "copy" ? roots.follow(path) : roots.entry(path));
  const [from, to] = [placeOf(request.path), placeOf(request.to)];
  const stats = await lstat(from);
  if (from === to) return;
  if (isWithin(from, to)) throw pathFault("path_refused", request.to, `is inside ${quote(request.path)}: name another`);
  if (request.action === "copy") {
    if (!stats.isDirectory()) requirePlain(stats);
    await access(from, constants.R_OK);
  }
  await (request.action === "copy" ? copy : rename)(from, to, writer, stopped).catch((error) =>
    Promise.reject(fileFailure(error, request.to)),
  );
}
