import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  codeOf,
  DONE_FILE,
  HOST_FILE,
  MAX_NUMBER,
  PosternError,
  parseRequestFile,
  quote,
  requestFile,
} from "@postern/protocol";
import { type Folder, fateOf, readHostFile, setAside, sharedWith } from "@postern/system";
import type { HeldMailbox } from "../claims/claims.ts";
import { ClaimsFile } from "../claims/claims-file.ts";
import { summarise } from "../journal/summary.ts";
import { validRequest } from "../requests/request-reader.ts";
import { busy } from "./heartbeat.ts";
import { abandonOpenClaims, clearSession } from "./recovery.ts";

const STICKY = 0o1000;
/** Setgid, and writable by the group. */
const GROUP_FOLDER = 0o2020;

type TakeoverParts = Omit<HeldMailbox, "claimsFile">;

/** Sorts by its start, and is safe as a file name. */
const newSession = (): string => `${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}-${randomUUID().slice(0, 8)}`;

const SESSION_NAME = /^\d{8}T\d{6}Z-[0-9a-f]{8}$/;

/** A mailbox's files are readable by all, since the two sides' users may differ. The folder keeps others out. */
function closeToOthers({ folder, notice }: TakeoverParts): void {
  const modeNow = () => folder.stat(".")?.mode ?? 0;
  const mode = modeNow();
  if (!(mode & 0o077) || sharedWith(mode)) return;
  const name = `mailbox ${quote(folder.name)}`;
  const toShare = "to share it, give it mode 770 for its group, or 777 for every user";
  // Such as a Kubernetes volume under an fsGroup.
  const madeForGroup = (mode & GROUP_FOLDER) === GROUP_FOLDER;
  const closed = madeForGroup ? 0o007 : 0o077;
  try {
    folder.chmod("", mode & 0o7777 & ~closed);
  } catch (error) {
    const fault = `${name} can be read by other users, and this one cannot change that (${codeOf(error)})`;
    if (!madeForGroup)
      throw new PosternError("invalid_config", `${fault}: have its owner give it mode 700; ${toShare}`);
    notice(`${fault}: have its owner run chmod o-rx on it`);
    return;
  }
  if (modeNow() & closed) notice(`${name} is on a share with fixed modes, so other users can read its requests`);
  else if (mode & closed & 0o020) notice(`${name} is now closed to other users: ${toShare}`);
}

function checkClearable(folder: Folder): void {
  const { mode = 0, uid } = folder.stat(".") ?? {};
  if (!(mode & STICKY) || [0, uid].includes(process.getuid?.())) return;
  const message = `mailbox ${quote(folder.name)} has the sticky bit, so this user cannot remove launchers' files: chmod -t it, or give it to this user`;
  throw new PosternError("invalid_config", message);
}

const SILENCE_MS = 3000;
const LOOK_EVERY_MS = 50;

/**
 * Throws `mailbox_busy` while another watcher lives, and waits for its beat only when nothing else can tell. Returns
 * whether a dead one's `host.json` is there.
 */
async function checkVacant(folder: Folder, { holder }: ClaimsFile): Promise<boolean> {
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

/** Goes by the mailbox in place of a damaged claims file. Nothing starts before its `.out` is made. */
function replaceDamaged(claimsFile: ClaimsFile, { folder, limits, notice }: TakeoverParts): void {
  const kept = setAside(claimsFile.file);
  notice(
    `the claims file was damaged, and is now ${quote(kept)}: requests that may have run are answered as interrupted`,
  );
  const host = readHostFile(folder);
  const next = Number.isSafeInteger(host?.next) && Number(host?.next) < MAX_NUMBER / 2 ? Number(host?.next) : 0;
  if (host && SESSION_NAME.test(host.session) && !claimsFile.holder.session) claimsFile.assume(host.session, next);
  for (const { n, part } of folder.list().flatMap((name) => parseRequestFile(name) ?? [])) {
    if (part !== "out" || folder.stat(requestFile(n, "exit"))) continue;
    const claim = claimsFile.open.get(n);
    // Without the record of its sandbox, a durable request would be taken for one that has not begun.
    if (claim) claim.summary.durable = false;
    else claimsFile.claim(summarise(n, validRequest(folder, n, limits), { durable: false }));
  }
}

/** Decides which session a starting watcher serves: the one it finds, or after clearing that, a new one. */
export async function takeOver(state: string, parts: TakeoverParts) {
  const { folder, settings } = parts;
  checkClearable(folder);
  closeToOthers(parts);
  const abandoned = await checkVacant(folder, ClaimsFile.of(state, folder.name));
  // The last watcher may have written more while this one waited.
  const claimsFile = ClaimsFile.of(state, folder.name);
  if (claimsFile.damaged) replaceDamaged(claimsFile, parts);
  const recorded = claimsFile.holder.session;
  // Without its host.json this may be a new mailbox at an old path, whose launchers count from 0 again.
  const same = recorded !== undefined && readHostFile(folder)?.session === recorded;
  const clear = settings.fresh || folder.stat(DONE_FILE) !== undefined;
  const session = same && !clear ? recorded : newSession();
  const mailbox = { ...parts, claimsFile };
  if (session !== recorded) abandonOpenClaims(mailbox);
  if (clear) clearSession(mailbox, same ? recorded : session);
  return { mailbox, session, replacing: abandoned && !clear };
}
