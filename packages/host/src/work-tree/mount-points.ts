import { statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";
import type { Mount, Owner } from "@postern/settings";
import { isWithin, pathInTree } from "@postern/settings";
import { HostileFolder } from "@postern/work-tree";
import type { Guard } from "../policy/host-facts.ts";

const refuse = (path: string, fault: string) =>
  new PosternError("denied", `the mount at ${quote(path)} in the work tree ${fault}`);

/** Makes what is missing of `path`, and replaces nothing. */
function provide(tree: HostileFolder, path: string, isFolder: boolean): void {
  let place = "";
  for (const step of path.split("/")) {
    place = join(place, step);
    const wanted = isFolder || place !== path ? "folder" : "file";
    const found = tree.stat(place);
    if (!found && wanted === "folder") tree.makeFolder(place);
    else if (!found) tree.write(place, { bytes: "" });
    else if (!(wanted === "folder" ? found.isDirectory() : found.isFile())) {
      const fault = found.isSymbolicLink() ? "is a link" : `is not a ${wanted}`;
      throw refuse(path, `has no place, since ${quote(place)} ${fault}: remove that, or choose another target`);
    }
  }
}

/**
 * Makes the places of the mounts that lie beneath a work tree, which the engine would make as root and through links.
 * Returns their inodes. Throws `denied`.
 */
export function provideMountPoints(top: string, mounts: Mount[], guards: Guard[], owner: Owner): unknown[] {
  return mounts.flatMap(({ source, target }) => {
    const path = pathInTree(target);
    if (path === undefined) return [];
    const guard = guards.find(
      (one) => one.kind !== "pin" && (isWithin(path, one.path) || isWithin(one.path, path)),
    )?.path;
    if (guard) throw refuse(path, `overlaps ${quote(guard)}, which is hidden or guarded: choose another target`);
    const tree = new HostileFolder(top, owner);
    try {
      provide(tree, path, statSync(source).isDirectory());
    } catch (error) {
      if (error instanceof PosternError) throw error;
      throw refuse(path, `cannot be made (${codeOf(error) ?? messageOf(error)}): check it and its source`);
    }
    return tree.stat(path)?.ino;
  });
}
