import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import {
  codeOf,
  DEFAULT_MAILBOX,
  DONE_FILE,
  type HostInfo,
  PosternError,
  PROTOCOL,
  printable,
  quote,
} from "@postern/protocol";
import { Folder, readHostFile } from "@postern/system";

const LOOK_EVERY_MS = 20;
/** How long a watcher that is about to start has to show itself. */
const ABSENCE_MS = 4000;

export const mailboxPath = (given?: string): string => given || process.env.POSTERN_MAILBOX || DEFAULT_MAILBOX;

const noWatcher = (path: string, why: string): PosternError =>
  new PosternError(
    "no_watcher",
    `no watcher is serving ${quote(path)} (${why}): on the host, run \`postern watch --mailbox DIR --workspace DIR\`, and name that mailbox here with --mailbox or POSTERN_MAILBOX`,
  );

/** Opens the mailbox, giving a watcher that is starting a moment to create it. */
export async function openMailbox(path: string): Promise<Folder> {
  for (let waited = 0; !existsSync(path) && waited < ABSENCE_MS; waited += LOOK_EVERY_MS) await sleep(LOOK_EVERY_MS);
  try {
    return new Folder(path, { hostile: false });
  } catch (error) {
    if (codeOf(error) === "EACCES") throw unwritable(path, error);
    throw noWatcher(path, codeOf(error) === "ENOENT" ? "the folder does not exist" : "that is not a folder");
  }
}

export function unwritable(path: string, error: unknown): PosternError {
  const wayOut =
    codeOf(error) === "ENOSPC" ? "free some space" : "to share it, give it mode 770 and this user's group, or mode 777";
  return new PosternError("denied", `the mailbox ${quote(path)} cannot be written (${codeOf(error)}): ${wayOut}`);
}

/**
 * Waits for a watcher that takes requests, for as long as one is seen to be starting. With `beating`, its word is not
 * enough: the beat must change too, which takes up to a second.
 */
export async function awaitWatcher(folder: Folder, beating = false, absenceMs = ABSENCE_MS): Promise<HostInfo> {
  let last: HostInfo | undefined;
  let hasBeaten = false;
  for (let stillMs = 0; stillMs < absenceMs; stillMs += LOOK_EVERY_MS) {
    const host = readHostFile(folder);
    if (host && host.protocol !== PROTOCOL) {
      throw new PosternError("unsupported", `the watcher speaks protocol ${host.protocol}: update this launcher`);
    }
    if (last && host && (host.beat !== last.beat || host.instance !== last.instance)) [hasBeaten, stillMs] = [true, 0];
    last = host ?? last;
    if (host?.state === "ready" && !folder.stat(DONE_FILE) && (hasBeaten || !beating)) return host;
    await sleep(LOOK_EVERY_MS);
  }
  if (folder.stat(DONE_FILE)) throw noWatcher(folder.name, "its session has ended");
  throw noWatcher(folder.name, last ? "the last one has stopped" : "it has no host.json");
}

export const BEAT_CHECK_MS = 250;
// Counted in looks, not by a clock, so that a launcher that was itself suspended does not blame the watcher.
const STILL_LOOKS = 7000 / BEAT_CHECK_MS;
const ENDED_LOOKS = 1500 / BEAT_CHECK_MS;

export const sessionChanged = (): PosternError =>
  new PosternError("interrupted", "a watcher cleared the mailbox and began a new session: run the request again");

/** Follows the beat while requests are out. */
export class BeatMonitor {
  #last = "";
  #stillLooks = 0;

  /** Why no answer will come, if that is now clear. Call it every `BEAT_CHECK_MS`. */
  check(folder: Folder, host: HostInfo | undefined): PosternError | undefined {
    const now = host ? `${host.instance} ${host.beat}` : this.#last;
    this.#stillLooks = now === this.#last ? this.#stillLooks + 1 : 0;
    this.#last = now;
    if (this.#stillLooks >= ENDED_LOOKS && host?.state === "stopped" && folder.stat(DONE_FILE)) {
      return new PosternError("session_ended", "the session ended before the request ran: start a new watcher");
    }
    return this.#stillLooks >= STILL_LOOKS ? noWatcher(folder.name, "its beat has stopped") : undefined;
  }

  /** Whether a durable request, despite a `check` that failed, may yet be taken over by another watcher. */
  mayResume(folder: Folder, host: HostInfo | undefined): boolean {
    const orphanLooks = (host?.limits.orphanMs ?? 0) / BEAT_CHECK_MS;
    return this.#stillLooks < STILL_LOOKS + orphanLooks && !folder.stat(DONE_FILE);
  }
}

/** The fields of a request that decide what it can wait for. */
export interface Needs {
  sandbox?: unknown;
  target?: unknown;
  interactive?: unknown;
  terminal?: unknown;
}

/** What a request that has not started waits for, as far as `host.json` tells. */
export function waitsFor({ sandbox, target = sandbox, interactive, terminal }: Needs, host: HostInfo | undefined) {
  const waits = Object(host?.waits);
  if (typeof target === "number") return host?.waits && `request ${target} to start`;
  const what: unknown = (interactive && !terminal && waits.terminal) || waits.sandbox;
  return typeof what === "string" ? printable(what) : undefined;
}
