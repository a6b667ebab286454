import { type Folder, isPlain } from "@postern/mailbox/folder";
import { readHostFile } from "@postern/mailbox/host-file";
import type { Result } from "@postern/protocol/answers";
import { PosternError } from "@postern/protocol/errors";
import { DONE_FILE, HOST_FILE, parseRequestFile, requestFile } from "@postern/protocol/names";
import { failure } from "@postern/protocol/outcome";
import { replay, withItsSecrets } from "../journal/replay.ts";
import type { Observer } from "../observer.ts";
import { Outbox } from "../requests/outbox.ts";
import { readRequest } from "../requests/read-request.ts";
import type { Registrar } from "../requests/registrar.ts";
import { summarise } from "../requests/summary.ts";
import type { Limits } from "../settings/schema.ts";
import type { Ledger, OpenClaim } from "../state/ledger.ts";

export interface RecoveryParts {
  folder: Folder;
  ledger: Ledger;
  observer: Observer;
}

const INTERRUPTED = {
  code: "interrupted",
  message: "the watcher died during the run: check its effects, and run it again",
};

/** Settles a claim that an earlier watcher left open, and tells the observers. */
function settle(parts: RecoveryParts, { summary, result }: OpenClaim, session: string, ownFiles = true): Result {
  const { folder, observer } = parts;
  const outbox = new Outbox(folder, summary.n);
  if (ownFiles) outbox.adopt();
  const settled = result ?? {
    ...failure(INTERRUPTED),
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

/** Answers what an earlier watcher of this session had claimed. Its sandboxes must be gone by now. */
export function answerOpenClaims(parts: RecoveryParts, registrar: Registrar, session: string): void {
  for (const [n, claim] of [...parts.ledger.open]) {
    const result = settle(parts, claim, session);
    // Launchers read `.out` after `.exit`, so there must be one.
    if (!claim.result) parts.folder.publishFirst(requestFile(n, "out"), "");
    parts.ledger.answer(n, result);
    registrar.publish(claim.summary, result, true);
  }
}

/** Records the end of claims from a session that is over. Nobody is there to read an answer. */
export function abandonOpenClaims(parts: RecoveryParts): void {
  const { session } = parts.ledger.holder;
  if (session === undefined) return;
  // A new mailbox at the same path may have other requests under these numbers.
  const ownFiles = readHostFile(parts.folder)?.session === session;
  for (const claim of parts.ledger.open.values()) settle(parts, claim, session, ownFiles);
}

/** Removes a finished session's files. `done` goes last, so that a crash half way leaves it finished still. */
export function clearSession({ folder, ledger, observer }: RecoveryParts, limits: Limits, session: string): void {
  folder.remove(HOST_FILE);
  const names = folder.list();
  const reason = new PosternError("session_ended", "the session was cleared before the request ran");
  const files = names.flatMap((name) => parseRequestFile(name) ?? []).sort((one, other) => one.n - other.n);
  for (const { n, part } of files) {
    if (part !== "json" || ledger.open.has(n) || isPlain(folder.stat(requestFile(n, "exit")))) continue;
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
