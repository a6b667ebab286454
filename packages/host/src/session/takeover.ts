import { randomUUID } from "node:crypto";
import { DONE_FILE, PosternError, quote } from "@postern/protocol";
import type { Limits } from "@postern/settings";
import { type Folder, readHostFile } from "@postern/system";
import { ClaimsFile } from "../claims/claims-file.ts";
import type { Observer } from "../journal/observer.ts";
import { abandonOpenClaims, clearSession } from "./recovery.ts";
import { checkVacant } from "./vacancy.ts";

const STICKY = 0o1000;

export interface TakeoverParts {
  folder: Folder;
  /** The state folder. */
  state: string;
  observer: Observer;
  limits: Limits;
  fresh: boolean;
}

/** Sorts by its start, and is safe as a file name. */
const newSession = (): string => `${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}-${randomUUID().slice(0, 8)}`;

function checkClearable(folder: Folder): void {
  const { mode = 0, uid } = folder.stat(".") ?? {};
  if (!(mode & STICKY) || [0, uid].includes(process.getuid?.())) return;
  const message = `mailbox ${quote(folder.name)} has the sticky bit, so this user cannot remove launchers' files: chmod -t it, or give it to this user`;
  throw new PosternError("invalid_config", message);
}

/** Decides which session a starting watcher serves: the one it finds, or after clearing that, a new one. */
export async function takeOver({ folder, state, observer, limits, fresh }: TakeoverParts) {
  checkClearable(folder);
  const abandoned = await checkVacant(folder, ClaimsFile.of(state, folder.name));
  // The last watcher may have written more while this one waited.
  const claimsFile = ClaimsFile.of(state, folder.name);
  const recorded = claimsFile.holder.session;
  // Without its host.json this may be a new mailbox at an old path, whose launchers count from 0 again.
  const same = recorded !== undefined && readHostFile(folder)?.session === recorded;
  const clear = fresh || folder.stat(DONE_FILE) !== undefined;
  const session = same && !clear ? recorded : newSession();
  if (session !== recorded) abandonOpenClaims({ folder, claimsFile, observer });
  if (clear) clearSession({ folder, claimsFile, observer }, limits, same ? recorded : session);
  return { claimsFile, session, replacing: abandoned && !clear };
}
