import { randomUUID } from "node:crypto";
import type { Folder } from "@postern/mailbox/folder";
import { readHostFile } from "@postern/mailbox/host-file";
import { PosternError } from "@postern/protocol/errors";
import { DONE_FILE } from "@postern/protocol/names";
import { quote } from "@postern/protocol/printable";
import type { Observer } from "../observer.ts";
import type { Limits } from "../settings/schema.ts";
import { Ledger } from "../state/ledger.ts";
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
  const abandoned = await checkVacant(folder, Ledger.of(state, folder.name));
  // The last watcher may have written more while this one waited.
  const ledger = Ledger.of(state, folder.name);
  const recorded = ledger.holder.session;
  // Without its host.json this may be a new mailbox at an old path, whose launchers count from 0 again.
  const same = recorded !== undefined && readHostFile(folder)?.session === recorded;
  const clear = fresh || folder.stat(DONE_FILE) !== undefined;
  const session = same && !clear ? recorded : newSession();
  if (session !== recorded) abandonOpenClaims({ folder, ledger, observer });
  if (clear) clearSession({ folder, ledger, observer }, limits, same ? recorded : session);
  return { ledger, session, replacing: abandoned && !clear };
}
