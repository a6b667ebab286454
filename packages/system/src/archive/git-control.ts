import { dirname, join, resolve } from "node:path";
import { PosternError, quote, tolerate } from "@postern/protocol";
import { GONE, UntrustedFolder } from "../untrusted-folder.ts";
import { entryFault } from "./location.ts";

/** In a git folder: what git runs, or takes programs and settings from. */
const CONTROLS = ["config", "config.worktree", "hooks", "commondir", "rebase-merge"];
const HEAD_TEXT = /^(ref:\s*refs\/|[0-9a-f]{40})/i;

/** As a disk that ignores letter case and invisible characters might read it. */
const folded = (name: string): string =>
  name
    .normalize("NFKC")
    .replace(/\p{Cf}|[. ]+$/gu, "")
    .toUpperCase()
    .toLowerCase();

const isGitControlName = (name: string): boolean => CONTROLS.includes(folded(name));

/** Git takes a folder of any name for its own by its HEAD. */
function isGitFolder(path: string): boolean {
  if (folded(path).endsWith("/.git")) return true;
  try {
    using folder = new UntrustedFolder(path);
    if (folder.stat("HEAD")?.isSymbolicLink()) return true;
    return HEAD_TEXT.test(folder.readFile("HEAD", 256).bytes.toString());
  } catch (error) {
    return tolerate(...GONE, "EACCES")(error) ?? false;
  }
}

/** The config, the hooks or the like of a git folder that a local path is, or lies in. */
export function gitControlAt(path: string): string | undefined {
  const names = resolve(path).split("/");
  const upTo = (end: number) => join("/", ...names.slice(0, end));
  const at = names.findIndex((name, depth) => isGitControlName(name) && isGitFolder(upTo(depth)));
  return at === -1 ? undefined : upTo(at + 1);
}

export function refuseGitControl(path: string): void {
  if (!gitControlAt(path)) return;
  const fault = `the local path ${quote(path)} is a git folder's config or hooks, which git would obey`;
  throw new PosternError("path_refused", `${fault}: choose another path`);
}

/** Writes an entry, unless it is a HEAD that makes a git folder of one that has a config or hooks already. */
export async function writeUnlessArming(path: string, write: () => Promise<void>): Promise<void> {
  const parent = dirname(resolve(path));
  const mayArm = folded(path).endsWith("/head") && !isGitFolder(parent);
  await write();
  if (!mayArm || !isGitFolder(parent)) return;
  using folder = new UntrustedFolder(parent);
  if (!CONTROLS.some((name) => folder.stat(name))) return;
  folder.unlink("HEAD");
  throw entryFault("path_refused", "HEAD", "would make git obey the config or hooks beside it: choose an empty folder");
}
