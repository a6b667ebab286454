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

export const parentOf = (path: TreePath): TreePath => path.slice(0, Math.max(0, path.lastIndexOf("/")));

export const nameOf = (path: TreePath): string => path.slice(path.lastIndexOf("/") + 1);

/** The folders above these paths. */
export function foldersOf(paths: Iterable<TreePath>): Set<TreePath> {
  const folders = new Set<TreePath>();
  for (const path of paths)
    for (let above = parentOf(path); above && !folders.has(above); above = parentOf(above)) folders.add(above);
  return folders;
}

/** A name in Unicode's composed form. One that is not UTF-8 stays as it is. */
export function composed(name: string): string {
  if (isAscii(name)) return name;
  const text = textOf(name);
  return text.includes("\ufffd") ? name : toTreePath(text.normalize());
}

/** One spelling for all the names that some disk takes for the same: by letter case, Unicode form or a trailing dot. */
export function folded(path: TreePath): string {
  const text = isAscii(path)
    ? path
    : textOf(path)
        .replace(/\p{Cf}/gu, "")
        .normalize();
  return text.replace(/(?<=[^/. ])[. ]+(?=\/|$)/g, "").toLowerCase();
}
