import { closeSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { codeOf, HOME_DIR, messageOf, PosternError, quote, WORK_DIR } from "@postern/protocol";
import { type Mount, type Owner, overlap, pathInTree } from "@postern/settings";
import { isWithin, UntrustedFolder } from "@postern/system";
import type { Cover } from "@postern/work-tree";

const refuse = (target: string, fault: string) => new PosternError("denied", `the mount at ${target} ${fault}`);

/** Makes what is missing of `path`, and replaces nothing. */
function provide(tree: UntrustedFolder, path: string, isFolder: boolean, target: string): void {
  let place = "";
  for (const step of path.split("/")) {
    place = join(place, step);
    const wanted = isFolder || place !== path ? "folder" : "file";
    const found = tree.stat(place);
    if (!found && wanted === "folder") tree.mkdir(place);
    else if (!found) closeSync(tree.create(place, 0o644));
    else if (!(wanted === "folder" ? found.isDirectory() : found.isFile())) {
      const fault = found.isSymbolicLink() ? "is a link" : `is not a ${wanted}`;
      throw refuse(target, `has no place, since ${quote(place)} ${fault}: remove that, or choose another target`);
    }
  }
}

/**
 * Makes the places of the mounts that lie beneath the work tree, the home or a writable mount, which the engine would
 * make as root and through links. Returns their inodes. Throws `denied`.
 */
export function provideMountPoints(
  own: { tree: string; home: string },
  mounts: Mount[],
  covers: Cover[],
  owner: Owner,
): unknown[] {
  const deepestFirst = [
    { source: own.tree, target: WORK_DIR, readOnly: false },
    { source: own.home, target: HOME_DIR, readOnly: false },
    ...mounts,
  ].sort((one, other) => other.target.length - one.target.length);
  return mounts.flatMap(({ source, target }) => {
    const inTree = pathInTree(target);
    const named = inTree === undefined ? quote(target) : `${quote(inTree)} in the work tree`;
    const cover = covers.find(({ path }) => inTree !== undefined && overlap(inTree, path));
    if (cover) throw refuse(named, `overlaps ${quote(cover.path)}, which is git's: choose another target`);
    const outer = deepestFirst.find((other) => other.target !== target && isWithin(other.target, target));
    if (!outer || outer.readOnly) return [];
    const path = relative(outer.target, target);
    try {
      using folder = new UntrustedFolder(outer.source, { owner });
      provide(folder, path, statSync(source).isDirectory(), named);
      return folder.stat(path)?.ino;
    } catch (error) {
      if (error instanceof PosternError) throw error;
      throw refuse(named, `cannot be made (${codeOf(error) ?? messageOf(error)}): check it and its source`);
    }
  });
}
