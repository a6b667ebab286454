import { readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { tolerate } from "@postern/protocol";
import { isWithin } from "@postern/system";
import { entriesOf, foldersIn, readSmall } from "../trusted-files.ts";
import { configFiles, resolveSetting } from "./config-file.ts";
import { type Location, look } from "./locate.ts";

const MAX_LINKS = 40;

/** Something in the work tree that the user's git runs, or takes settings from. */
export interface Code {
  path: string;
  /** `called`: a script that a hook is known to call. */
  kind: "hooks" | "config" | "pointer" | "called";
}

/** What this user cannot reach, such as another's config folder, their git does not read either. */
function isLink(path: string): boolean {
  try {
    return look(path)?.isSymbolicLink() ?? false;
  } catch (error) {
    return tolerate("EACCES")(error) ?? false;
  }
}

/** Where a path leads, if that is somewhere a sandbox can write. A link that lies there is not followed. */
export function placeInWorkTree(workspace: string, { gitDir, commonDir }: Location, path: string): string | undefined {
  const writable = (at: string) => isWithin(workspace, at) && !isWithin(gitDir, at) && !isWithin(commonDir, at);
  let links = 0;
  function follow(at: string): string {
    if (at === "/") return at;
    const next = join(follow(dirname(at)), basename(at));
    if (writable(next) || !isLink(next) || links++ > MAX_LINKS) return next;
    return follow(resolve(dirname(next), readlinkSync(next)));
  }
  return [follow(path)].find(writable);
}

/** Found with no git, and whatever the condition of an include. */
export function codeInWorkTree(workspace: string, place: Location): Code[] {
  const { top, gitDir, commonDir } = place;
  const found: Code[] = [];
  function note(path: string, kind: Code["kind"]): string | undefined {
    const inside = placeInWorkTree(workspace, place, path);
    if (inside && inside !== workspace && !found.some((code) => code.path === inside))
      found.push({ path: inside, kind });
    return inside;
  }
  const files = configFiles(commonDir, gitDir);
  for (const file of files.keys()) note(file, "config");
  const named = [...files.values()].flat().filter(([name]) => name === "core.hookspath");
  for (const folder of [join(commonDir, "hooks"), ...named.map(([, value]) => resolveSetting(top, value))]) {
    const inside = note(folder, "hooks");
    for (const entry of entriesOf(folder)) {
      const path = join(inside ?? folder, entry.name);
      if (entry.isSymbolicLink()) note(resolve(dirname(path), readlinkSync(join(folder, entry.name))), "called");
      // Husky's generated hooks call the scripts of the same names next to their folder.
      if (inside && basename(inside) === "_") note(join(dirname(inside), entry.name), "called");
    }
  }
  for (const linked of foldersIn(join(commonDir, "worktrees"))) {
    const pointer = resolve(linked, readSmall(join(linked, "gitdir")).trim());
    if (linked !== gitDir) note(pointer, "pointer");
  }
  return found;
}
