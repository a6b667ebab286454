import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import { codeOf } from "@postern/protocol";
import tar from "tar-stream";
import { MAX_DEPTH, type UntrustedFolder } from "../untrusted-folder.ts";
import { atEntry, entryFault, type Location, locationOf, openRoot } from "./location.ts";

const PIECE_BYTES = 256 * 1024;

type Pack = ReturnType<typeof tar.pack> & { modeOf(mode: number): number };
type Header = Parameters<Pack["entry"]>[0];

const headerOf = (pack: Pack, name: string, { mode, mtime }: fs.Stats): Header => ({
  name,
  mode: pack.modeOf(mode),
  mtime,
});

/** Resolves once the archive has taken the entry. `pour` writes its content. */
const add = (pack: Pack, header: Header, pour?: (sink: ReturnType<Pack["entry"]>) => void): Promise<void> =>
  new Promise((resolve, reject) => {
    const sink = pack.entry(header, (error) => (error ? reject(error) : resolve())).on("error", reject);
    if (pour) pour(sink);
    else sink.end(undefined);
  });

/** One file's descriptor for reading, which the caller closes. */
export function openFile(location: Location): number {
  if (location.names.length === 0) return fs.openSync(location.root, "r");
  using root = openRoot(location);
  return root.open(location.names.join("/"));
}

/** Takes the file as far as it reached when it was opened, so that a growing one has an end. Closes it. */
async function addFile(pack: Pack, fd: number, name: string): Promise<void> {
  try {
    const stats = fs.fstatSync(fd);
    if (!stats.isFile()) return;
    await add(pack, { ...headerOf(pack, name, stats), type: "file", size: stats.size }, (sink) => {
      let left = stats.size;
      function pour(): void {
        try {
          while (left > 0) {
            const piece = Buffer.allocUnsafe(Math.min(left, PIECE_BYTES));
            const length = fs.readSync(fd, piece);
            if (length === 0) throw entryFault("file_error", name, "shrank while it was read: copy it again");
            left -= length;
            if (!sink.write(piece.subarray(0, length)) && left > 0) return void sink.once("drain", pour);
          }
          sink.end(undefined);
        } catch (error) {
          sink.destroy(atEntry(error, name) as Error);
        }
      }
      pour();
    });
  } finally {
    fs.closeSync(fd);
  }
}

async function addFolder(pack: Pack, folder: UntrustedFolder, path: string, depth: number): Promise<void> {
  try {
    if (depth > MAX_DEPTH) throw entryFault("too_large", path, `is over ${MAX_DEPTH} levels deep: copy it by itself`);
    await add(pack, { ...headerOf(pack, `${path}/`, fs.fstatSync(folder.fd)), type: "directory" });
    for (const bytes of folder.at("", (place) => fs.readdirSync(place, "buffer")).sort(Buffer.compare)) {
      const [name, inner] = [bytes.toString(), `${path}/${bytes}`];
      if (!isUtf8(bytes)) throw entryFault("file_error", inner, "has a name that is not UTF-8: rename it");
      try {
        const stats = folder.stat(name);
        if (!stats) continue;
        if (stats.isFile()) await addFile(pack, folder.open(name), inner);
        else if (stats.isDirectory()) await addFolder(pack, folder.enter(name), inner, depth + 1);
        else if (stats.isSymbolicLink()) {
          const linkname = folder.readlink(name).toString();
          await add(pack, { ...headerOf(pack, inner, stats), type: "symlink", linkname });
        }
      } catch (error) {
        if (codeOf(error) !== "ENOENT") throw atEntry(error, inner);
      }
    }
  } finally {
    folder.close();
  }
}

/**
 * A folder's contents as a tar archive, with modes, times and links. It follows no link, and leaves out FIFOs, sockets
 * and devices. Small files are read synchronously, which is several times as fast, with a pause after every piece.
 */
export async function* packFolder(path: string | Location, modeOf = (mode: number) => mode): AsyncGenerator<Buffer> {
  const pack = Object.assign(tar.pack({ highWaterMark: PIECE_BYTES }), { modeOf });
  const location = locationOf(path);
  using root = openRoot(location);
  addFolder(pack, root.enter(location.names.join("/")), ".", 0).then(
    () => pack.finalize(),
    (error) => pack.destroy(error),
  );
  let [chunks, bytes] = [[] as Uint8Array[], 0];
  for await (const chunk of pack as AsyncIterable<Uint8Array>) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes < PIECE_BYTES) continue;
    yield Buffer.concat(chunks);
    [chunks, bytes] = [[], 0];
    await setImmediate();
  }
  if (bytes > 0) yield Buffer.concat(chunks);
}
