import { basename, dirname, join } from "node:path";
import { tolerate } from "@postern/protocol";
import { UntrustedFolder } from "@postern/system";
import { foldersIn, statOf } from "../trusted-files.ts";
import { type About, readAbout } from "./places.ts";
import { UsageMarks } from "./usage-marks.ts";

/** A private git folder on disk, with its checkout if it has a `branch`. */
export interface StoredFolder extends About {
  path: string;
  lastUsed: Date;
  inUse: boolean;
  /** It may have commits that never came home, as when its watcher was killed. */
  unfinished: boolean;
}

const usageIn = (path: string) => new UsageMarks(join(path, "at-work"));

/** Another user's folder, or a newer Postern's, is left alone. */
function aboutIfKnown(path: string) {
  try {
    return readAbout(path);
  } catch (error) {
    return tolerate("newer_format", "EACCES")(error);
  }
}

/** All that lie under a record root. */
export function listPrivateFolders(root: string): StoredFolder[] {
  return foldersIn(join(root, "git"))
    .flatMap(foldersIn)
    .flatMap((path) => {
      const about = aboutIfKnown(path);
      if (!about) return [];
      const lastUsed = statOf(join(path, "about.json"))?.mtime ?? new Date();
      const { othersAtWork, hasMarks } = usageIn(path);
      return { ...about, path, lastUsed, inUse: othersAtWork, unfinished: hasMarks };
    });
}

/** Returns false, and removes nothing, while a sandbox is at work there. The branch stays in the user's repository. */
export function removePrivateFolder(path: string): boolean {
  if (usageIn(path).othersAtWork) return false;
  const isTemporary = aboutIfKnown(path)?.temporary;
  using parent = new UntrustedFolder(dirname(path));
  // First, so that a removal that is cut short leaves nothing that passes for a checkout.
  for (const name of ["git", "about.json", "."]) parent.removeTree(join(basename(path), name));
  if (!isTemporary && !foldersIn(dirname(path)).some(aboutIfKnown)) parent.removeTree("mirrors");
  return true;
}
