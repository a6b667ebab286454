import { GitFiles } from "../git-files.ts";
import type { Pair } from "./pair.ts";

/** What Postern writes in its lock on the user's index, by which the next watcher knows one that a killed watcher left. */
const holderOf = ({ store }: Pair): string => `postern ${store}\n`;

export function clearOwnIndexLock(pair: Pair): void {
  const [folder, holder] = [new GitFiles(pair.repository.gitDir), holderOf(pair)];
  const isOwn = folder.stat("index.lock")?.size === Buffer.byteLength(holder) && folder.text("index.lock") === holder;
  if (isOwn) folder.remove("index.lock");
}

/** Keeps the user's git from committing between the move of a branch and that of the index. False when git has the lock. */
export async function withIndexLock(pair: Pair, change: () => Promise<boolean>): Promise<boolean> {
  const folder = new GitFiles(pair.repository.gitDir, pair.owner);
  if (!folder.lock("index", holderOf(pair))) return false;
  try {
    return await change();
  } finally {
    folder.remove("index.lock");
  }
}
