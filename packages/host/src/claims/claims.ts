import {
  codeOf,
  DISPOSABLE_PARTS,
  DONE_FILE,
  debugFailure,
  failure,
  messageOf,
  type Outcome,
  PosternError,
  type Request,
  type Result,
  refusalLine,
  requestFile,
  roleOf,
} from "@postern/protocol";
import type { Limits, Settings } from "@postern/settings";
import { type Folder, isPlain, isShareFault } from "@postern/system";
import { type Observation, type Observer, replay } from "../journal/observer.ts";
import { type Summary, withSecrets } from "../journal/summary.ts";
import type { ClaimsFile } from "./claims-file.ts";
import type { DiskReserve } from "./disk-reserve.ts";
import { Outbox } from "./outbox.ts";

/** A request that this watcher has taken on, and owes exactly one answer. */
export interface Claim {
  summary: Summary;
  /** Absent when it was refused. */
  request?: Request | undefined;
  outbox: Outbox;
  observation: Observation;
  claimedAt: number;
  /** An earlier watcher made it, and its work may be under way. */
  resumed?: true;
  /** Why the request must not start: the claim itself fell short. */
  obstacle?: PosternError;
}

type Asked = Pick<Claim, "summary" | "request">;

/** `mv` would move a file into a folder that it can write, and report success. */
const SEAL_MODE = 0o555;

/** `req-N.summary`: the fields that listing an ended request, and attaching to it, need. */
function summaryText(summary: Summary, request: Request | undefined): string {
  const { op, whoami, durable } = summary;
  const { terminal, stdin, keepBytes, leaseMs }: Record<string, unknown> = { ...request };
  const argv = roleOf(summary) === "command" ? summary.argv : undefined;
  return `${JSON.stringify({ op, whoami, argv, terminal, stdin, keepBytes, leaseMs, durable })}\n`;
}

const unrecorded = (error: unknown): PosternError =>
  new PosternError(
    "denied",
    `the watcher cannot record the request in its state folder (${codeOf(error)}): free some space`,
  );

/** A mailbox, with what every part of the watcher that holds it works from. */
export interface HeldMailbox {
  folder: Folder;
  claimsFile: ClaimsFile;
  observer: Observer;
  settings: Settings;
  limits: Limits;
  /** Those of the host's own settings, which a request may repeat. */
  secrets: readonly string[];
  notice(message: string): void;
}

export interface ClaimsParts extends HeldMailbox {
  reserve: DiskReserve;
  session: string;
  /** Called for each claim, since refusing thousands of requests at once takes longer than a beat. */
  keepBeating(): void;
}

/**
 * Records claims and publishes answers, in the order that lets a later watcher finish the job: the claim before
 * anything starts; then the claims file's answer, the observers, the seal, `.result`, `.exit`, the
 * journal's sync, and the claims file's close.
 */
export class Claims {
  /** Another watcher has the mailbox now, and answers for this one. */
  evicted = false;
  /** The latest request that had `last`, and so was answered together with a `done`. */
  last: number | undefined;
  readonly #parts: ClaimsParts;
  readonly #unpublished = new Map<number, { asked: Asked; result: Result }>();

  constructor(parts: ClaimsParts) {
    this.#parts = parts;
  }

  /** Resolves once the claims so far outlast a power cut. Rejects with `denied`. */
  sync(): Promise<void> {
    return this.#parts.claimsFile.sync().catch((error) => Promise.reject(unrecorded(error)));
  }

  claim(request: Summary): Claim {
    const { folder, claimsFile, observer, session, secrets } = this.#parts;
    const summary = withSecrets(request, secrets);
    this.#parts.keepBeating();
    const observation = observer.begin(summary, { session, recovered: false });
    const claim: Claim = { summary, outbox: new Outbox(folder, summary.n), observation, claimedAt: performance.now() };
    try {
      claimsFile.claim(summary);
    } catch (error) {
      claim.obstacle = unrecorded(error);
    }
    try {
      claim.outbox.open();
    } catch (error) {
      claim.obstacle ??= error as PosternError;
    }
    return claim;
  }

  /** Takes over the claim that an earlier watcher made for a durable request. */
  resume(summary: Summary): Claim {
    const { folder, observer, session } = this.#parts;
    const observation = observer.begin(summary, { session, recovered: true });
    if (roleOf(summary) === "command") replay(folder, summary.n, observation);
    const claimedAt = performance.now() - Math.max(0, Date.now() - Date.parse(summary.time));
    const claim: Claim = { summary, outbox: new Outbox(folder, summary.n), observation, claimedAt, resumed: true };
    try {
      claim.outbox.reopen();
    } catch (error) {
      claim.obstacle = error as PosternError;
    }
    return claim;
  }

  /** Records an answer ahead of the work that must come before it, so that a later watcher gives the same. */
  decide(claim: Claim, outcome: Outcome): Result {
    const { exit, ...reason } = outcome;
    const { stdout: outBytes, stderr: errBytes } = claim.outbox.bytes;
    const durationMs = Math.round((performance.now() - claim.claimedAt) * 10) / 10;
    const result = { exit, outBytes, errBytes, durationMs, ...reason };
    this.#parts.claimsFile.answer(claim.summary.n, result);
    return result;
  }

  /** Whoever runs the watcher hears each of an answer's notices from the watcher itself. */
  announce({ notices = [] }: Outcome): void {
    for (const notice of notices) this.#parts.notice(notice);
  }

  refuse(summary: Summary, reason: PosternError): void {
    this.answer(this.claim(summary), failure(reason), false);
  }

  /** When the command never `started`, a failure's message also goes to `.err`. */
  answer(claim: Claim, outcome: Outcome, started: boolean): void {
    const { outbox, observation } = claim;
    try {
      const refused = !started && outcome.message && outbox.bytes.stderr === 0 && !this.evicted;
      if (refused) outbox.write(Buffer.from(refusalLine(outcome.message ?? "")), "stderr");
    } catch (error) {
      // The message is in the result as well.
      debugFailure("writing a refusal")(error);
    }
    outbox.close();
    if (this.evicted) return;
    const result = this.decide(claim, outcome);
    observation.end(result);
    this.publish(claim, result);
  }

  /** Ends a request whose `req-N.json` now holds another. That one must not find an answer, and gets the number. */
  discard(claim: Claim, outcome: Outcome): void {
    const { folder, claimsFile, notice } = this.#parts;
    const { n } = claim.summary;
    claim.outbox.close();
    if (this.evicted) return;
    claim.observation.end(this.decide(claim, outcome));
    this.#close(n);
    try {
      for (const part of DISPOSABLE_PARTS) folder.remove(requestFile(n, part));
      claimsFile.free(n);
    } catch (error) {
      notice(`the files of request ${n}, which was replaced, cannot be removed: ${messageOf(error)}`);
    }
  }

  /**
   * Puts a folder in place of `req-N.json`. That takes the request's variables out of the mailbox, and a launcher that
   * uses the number again fails at once, where it would have read this request's answer.
   */
  seal({ summary, request }: Asked): void {
    const { folder, reserve } = this.#parts;
    const name = requestFile(summary.n, "json");
    let removed = false;
    try {
      // First, since a file at this name counts as a new request once the summary is there.
      folder.remove(name);
      removed = true;
      reserve.drawOn(() => folder.mkdir(name, SEAL_MODE));
      reserve.drawOn(() => folder.publishFirst(requestFile(summary.n, "summary"), summaryText(summary, request)));
    } catch (error) {
      if (removed && isShareFault(error)) throw error;
      // The answer must still be given. A request that is still there is sealed when the scanner next meets it.
      debugFailure("sealing a request")(error);
    }
  }

  /** Puts a decided answer in the mailbox, unless it is there. `retry` takes over if that fails. */
  publish(asked: Asked, result: Result, unlessPresent = false): void {
    const { folder, reserve, notice } = this.#parts;
    const { summary } = asked;
    const { n } = summary;
    try {
      if (!unlessPresent || !isPlain(folder.stat(requestFile(n, "exit")))) {
        this.seal(asked);
        reserve.drawOn(() => folder.publish(requestFile(n, "result"), `${JSON.stringify(result)}\n`));
        reserve.drawOn(() => folder.publish(requestFile(n, "exit"), `${result.exit}\n`));
      }
      if (summary.last) this.last = n;
      if (summary.last) reserve.drawOn(() => folder.publishFirst(DONE_FILE, `${result.exit}\n`));
      this.#unpublished.delete(n);
      this.#close(n);
    } catch (error) {
      if (!this.#unpublished.has(n)) notice(`request ${n} cannot be answered yet: ${messageOf(error)}`);
      this.#unpublished.set(n, { asked, result });
    }
  }

  retry(): void {
    for (const { asked, result } of this.#unpublished.values()) this.publish(asked, result, true);
  }

  #close(n: number): void {
    this.#parts.observer.sync?.();
    this.#parts.claimsFile.closeClaim(n);
  }
}
