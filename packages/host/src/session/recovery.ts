import {
  DONE_FILE,
  failure,
  HOST_FILE,
  PosternError,
  parseRequestFile,
  type Result,
  requestFile,
} from "@postern/protocol";
import type { Limits } from "@postern/settings";
import { type Folder, isPlain, readHostFile } from "@postern/system";
import type { Claims } from "../claims/claims.ts";
import type { ClaimsFile, OpenClaim } from "../claims/claims-file.ts";
import { Outbox } from "../claims/outbox.ts";
import type { Observer } from "../journal/observer.ts";
import { replay } from "../journal/replay.ts";
import { summarise } from "../journal/summary.ts";
import { readRequest } from "../requests/read-request.ts";
import type { Resumption } from "./resumption.ts";
import { withItsSecrets } from "./stored-secrets.ts";

export interface RecoveryParts {
  folder: Folder;
  claimsFile: ClaimsFile;
  observer: Observer;
}

const interruption = (cause = "the watcher died during the run") => ({
  code: "interrupted",
  message: `${cause}: check its effects, and run it again`,
});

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
  else if (summary.op === "run") observation.skip?.(settled.outBytes + settled.errBytes);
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
    claims.publish(claim.summary, result, true);
  }
}

/** Records the end of claims from a session that is over. Nobody is there to read an answer. */
export function abandonOpenClaims(parts: RecoveryParts): void {
  const { session } = parts.claimsFile.holder;
  if (session === undefined) return;
  // A new mailbox at the same path may have other requests under these numbers.
  const ownFiles = readHostFile(parts.folder)?.session === session;
  for (const claim of parts.claimsFile.open.values()) settle(parts, claim, session, ownFiles);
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
    const read = readRequest(folder, n, limits);
    const summary = summarise(n, read && "op" in read ? read : undefined);
    observer
      .begin(summary, { session, recovered: false })
      .end({ ...failure(reason), outBytes: 0, errBytes: 0, durationMs: 0 });
  }
  // Requests before their answers, or a crash in between would make them look new.
  for (const { n, part } of files) if (part === "json") folder.remove(requestFile(n, part));
  for (const name of names) if (parseRequestFile(name) || name.startsWith(".tmp-")) folder.remove(name);
  folder.remove(DONE_FILE);
}
