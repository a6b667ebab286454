import { fstatSync, readdirSync } from "node:fs";
import { isMarkedAsBulk, reasonByName, SNAPSHOT_LIMITS } from "./bulk.ts";
import { childOf, type TreePath, textOf } from "./names.ts";
import { TreeFolder } from "./tree-folder.ts";

const ENV_FILE = /^\.env(\..+)?$/i;
const TEMPLATE = /\.(example|sample|template|dist|defaults|schema)$/i;
const KEY_STORE = /\.(p12|pfx)$/i;
/** These are as often certificates or public keys, so their text decides. */
const MAYBE_KEY =
  /^id_[\w-]+$|[_-](rsa|ed25519|ecdsa|key)$|\.(pem|key|p8|ppk)$|(credentials|service.?account).*\.json$/i;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY|^PuTTY-User-Key-File/;
const MOST_READ_BYTES = 16 * 1024;

function isSecret(folder: TreeFolder, name: string): boolean {
  const byName = (ENV_FILE.test(name) && !TEMPLATE.test(name)) || KEY_STORE.test(name);
  const stats = byName || MAYBE_KEY.test(name) ? folder.stat(name) : undefined;
  if (!stats?.isFile() || stats.size === 0) return false;
  return byName || PRIVATE_KEY.test(folder.read(name, stats, MOST_READ_BYTES).toString("latin1"));
}

/** The .env files and private keys in a tree, the shallowest first. It looks where a snapshot would. */
export function findSecrets(tree: string): string[] {
  const found: string[] = [];
  const queue: TreePath[] = [""];
  let names = 0;
  for (const path of queue) {
    if (names > SNAPSHOT_LIMITS.names || path.length > SNAPSHOT_LIMITS.pathBytes) break;
    try {
      using folder = TreeFolder.within(tree, path);
      if (path && isMarkedAsBulk((name) => folder.stat(name))) continue;
      if (fstatSync(folder.fd).size > SNAPSHOT_LIMITS.folderBytes) continue;
      for (const entry of folder.at("", (place) => readdirSync(place, { withFileTypes: true, encoding: "latin1" }))) {
        names++;
        if (entry.isDirectory() && !reasonByName(entry.name)) queue.push(childOf(path, entry.name));
        else if (entry.isFile() && isSecret(folder, entry.name)) found.push(textOf(childOf(path, entry.name)));
      }
    } catch {
      // This is advice, and a folder that cannot be read is no reason to stop a run.
    }
  }
  return found;
}
