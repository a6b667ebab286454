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
