import { createHash } from "node:crypto";
import { createReadStream, existsSync, lchownSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { GitFiles } from "../git-files.ts";
import type { Pair } from "./pair.ts";
import { copyOut } from "./staging.ts";

const LFS_OBJECT = /^lfs\/objects\/(([0-9a-f]{2})\/([0-9a-f]{2})\/(\2\3[0-9a-f]{60}))$/;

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
