import { setTimeout as sleep } from "node:timers/promises";
import { HOST_FILE, PosternError, quote } from "@postern/protocol";
import { type Folder, readHostFile } from "@postern/system";
import type { ClaimsFile } from "../claims/claims-file.ts";
import { fateOf } from "../claims/process-identity.ts";

const SILENCE_MS = 3000;
const LOOK_EVERY_MS = 50;

export const busy = (folder: Folder): PosternError =>
  new PosternError(
    "mailbox_busy",
    `another watcher is serving ${quote(folder.name)}: stop that one, or give this one its own --mailbox`,
  );

/**
 * Throws `mailbox_busy` while another watcher lives, and waits for its beat only when nothing else can tell. Returns
 * whether a dead one's `host.json` is there.
 */
export async function checkVacant(folder: Folder, { holder }: ClaimsFile): Promise<boolean> {
  const fate = fateOf(holder.process);
  if (fate === "alive") throw busy(folder);
  if (!folder.stat(HOST_FILE)) return false;
  let first = readHostFile(folder);
  if (first?.state === "stopped" || (fate === "dead" && first?.instance === holder.instance)) return true;
  for (let waited = 0; waited < SILENCE_MS; waited += LOOK_EVERY_MS) {
    await sleep(LOOK_EVERY_MS);
    const now = readHostFile(folder);
    if (now?.state === "stopped") return true;
    if (first && now && (now.instance !== first.instance || now.beat !== first.beat)) throw busy(folder);
    first ??= now;
  }
  return true;
}
