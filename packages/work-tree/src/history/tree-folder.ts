import * as fs from "node:fs";
import { codeOf } from "@postern/protocol";
import { OpenFolder } from "@postern/system";
import { onDisk, type TreePath } from "./names.ts";

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = fs.constants;

/** Whether an error says that a name has gone, or now holds another kind of thing. */
export const isGone = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR", "ELOOP", "ENXIO", "EINVAL"].includes(codeOf(error) ?? "");

/** A folder of a tree that a sandbox may be changing, with names as a snapshot spells them. */
export class TreeFolder implements Disposable {
  readonly fd: number;
  readonly #folder: OpenFolder;

  /** Opens a folder one name at a time. Throws ENOTDIR at a link. */
  static within(tree: string, path: TreePath): TreeFolder {
    const names = path ? path.split("/") : [];
    return new TreeFolder(OpenFolder.open(tree).descend(names, (parent, name) => parent.enter(onDisk(name))));
  }

  private constructor(folder: OpenFolder) {
    this.#folder = folder;
    this.fd = folder.fd;
  }

  at<T>(name: string, use: (place: string | Buffer) => T): T {
    return this.#folder.at(name, (place) => use(onDisk(place)));
  }

  rename(from: string, to: string): void {
    this.#folder.inside((prefix) => fs.renameSync(onDisk(prefix + from), onDisk(prefix + to)));
  }

  names(): string[] {
    return this.at("", (place) => fs.readdirSync(place, "latin1")).sort();
  }

  stat(name: string): fs.Stats | undefined {
    return this.at(name, (place) => fs.lstatSync(place, { throwIfNoEntry: false }));
  }

  /** A link's target, or the start of a plain file. It never blocks on a FIFO, or reads past the size in `stats`. */
  read(name: string, stats: fs.Stats, most = stats.size): Buffer {
    if (stats.isSymbolicLink()) return this.at(name, (place) => fs.readlinkSync(place, "buffer"));
    const fd = this.at(name, (place) => fs.openSync(place, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
    try {
      const bytes = Buffer.allocUnsafe(fs.fstatSync(fd).isFile() ? Math.min(most, stats.size) : 0);
      let length = 0;
      for (let got = 1; got > 0 && length < bytes.length; length += got) {
        got = fs.readSync(fd, bytes, length, bytes.length - length, length);
      }
      return bytes.subarray(0, length);
    } finally {
      fs.closeSync(fd);
    }
  }

  [Symbol.dispose](): void {
    this.#folder.close();
  }
}
