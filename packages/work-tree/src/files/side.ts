import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { codeOf, DRAFT_PREFIX, tolerate } from "@postern/protocol";
import { HAS_PROC, UntrustedFolder } from "@postern/system";
import { type Content, clone, contentOf, pour, readAt, WHOLE_BYTES } from "./content.ts";
import { type Found, foundFrom } from "./entry.ts";
import { childOf, composed, isUnder, nameOf, onDisk, parentOf, type TreePath, toTreePath } from "./tree-path.ts";

const [MAY_READ, MAY_WRITE] = [4, 2];
/** A folder whose own list is larger holds about a million names, and would not fit in memory. */
const MOST_FOLDER_BYTES = 32 * 1024 * 1024;
const GONE = ["ENOENT", "ENOTDIR", "ELOOP", "ENXIO", "EINVAL"];
const NO_HARD_LINKS = ["EPERM", "ENOTSUP", "ENOSYS"];

const OWN_NAME = /^\.postern-([0-9a-f-]{36}\.(new|old)|(?=.*\d)[a-z\d]{9,12})$/;

/** Whether it is the name of a draft, or of a file that is moved aside for a moment. */
export const isOwnName = (name: string): boolean =>
  name.startsWith(DRAFT_PREFIX) ? /^[a-z\d]+$/.test(name.slice(DRAFT_PREFIX.length)) : OWN_NAME.test(name);

/** Whether an error says that a name has gone, or now holds another kind of thing. */
export const isGone = (error: unknown): boolean => GONE.includes(codeOf(error) ?? "");

/** Whether it says that someone changed the path meanwhile, so that it must be looked at again. */
export const isRace = (error: unknown): boolean =>
  isGone(error) || ["EEXIST", "ENOTEMPTY", "changed"].includes(codeOf(error) ?? "");

export const failure = (code: string): Error => Object.assign(new Error(code), { code });

/** A name in an open folder. */
type Place = [folder: UntrustedFolder, name: string];

/** A replacement that is under way. Whoever finds one after a kill gives it to `recover`. */
export interface Intent {
  path: TreePath;
  token: string;
  /** Names the old file as it was expected, which may go once the new one is in place. */
  expected?: string | undefined;
}

export interface SideOptions {
  /** When this process is root: who gets what is made, and whose permissions limit what is read and written. */
  owner?: { uid: number; gid: number } | undefined;
  /** A folder on the same disk for drafts. With none, each lies beside its file. */
  drafts?: string | undefined;
  /** Names are given in Unicode's composed form, as git's `core.precomposeUnicode` has them. */
  composes?: boolean | undefined;
  /** Must store the intent before it returns. It is called with nothing when that is over. */
  journal?(intent?: Intent): void;
}

export interface Replacement {
  /** What must be there. Anything else is left as it is, and `changed` is thrown. */
  expected: Found | undefined;
  /** With none, the path is removed. */
  content: Content | undefined;
  /** Shares blocks with the source where the disk can. */
  cloned?: boolean;
  /** Runs when the draft is whole, and the path is not yet touched. */
  before?(): Promise<void>;
}

/** A tree that someone else may be changing: the user's folder, or its copy. No link in it is ever followed. */
export class Side implements Disposable {
  readonly root: string;
  readonly #top: TreePath;
  readonly #options: SideOptions;
  readonly #owner: SideOptions["owner"];
  /** The names on disk, where they differ from the composed ones. */
  readonly #spellings = new Map<TreePath, string>();
  /** The folder that was entered last, and those above it, from the top down. */
  readonly #open: { path: TreePath; folder: UntrustedFolder }[] = [];
  #clones = HAS_PROC;
  #drafts: UntrustedFolder | undefined;

  /** No sandbox can replace `root` itself. */
  constructor(root: string, options: SideOptions = {}) {
    this.root = root;
    this.#top = toTreePath(root);
    this.#options = options;
    this.#owner = process.getuid?.() === 0 ? options.owner : undefined;
  }

  get composes(): boolean {
    return this.#options.composes ?? false;
  }

  /** The whole path. A link could be swapped into it, so it serves only to look at times, and to watch. */
  placeOf(path: TreePath): string | Buffer {
    return onDisk(`${this.#top}/${this.#spellings.size === 0 ? path : this.#steps(path).join("/")}`);
  }

  /** Undefined for what has gone, or has no contents. */
  find(path: TreePath): Found | undefined {
    try {
      const stats = fs.lstatSync(this.placeOf(path), { throwIfNoEntry: false });
      return stats && foundFrom(stats);
    } catch (error) {
      return tolerate(...GONE)(error);
    }
  }

  /** Like `find`, through no link. */
  findExactly(path: TreePath): Found | undefined {
    try {
      return foundAt(this.#place(path));
    } catch (error) {
      return tolerate(...GONE)(error);
    }
  }

  list(path: TreePath): string[] {
    const folder = this.#enter(path);
    if (this.#permit(folder.fd, MAY_READ).size > MOST_FOLDER_BYTES) throw failure("EFBIG");
    const names = folder.list();
    if (!this.#options.composes) return names;
    return names.map((name) => {
      const usual = composed(name);
      if (usual === name || names.includes(usual)) this.#spellings.delete(childOf(path, usual));
      else this.#spellings.set(childOf(path, usual), name);
      return this.#spellings.has(childOf(path, usual)) ? usual : name;
    });
  }

  /** Whether a path is there, spelt just so. Undefined where the disk may answer to other spellings, and only `list` can tell. */
  has(path: TreePath): boolean | undefined {
    const [folder, name] = this.#place(path);
    const other = name === name.toUpperCase() ? name.toLowerCase() : name.toUpperCase();
    this.#permit(folder.fd, MAY_READ);
    if (this.composes || !/^[ -~]+$/.test(name) || other === name || folder.stat(other)) return undefined;
    return folder.stat(name) !== undefined;
  }

  /** A file or a link, and how it was found. With `lazy`, even a small file is left unread. */
  read(path: TreePath, lazy = false): Content & { found: Found } {
    const [folder, name] = this.#place(path);
    let fd: number;
    try {
      fd = folder.open(name);
    } catch (error) {
      tolerate("ELOOP")(error);
      const found = foundAt([folder, name]);
      if (found?.kind !== "link") throw failure("changed");
      return Object.assign(contentOf(found, folder.readlink(name)), { found });
    }
    let lent = false;
    try {
      const found = foundFrom(this.#permit(fd, MAY_READ));
      if (found?.kind !== "file") throw failure("changed");
      lent = lazy || found.size > WHOLE_BYTES;
      const { kind, mode, size, mtimeMs } = found;
      if (lent) return { kind, mode, size, mtimeMs, found, fd, [Symbol.dispose]: () => fs.closeSync(fd) };
      return Object.assign(contentOf(found, readAt(fd, Buffer.allocUnsafe(found.size), 0)), { found });
    } finally {
      if (!lent) fs.closeSync(fd);
    }
  }

  /** Throws ENOSPC before a file that cannot fit is read, which for one of holes could take days. */
  checkRoom(bytes: number): void {
    const space = bytes > WHOLE_BYTES ? fs.statfsSync(this.root) : undefined;
    if (space && bytes > space.bavail * space.bsize) throw failure("ENOSPC");
  }

  /** A file or a link with its id. */
  async identify(path: TreePath): Promise<Found> {
    using content = this.read(path);
    await pour(content);
    return { ...content.found, size: content.size, id: content.id };
  }

  /** Gives a file a second name outside the tree. False when another name could change it, or the disk has no way. */
  linkOut(path: TreePath, to: string): boolean {
    const [folder, name] = this.#place(path);
    return folder.at(name, (place) => {
      const stats = fs.lstatSync(place);
      if (!stats.isFile() || stats.nlink > 1) return false;
      try {
        fs.linkSync(place, to);
        return true;
      } catch (error) {
        return tolerate("EXDEV", ...NO_HARD_LINKS)(error) ?? false;
      }
    });
  }

  /** Makes a new file in place, where nobody can be looking. */
  create(path: TreePath, content: Content, cloned: boolean): Promise<Found> {
    return this.#changing(parentOf(path), () => this.#write(() => this.#place(path), content, cloned));
  }

  /**
   * Replaces or removes a file or a link. The old one is moved aside and checked there, and the new one takes only a
   * free name, so that whatever someone else writes meanwhile stays.
   */
  replace(path: TreePath, { expected, content, cloned = false, before }: Replacement): Promise<Found | undefined> {
    const intent = { path, token: randomUUID(), expected: expected && identityOf(expected) };
    return this.#changing(parentOf(path), async () => {
      this.#options.journal?.(intent);
      try {
        const draft = content && (await this.#write(() => this.#own(intent, "new"), content, cloned));
        await before?.();
        const found = expected && (await this.#check(path, expected));
        const [file, old] = [this.#place(path), this.#own(intent, "old")];
        if (found) file[0].rename(file[1], old[1], old[0]);
        if (found && !isSameFile(found, foundAt(old))) throw failure("changed");
        if (draft) moveToFreeName(this.#own(intent, "new"), file);
        if (found) old[0].unlink(old[1]);
        const placed = draft && foundAt(file);
        return draft && { ...draft, stamp: placed?.stamp ?? 0, young: draft.young || !isSameFile(draft, placed) };
      } catch (error) {
        this.recover({ ...intent, expected: undefined });
        throw error;
      } finally {
        this.#options.journal?.();
      }
    });
  }

  /** Takes back what is left of a replacement. A file that cannot have its name back gets one that shows its origin. */
  recover(intent: Intent): void {
    try {
      const [file, [folder, old]] = [this.#place(intent.path), this.#own(intent, "old")];
      folder.unlink(this.#own(intent, "new")[1]);
      const moved = foundAt([folder, old]);
      if (!moved) return;
      if (!file[0].stat(file[1])) moveToFreeName([folder, old], file);
      else if (this.#options.drafts || intent.expected === identityOf(moved)) folder.unlink(old);
      else folder.rename(old, `${file[1].slice(0, 200)}.before-${intent.token.slice(0, 8)}`);
    } catch (error) {
      tolerate(...GONE)(error);
    }
  }

  /** Its owner can enter and write it, until `setMode`. */
  makeFolder(path: TreePath, mode: number): Promise<Found> {
    return this.#changing(parentOf(path), async () => {
      const [folder, name] = this.#place(path);
      if (!folder.mkdir(name, 0o700)) throw failure("EEXIST");
      using made = folder.enter(name);
      // A shared folder hands its group and its set-group-id bit down.
      const inherited = fs.fstatSync(made.fd).mode & 0o2000;
      this.#setPermissions(made.fd, mode | 0o700 | inherited);
      return foundFrom(fs.fstatSync(made.fd)) as Found;
    });
  }

  setMode(path: TreePath, mode: number): Found {
    const { fd } = this.#enter(path);
    const stats = fs.fstatSync(fd);
    if (this.#owner && stats.uid !== this.#owner.uid) throw failure("EPERM");
    fs.fchmodSync(fd, (stats.mode & 0o7000) | mode);
    return foundFrom(fs.fstatSync(fd)) as Found;
  }

  /** With `force`, whatever is left in it goes too. */
  removeFolder(path: TreePath, force = false): Promise<void> {
    return this.#changing(parentOf(path), async () => {
      const [folder, name] = this.#place(path);
      if (force) folder.removeTree(name);
      else folder.rmdir(name);
    });
  }

  /** Gives a file the time that it has on the other side, which builds go by. */
  touch(path: TreePath, expected: Found, mtimeMs: number): void {
    using content = this.read(path, true);
    if (content.fd === undefined || content.found.stamp !== expected.stamp) return;
    try {
      fs.futimesSync(content.fd, new Date(), mtimeMs / 1000);
    } catch (error) {
      tolerate("EPERM", "EROFS")(error);
    }
  }

  /** Closes the folders that it keeps open. The side can be used again. */
  [Symbol.dispose](): void {
    for (const { folder } of this.#open.splice(0)) folder.close();
    this.#drafts?.close();
    this.#drafts = undefined;
  }

  /** Stamps do not show a second write to a young file, so that one is read once more. */
  async #check(path: TreePath, expected: Found): Promise<Found> {
    const found = expected.young && expected.id ? await this.identify(path) : expected;
    if (found.id === expected.id && isSameFile(found, expected)) return found;
    throw failure("changed");
  }

  async #write(place: () => Place, content: Content, cloned: boolean): Promise<Found> {
    const { kind, mode, bytes, mtimeMs } = content;
    const [folder, name] = place();
    if (kind === "link") {
      folder.symlink(bytes as Buffer, name);
      const owner = this.#owner;
      if (owner) folder.at(name, (link) => fs.lchownSync(link, owner.uid, owner.gid));
      return { ...(foundAt([folder, name]) as Found), id: content.id };
    }
    const fd = folder.create(name, mode | 0o600);
    try {
      const source = cloned ? content.fd : undefined;
      if (source !== undefined) this.#clones &&= clone(source, fd);
      if (source === undefined || !this.#clones) await pour(content, fd, !cloned);
      if (mtimeMs !== undefined) fs.futimesSync(fd, mtimeMs / 1000, mtimeMs / 1000);
      let stats = fs.fstatSync(fd);
      if ((stats.mode & 0o7777) !== mode || (this.#owner && !isOwnedBy(stats, this.#owner))) {
        this.#setPermissions(fd, mode);
        stats = fs.fstatSync(fd);
      }
      return Object.assign(foundFrom(stats) as Found, { id: content.id });
    } catch (error) {
      place()[0].unlink(name);
      throw error;
    } finally {
      fs.closeSync(fd);
    }
  }

  #setPermissions(fd: number, mode: number): void {
    try {
      if (this.#owner && this.#owner.uid + this.#owner.gid > 0) fs.fchownSync(fd, this.#owner.uid, this.#owner.gid);
      fs.fchmodSync(fd, mode);
    } catch (error) {
      // The disk keeps no owners or modes.
      tolerate("EPERM", "ENOTSUP", "ENOSYS")(error);
    }
  }

  /** Root does for a sandbox only what the sandbox's user could do. */
  #permit(fd: number, bit: number): fs.Stats {
    const [stats, owner] = [fs.fstatSync(fd), this.#owner];
    if (!owner || stats.uid === owner.uid || stats.mode & (stats.gid === owner.gid ? bit << 3 : bit)) return stats;
    throw failure("EACCES");
  }

  /** Opens a read-only folder of this user's up for the time of a change in it. */
  async #changing<T>(path: TreePath, change: () => Promise<T>): Promise<T> {
    const { mode, uid } = this.#permit(this.#enter(path).fd, MAY_WRITE);
    if (mode & 0o200 || uid === 0 || uid !== process.getuid?.()) return change();
    fs.fchmodSync(this.#enter(path).fd, mode | 0o200);
    try {
      return await change();
    } finally {
      fs.fchmodSync(this.#enter(path).fd, mode);
    }
  }

  /** Where a replacement has its draft, or the file that it has moved aside. */
  #own({ path, token }: Intent, ending: "new" | "old"): Place {
    const { drafts } = this.#options;
    if (drafts) this.#drafts ??= new UntrustedFolder(drafts);
    return [this.#drafts ?? this.#enter(parentOf(path)), `.postern-${token}.${ending}`];
  }

  #place(path: TreePath): Place {
    return [this.#enter(parentOf(path)), this.#spellings.get(path) ?? nameOf(path)];
  }

  #steps(path: TreePath): string[] {
    return path ? [...this.#steps(parentOf(path)), this.#spellings.get(path) ?? nameOf(path)] : [];
  }

  /** The folder stays open until one is entered that does not lie in it. */
  #enter(path: TreePath): UntrustedFolder {
    const open = this.#open;
    for (let last = open.at(-1); last; last = open.at(-1)) {
      if (last.path === path) return last.folder;
      if (isUnder(last.path, path)) break;
      open.pop()?.folder.close();
    }
    const [parent, name] = path ? this.#place(path) : [];
    const folder = parent?.enter(name as string) ?? new UntrustedFolder(this.root, { encoding: "latin1" });
    open.push({ path, folder });
    return folder;
  }
}

/** Not the stamp, since a rename or a second name changes a file's ctime. */
const identityOf = ({ ino, size, mtimeMs, mode }: Found): string => `${ino} ${size} ${mtimeMs} ${mode}`;

const isOwnedBy = (stats: fs.Stats, { uid, gid }: { uid: number; gid: number }) =>
  stats.uid === uid && stats.gid === gid;

const isSameFile = (one: Found, other: Found | undefined): boolean =>
  other !== undefined && identityOf(one) === identityOf(other);

function foundAt([folder, name]: Place): Found | undefined {
  const stats = folder.stat(name);
  return stats && foundFrom(stats);
}

/** Throws EEXIST, where `rename` would replace. */
function moveToFreeName([folder, name]: Place, [target, newName]: Place): void {
  try {
    folder.link(name, newName, target);
    folder.unlink(name);
  } catch (error) {
    tolerate(...NO_HARD_LINKS)(error);
    if (target.stat(newName)) throw failure("EEXIST");
    folder.rename(name, newName, target);
  }
}
