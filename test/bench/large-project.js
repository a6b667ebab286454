import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { shell } from "../git/rig.js";
import { scratch } from "../rig/scratch.js";

export const SWITCHED_FILES = 2000;
/** Those that differ between the branches `main` and `other`. Each starts with its branch's name. */
export const SWITCHED_FOLDERS = "part-0 part-1";

const FILES_IN_A_FOLDER = 20;
const FILE_BYTES = 4000;
/** Neither git nor the sync trusts the times of a file that has only just been written. */
const SETTLE_MS = 2500;

function fill(top, files, word) {
  for (let n = 0; n < files; n++) {
    const folder = join(top, `part-${Math.floor(n / 1000)}`, `folder-${Math.floor(n / FILES_IN_A_FOLDER)}`);
    if (n % FILES_IN_A_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `file-${n}.txt`), `${word} ${n % 1000}\n`.padEnd(FILE_BYTES, "text\n"));
  }
}

/** A repository with this many files, and a quarter as many more in its ignored `node_modules`. */
export async function largeProject(cleanup, files) {
  const tree = scratch(cleanup);
  const user = shell(tree);
  fill(tree, files, "main");
  fill(join(tree, "node_modules"), files / 4, "dependency");
  writeFileSync(join(tree, ".gitignore"), "node_modules\n");
  await user("git init -q -b main; git config gc.auto 0; git add .; git commit -qm first; git checkout -qb other");
  fill(tree, SWITCHED_FILES, "other");
  await user("git commit -qam other; git checkout -q main; git gc -q; sync");
  await sleep(SETTLE_MS);
  await user("git status");
  return { tree, user };
}
