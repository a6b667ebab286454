import {
  DONE_FILE,
  failure,
  HOST_FILE,
  PosternError,
  parseRequestFile,
  type Result,
  requestFile,
  roleOf,
} from "@postern/protocol";
import { DEFAULT_LIMITS, type Limits, type Settings } from "@postern/settings";
import { Folder, isPlain, MASK, readHostFile } from "@postern/system";
import type { Claims } from "../claims/claims.ts";
import { ClaimsFile, type OpenClaim } from "../claims/claims-file.ts";
import { Outbox } from "../claims/outbox.ts";
import { Journal } from "../journal/journal.ts";
import { knowingSecrets, type Observer, replay } from "../journal/observer.ts";
import { hostSecrets, type Summary, secretsOf, summarise, withSecrets } from "../journal/summary.ts";
import { validRequest } from "../requests/request-reader.ts";
import type { Resumption } from "./resumption.ts";

export interface RecoveryParts {
  folder: Folder;
  claimsFile: ClaimsFile;
  observer: Observer;
}

const interruption = (cause = "the watcher died during the run") => ({
  code: "interrupted",
  message: `${cause}: check its effects, and run it again`,
});

/**
 * A stored summary with its secrets found again, from the request's file. Undefined when its output must not be
 * kept: it is no run, or it had secrets and the file no longer tells them.
 */
function withItsSecrets(folder: Folder, summary: Summary): Summary | undefined {
  if (roleOf(summary) !== "command") return undefined;
  const again = summarise(summary.n, validRequest(folder, summary.n, DEFAULT_LIMITS));
  const command = ({ argv, env }: Summary) => JSON.stringify([argv, env]);
  if (command(again) === command(summary)) return withSecrets(summary, secretsOf(again));
  return command(summary).includes(MASK) ? undefined : summary;
}

/** Settles a claim that an earlier watcher left open, and tells the observers. */
function settle(
  parts: RecoveryParts,
  { summary, result }: OpenClaim,
  session: string,
  ownFiles: boolean,
  cause?: string,
): Result {
  const { folder, observer } = parts;
  const outbox = new Outbox(folder, summary.n);
  if (ownFiles) outbox.adopt();
  const settled = result ?? {
    ...failure(interruption(cause)),
    outBytes: outbox.bytes.stdout,
    errBytes: outbox.bytes.stderr,
    durationMs: Math.max(0, Date.now() - Date.parse(summary.time)),
  };
  const known = ownFiles ? withItsSecrets(folder, summary) : undefined;
  const observation = observer.begin(known ?? summary, { session, recovered: true });
  if (known) replay(folder, summary.n, observation);
  else if (roleOf(summary) === "command") observation.skip?.(settled.outBytes + settled.errBytes);
  observation.end(settled);
  return settled;
}

/** Answers what an earlier watcher of this session had claimed, unless it is resumed. Its sandboxes must be gone. */
export function answerOpenClaims(parts: RecoveryParts, claims: Claims, session: string, resumption?: Resumption): void {
  for (const [n, claim] of [...parts.claimsFile.open]) {
    if (resumption?.resumed.has(n)) continue;
    const why = resumption?.lost.get(n);
    const cause = why && `the next watcher could not take the run over, because ${why}`;
    const result = settle(parts, claim, session, true, cause);
    // Launchers read `.out` after `.exit`, so there must be one.
    if (!claim.result) parts.folder.publishFirst(requestFile(n, "out"), "");
    parts.claimsFile.answer(n, result);
    const request = validRequest(parts.folder, n, DEFAULT_LIMITS);
    claims.publish({ summary: claim.summary, ...(request && { request }) }, result, true);
  }
}

/** Records the end of claims from a session that is over. Nobody is there to read an answer. */
export function abandonOpenClaims(parts: RecoveryParts): void {
  const { session } = parts.claimsFile.holder;
  if (session === undefined) return;
  // A new mailbox at the same path may have other requests under these numbers.
  const ownFiles = readHostFile(parts.folder)?.session === session;
  for (const claim of parts.claimsFile.open.values()) settle(parts, claim, session, ownFiles);
  parts.observer.sync?.();
}

/** Removes a finished session's files. `done` goes last, so that a crash half way leaves it finished still. */
export function clearSession({ folder, claimsFile, observer }: RecoveryParts, limits: Limits, session: string): void {
  folder.remove(HOST_FILE);
  const names = folder.list();
  const reason = new PosternError("session_ended", "the session was cleared before the request ran");
  const files = names.flatMap((name) => parseRequestFile(name) ?? []).sort((one, other) => one.n - other.n);
  const isAnswered = (n: number) =>
    (["exit", "result"] as const).some((part) => isPlain(folder.stat(requestFile(n, part))));
  for (const { n, part } of files) {
    if (part !== "json" || claimsFile.open.has(n) || isAnswered(n)) continue;
    const summary = summarise(n, validRequest(folder, n, limits));
    observer
      .begin(summary, { session, recovered: false })
      .end({ ...failure(reason), outBytes: 0, errBytes: 0, durationMs: 0 });
  }
  observer.sync?.();
  // Requests before their answers, or a crash in between would make them look new.
  for (const { n, part } of files) if (part === "json") folder.remove(requestFile(n, part));
  for (const name of names) if (parseRequestFile(name) || name.startsWith(".tmp-")) folder.remove(name);
  folder.remove(DONE_FILE);
}

/** For a mailbox that will get no next watcher: journals what its dead one left unanswered as `interrupted`. */
export async function journalAbandoned(
  { state, mailbox }: { state: string; mailbox: string },
  settings: Settings,
  notice: (message: string) => void,
): Promise<void> {
  const claimsFile = ClaimsFile.of(state, mailbox);
  if (claimsFile.open.size === 0) return;
  const folder = new Folder(mailbox);
  const journal = new Journal(state, settings.journal, notice);
  try {
    abandonOpenClaims({ folder, claimsFile, observer: knowingSecrets(journal, hostSecrets(settings)) });
  } finally {
    folder.close();
    await journal.close();
  }
}
