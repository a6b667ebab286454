import { dirname, join, relative } from "node:path";
import { quote } from "@postern/protocol";
import { isWithin } from "@postern/system";
import { entriesOf, readSmall, statOf } from "../trusted-files.ts";
import { isInclude, parseConfig, resolveSetting, type Setting } from "./config-file.ts";
import type { Location } from "./locate.ts";

const NAMES_A_PATH = /^core\.(hookspath|excludesfile|attributesfile)$/;
/** Programs that git may start for the commands that Postern gives it. */
const NAMES_A_PROGRAM = /^(filter\..+\.(clean|smudge|process)|hook\..+\.command)$/;
const LFS_FILTER = /^git-lfs (clean -- %f|smudge -- %f|filter-process)$/;
/** Git and `parseConfig` might not agree on where such a line ends. */
const ODD_CHARACTER = /(?![\t\n])[\p{Cc}\u2028\u2029]/u;

function leadsOut([name, value]: Setting, top: string): boolean {
  if (NAMES_A_PATH.test(name)) return !isWithin(top, resolveSetting(top, value));
  if (NAMES_A_PROGRAM.test(name)) return !LFS_FILTER.test(value);
  return isInclude(name) || name === "lfs.storage" || (name === "extensions.refstorage" && value.includes(":"));
}

function configFault(file: string, top: string): string | undefined {
  const [text, shown] = [readSmall(file), quote(relative(top, file))];
  const isTooLarge = !text && statOf(file)?.size !== 0;
  if (isTooLarge || ODD_CHARACTER.test(text)) return shown;
  const setting = parseConfig(text).find((one) => leadsOut(one, top));
  return setting && `${quote(setting[0])} in ${shown}`;
}

function faultIn(folder: string, place: Location): string | undefined {
  const { top, gitDir } = place;
  const isLinkedWorktree = dirname(folder) === join(gitDir, "worktrees");
  for (const entry of entriesOf(folder)) {
    const [path, name] = [join(folder, entry.name), entry.name.toLowerCase()];
    const points = !entry.isFile() || name === "alternates" || (name === "commondir" && !isLinkedWorktree);
    if (points && !entry.isDirectory()) return quote(relative(top, path));
    const fault = entry.isDirectory()
      ? faultIn(path, place)
      : /^config(\.worktree)?$/.test(name) && configFault(path, top);
    if (fault) return fault;
  }
  return undefined;
}

/**
 * What in a git folder leads out of the work tree. A sandbox may have made this folder, and Postern would otherwise
 * mount, copy, write or run whatever it points at.
 */
export function wayOutOf(place: Location): string | undefined {
  const { top, gitDir } = place;
  if (!isWithin(top, gitDir)) return undefined;
  return gitDir === join(top, ".git") ? faultIn(gitDir, place) : quote(".git");
}
