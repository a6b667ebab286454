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
import { limitsOf, type Settings } from "@postern/settings";
import { Folder, isPlain, MASK, readHostFile } from "@postern/system";
import type { Claims, HeldMailbox } from "../claims/claims.ts";
import { ClaimsFile, type OpenClaim } from "../claims/claims-file.ts";
import { Outbox } from "../claims/outbox.ts";
import { Journal } from "../journal/journal.ts";
import { replay } from "../journal/observer.ts";
import { hostSecrets, type Summary, secretsOf, summarise, withSecrets } from "../journal/summary.ts";
import { validRequest } from "../requests/request-reader.ts";

/** All that the journal will say of what a request does. */
const gist = ({ op, argv, env, cwd, home, profile, branch, sandbox, plain }: Summary): string =>
  JSON.stringify([op, argv, env, cwd, home, profile, branch, sandbox, plain]);

/** A claim's request, and its summary with its secrets found again. Undefined when the file no longer holds it. */
export function reread({ folder, limits, secrets }: HeldMailbox, stored: Summary) {
  const request = validRequest(folder, stored.n, limits);
  const again = withSecrets(summarise(stored.n, request), secrets);
  if (!request || gist(again) !== gist(stored)) return undefined;
  return { request, summary: withSecrets(stored, secretsOf(again)) };
}

/** Settles a claim that an earlier watcher left open, and tells the observers. */
function settle(mailbox: HeldMailbox, claim: OpenClaim, session: string, ownFiles: boolean, lostBy?: string): Result {
  const { folder, observer, secrets } = mailbox;
  const { summary } = claim;
  const outbox = new Outbox(folder, summary.n);
  if (ownFiles) outbox.adopt();
  const cause = lostBy
    ? `the next watcher could not take the run over, because ${lostBy}`
    : "the watcher died during the run";
  const result = claim.result ?? {
    ...failure({ code: "interrupted", message: `${cause}: check its effects, and run it again` }),
    outBytes: outbox.bytes.stdout,
    errBytes: outbox.bytes.stderr,
    durationMs: Math.max(0, Date.now() - Date.parse(summary.time)),
  };
  const again = ownFiles ? reread(mailbox, summary) : undefined;
  const observation = observer.begin(again?.summary ?? withSecrets(summary, secrets), { session, recovered: true });
  if (roleOf(summary) === "command") {
    // Output must not be kept when the request had secrets, and its file no longer tells them.
    const canMask = again || !JSON.stringify([summary.argv, summary.env]).includes(MASK);
    if (ownFiles && canMask) replay(folder, summary.n, observation);
    else observation.skip?.(result.outBytes + result.errBytes);
  }
  observation.end(result);
  return result;
}

/** Answers what an earlier watcher of this session had claimed. Its sandbox must be gone. */
export function answerOpenClaim(mailbox: HeldMailbox, claims: Claims, claim: OpenClaim, lostBy?: string): void {
  const { folder, claimsFile, limits } = mailbox;
  const { summary } = claim;
  const result = settle(mailbox, claim, claimsFile.holder.session as string, true, lostBy);
  // Launchers read `.out` after `.exit`, so there must be one.
  if (!claim.result) folder.publishFirst(requestFile(summary.n, "out"), "");
  claimsFile.answer(summary.n, result);
  claims.publish({ summary, request: validRequest(folder, summary.n, limits) }, result, true);
}

/** Records the end of claims from a session that is over. Nobody is there to read an answer. */
export function abandonOpenClaims(mailbox: HeldMailbox): void {
  const { session } = mailbox.claimsFile.holder;
  if (session === undefined) return;
  // A new mailbox at the same path may have other requests under these numbers.
  const ownFiles = readHostFile(mailbox.folder)?.session === session;
  for (const claim of mailbox.claimsFile.open.values()) settle(mailbox, claim, session, ownFiles);
  mailbox.observer.sync?.();
}

/** Removes a finished session's files. `done` goes last, so that a crash half way leaves it finished still. */
export function clearSession({ folder, claimsFile, observer, limits, secrets }: HeldMailbox, session: string): void {
  folder.remove(HOST_FILE);
  const names = folder.list();
  const reason = new PosternError("session_ended", "the session was cleared before the request ran");
  const files = names.flatMap((name) => parseRequestFile(name) ?? []).sort((one, other) => one.n - other.n);
  const isAnswered = (n: number) =>
    (["exit", "result"] as const).some((part) => isPlain(folder.stat(requestFile(n, part))));
  for (const { n, part } of files) {
    if (part !== "json" || claimsFile.open.has(n) || isAnswered(n)) continue;
    const summary = withSecrets(summarise(n, validRequest(folder, n, limits)), secrets);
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
  using folder = new Folder(mailbox);
  const observer = new Journal(state, settings.journal, notice);
  const [limits, secrets] = [limitsOf(settings), hostSecrets(settings)];
  try {
    abandonOpenClaims({ folder, claimsFile, observer, settings, limits, secrets, notice });
  } finally {
    await observer.close();
  }
}
