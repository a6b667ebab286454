import type { Stats } from "node:fs";
import { codeOf } from "@postern/protocol";
import { GONE, UntrustedFolder } from "@postern/system";

/**
 * A path from the top of a tree, with one character for each of its bytes, since a file's name need not be UTF-8.
 * The top itself is "".
 */
export type TreePath = string;

const isAscii = (text: string): boolean => !/[\u0080-\uffff]/.test(text);

export const toTreePath = (text: string): TreePath => Buffer.from(text).toString("latin1");

/** The path for people to read. It is not yet printable. */
export const textOf = (path: TreePath): string => Buffer.from(path, "latin1").toString();

/** The path as `node:fs` takes it. */
export const onDisk = (path: TreePath): string | Buffer => (isAscii(path) ? path : Buffer.from(path, "latin1"));

export const childOf = (folder: TreePath, name: string): TreePath => (folder ? `${folder}/${name}` : name);

export const isUnder = (folder: TreePath, path: TreePath): boolean =>
  folder === "" || path === folder || path.startsWith(`${folder}/`);

/** Opens a folder of a tree, with names as a snapshot spells them. Throws ENOTDIR at a link. */
export function openInTree(tree: string, path: TreePath): UntrustedFolder {
  using top = new UntrustedFolder(tree, { encoding: "latin1" });
  return top.enter(path);
}

/** A link's target, or as much of a file as `stats` saw. */
export const contentOf = (folder: UntrustedFolder, name: string, stats: Stats): Buffer =>
  stats.isSymbolicLink() ? folder.readlink(name) : folder.readFile(name, stats.size).bytes;

/** Whether an error says that a name has gone, or now holds another kind of thing. */
export const isGone = (error: unknown): boolean => [...GONE, "EINVAL"].includes(codeOf(error) ?? "");
