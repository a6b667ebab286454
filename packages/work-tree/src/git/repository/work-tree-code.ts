import { readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { tolerate } from "@postern/protocol";
import { isWithin, realPath } from "@postern/system";
import { entriesOf, readSmall, statOf } from "../trusted-files.ts";
import { configFiles, resolveSetting } from "./config-file.ts";
import { type Location, look } from "./locate.ts";

const MAX_LINKS = 40;

const MOST_HOOK_BYTES = 64 * 1024;
/** The settings whose values are commands. */
const NAMES_A_COMMAND =
  /^(alias\.|pager\.|core\.(fsmonitor|editor|pager|sshcommand|askpass|gitproxy|alternaterefscommand)$|sequence\.editor$|credential\..*helper$|interactive\.difffilter$|diff\.external$)|\.(command|cmd|program|driver|textconv|clean|smudge|process|uploadpack|receivepack|path)$/;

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

/** The words of a command that could be paths. A variable or a substitution before a slash is taken for the top. */
const pathsIn = (command: string): string[] =>
  command
    .replace(/(\$\([^()]*\)|\$\{?\w+\}?)"?\//g, " ./")
    .split(/[\s"'`;&|<>()=!]+/)
    .filter((word) => /^[\w.~/][^$*?]*$/.test(word));

/** The paths in the work tree that the user's git runs or takes settings from. Found with no git, whatever an include's condition. */
export function codeInWorkTree(workspace: string, place: Location): string[] {
  const { top, gitDir, commonDir } = place;
  const found = new Set<string>();
  function note(path: string): string | undefined {
    const inside = placeInWorkTree(workspace, place, path);
    if (!inside || inside === workspace) return undefined;
    // A link there may be swapped, and what it leads to may be changed.
    return found.add(inside).add(realPath(inside)) && inside;
  }
  const files = configFiles(commonDir, gitDir);
  const settings = [...files.values()].flat();
  for (const file of files.keys()) note(file);
  for (const [name, value] of settings) {
    const paths = NAMES_A_COMMAND.test(name) && !name.startsWith("submodule.") ? pathsIn(value) : [];
    for (const word of paths) {
      const path = resolveSetting(top, word);
      if (statOf(path) ? statOf(path)?.isFile() : word.includes("/")) note(path);
    }
  }
  const named = settings.filter(([name]) => name === "core.hookspath").map(([, value]) => resolveSetting(top, value));
  // Husky's generated hooks call the scripts of the same names in the folder above.
  const folders = [
    join(commonDir, "hooks"),
    ...named.flatMap((folder) => (basename(folder) === "_" ? [folder, dirname(folder)] : folder)),
  ];
  for (const folder of folders) {
    note(folder);
    for (const entry of entriesOf(folder)) {
      const hook = join(folder, entry.name);
      if (entry.isSymbolicLink()) note(resolve(folder, readlinkSync(hook)));
      if (entry.name.endsWith(".sample") || (statOf(hook)?.size ?? 0) > MOST_HOOK_BYTES) continue;
      for (const word of pathsIn(readSmall(hook).replace(/^\s*#.*/gm, ""))) {
        const stats = statOf(resolve(top, word));
        if (stats?.isFile() && (stats.mode & 0o100 || word.endsWith(".sh"))) note(resolve(top, word));
      }
    }
  }
  return [...found];
}
