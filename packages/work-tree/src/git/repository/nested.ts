import { lstatSync, readdirSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { debugFailure } from "@postern/protocol";
import { readStoredIfWhole, writeStored } from "@postern/system";
import * as z from "zod";
import { isFresh } from "../trusted-files.ts";

export const BULK = "node_modules";
const MAKES_A_GIT_FOLDER = /^(objects|commondir)$/i;
const MAX_FOLDERS = 200_000;
const FOLDERS_AT_A_TIME = 2000;

/** What a folder held while it had this stamp: the folders in it, and the names of git folders ("" for itself). */
type Listing = [stamp: string, folders: string[], found: string[]];

const Names = z.array(z.string());
const MEMORY = {
  what: "the last search for git folders",
  version: 1,
  schema: z.object({ folders: z.array(z.tuple([z.string(), z.tuple([z.string(), Names, Names])])) }),
};

/** No sandbox can set a folder's change time, and any new name in the folder moves it. */
const stampOf = ({ ino, ctimeMs }: Stats): string => `${ino} ${ctimeMs}`;

function list(folder: string, stats: Stats): Listing {
  const stamp = isFresh(stats) ? "" : stampOf(stats);
  const entries = readdirSync(folder, { withFileTypes: true });
  const names = entries.map(({ name }) => name);
  const found = names.filter((name) => name.length === 4 && name.toLowerCase() === ".git");
  const isBare = names.includes("HEAD") && names.some((name) => MAKES_A_GIT_FOLDER.test(name));
  const folders = entries.flatMap((entry) => (entry.isDirectory() && !found.includes(entry.name) ? entry.name : []));
  return [stamp, folders, isBare ? [...found, ""] : found];
}

/**
 * Each `.git` in a tree, however it is spelt, each bare repository, and each folder that cannot be searched. Only the
 * folders that have changed since the search that wrote `memoryFile` are read.
 */
export async function findGitFolders(top: string, memoryFile: string, searchBulk: () => boolean): Promise<string[]> {
  const before = new Map(readStoredIfWhole(MEMORY, memoryFile)?.folders);
  const now = new Map<string, Listing>();
  const [folders, found] = [[""], [] as string[]];
  let bulk: boolean | undefined;
  let isNews = false;
  for (const path of folders) {
    if (now.size > MAX_FOLDERS) return [...found, top + path];
    if (now.size % FOLDERS_AT_A_TIME === FOLDERS_AT_A_TIME - 1) await setImmediate();
    try {
      const [stats, known] = [lstatSync(top + path, { throwIfNoEntry: false }), before.get(path)];
      if (!stats?.isDirectory()) continue;
      const listing = known?.[0] === stampOf(stats) ? known : list(top + path, stats);
      isNews ||= listing !== known;
      now.set(path, listing);
      if (listing[1].includes(BULK)) bulk ??= searchBulk();
      for (const name of listing[1]) if (name !== BULK || bulk) folders.push(`${path}/${name}`);
      for (const name of listing[2]) found.push(name ? `${top}${path}/${name}` : top + path);
    } catch (error) {
      debugFailure("searching for git folders")(error);
      found.push(top + path);
    }
  }
  if (isNews) writeStored(MEMORY, memoryFile, { folders: [...now] }, { fsync: false });
  return found;
}
