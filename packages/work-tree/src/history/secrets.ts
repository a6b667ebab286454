import { fstatSync } from "node:fs";
import { debugFailure } from "@postern/protocol";
import { holdsPrivateKey, isSecretFile, mayBeKeyFile, type UntrustedFolder } from "@postern/system";
import { isMarkedAsBulk, reasonByName, SNAPSHOT_LIMITS } from "./bulk.ts";
import { childOf, openInTree, type TreePath, textOf } from "./names.ts";

const MOST_READ_BYTES = 16 * 1024;

function isSecret(folder: UntrustedFolder, name: string): boolean {
  const byName = isSecretFile(name);
  const stats = byName || mayBeKeyFile(name) ? folder.stat(name) : undefined;
  if (!stats?.isFile() || stats.size === 0) return false;
  return byName || holdsPrivateKey(folder.readFile(name, MOST_READ_BYTES).bytes.toString("latin1"));
}

/** The .env files and private keys in a tree, the shallowest first. It looks where a snapshot would. */
export function findSecrets(tree: string): string[] {
  const found: string[] = [];
  const queue: TreePath[] = [""];
  let names = 0;
  for (const path of queue) {
    if (names > SNAPSHOT_LIMITS.names || path.length > SNAPSHOT_LIMITS.pathBytes) break;
    try {
      using folder = openInTree(tree, path);
      if (path && isMarkedAsBulk((name) => folder.stat(name))) continue;
      if (fstatSync(folder.fd).size > SNAPSHOT_LIMITS.folderBytes) continue;
      for (const entry of folder.entries()) {
        names++;
        if (entry.isDirectory() && !reasonByName(entry.name)) queue.push(childOf(path, entry.name));
        else if (entry.isFile() && isSecret(folder, entry.name)) found.push(textOf(childOf(path, entry.name)));
      }
    } catch (error) {
      // This is advice, and a folder that cannot be read is no reason to stop a run.
      debugFailure("looking for secrets")(error);
    }
  }
  return found;
}
