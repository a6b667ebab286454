import { createHash } from "node:crypto";
import { createReadStream, existsSync, lchownSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { GitFiles } from "../git-files.ts";
import type { Pair } from "./pair.ts";
import { copyOut, type Staging } from "./staging.ts";

const LFS_OBJECT = /^lfs\/objects\/(([0-9a-f]{2})\/([0-9a-f]{2})\/(\2\3[0-9a-f]{60}))$/;
/** Past this many, the rest of a batch that failed is refused without a try of its own. */
const MAX_SINGLE_TRIES = 50;

/** Sends each group of objects home. Returns git's objection to those that it refuses, by the group's name. */
export async function sendObjects(
  pair: Pair,
  staging: Staging,
  groups: Map<string, string[]>,
  known: string[],
): Promise<Map<string, string>> {
  const refused = new Map<string, string>();
  const all = [...groups.values()].flat();
  const objection = all.length > 0 && (await staging.send(all, known));
  if (!objection) return refused;
  // The sandbox may have been repacking while its objects were copied.
  await staging.mirror(pair.inside);
  for (const [name, ids] of groups) {
    const own = refused.size < MAX_SINGLE_TRIES ? ids.length > 0 && (await staging.send(ids, known)) : objection;
    if (own) refused.set(name, own);
  }
  return refused;
}

async function sha256(file: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  return hash.digest("hex");
}

/** Brings home the LFS objects that the user lacks, each only if its content has the hash that names it. */
export async function sendLfsObjects({ inside, repository: { lfsObjects }, owner }: Pair): Promise<void> {
  for (const path of inside.files("lfs/objects")) {
    const [, name, , , id] = LFS_OBJECT.exec(path) ?? [];
    if (!name || existsSync(join(lfsObjects, name))) continue;
    const above = dirname(dirname(lfsObjects));
    mkdirSync(above, { recursive: true });
    const store = new GitFiles(above, owner, lfsObjects.slice(above.length));
    store.makeFolder(".");
    const draft = join(lfsObjects, `postern-${process.pid}.tmp`);
    try {
      if (!(await copyOut(inside, path, draft)) || (await sha256(draft)) !== id) continue;
      if (process.getuid?.() === 0) lchownSync(draft, owner.uid, owner.gid);
      store.makeFolder(dirname(name));
      renameSync(draft, join(lfsObjects, name));
    } finally {
      rmSync(draft, { force: true });
    }
  }
}
