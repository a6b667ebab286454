import { failure, type Outcome, type Request } from "@postern/protocol";
import type { Claim, Claims, HeldMailbox } from "../claims/claims.ts";
import type { Allowance } from "../claims/outbox.ts";
import type { OwnTerminal } from "../console/shared-console.ts";
import { type Summary, summarise } from "../journal/summary.ts";
import type { SandboxKind } from "../policy/specification.ts";
import { Job } from "./job.ts";
import { outputAllowance, serviceAllowance } from "./output-budget.ts";
import type { Ticket } from "./queue.ts";
import { watchForReplacement } from "./request-reader.ts";

export interface JobsParts extends HeldMailbox {
  claims: Claims;
  terminal: OwnTerminal | undefined;
}

/** A job's two ends, which are both put on record: its claim, with its room for output, and its answer. */
export class Jobs {
  /** The requests that are claimed and not yet answered. */
  readonly running = new Map<number, Job>();
  readonly #parts: JobsParts;
  #sessionOutput: Allowance;

  constructor(parts: JobsParts) {
    this.#parts = parts;
    this.#sessionOutput = this.#newSessionOutput();
  }

  /** `earlier` is the claim of an earlier watcher, to go on with. */
  claim(ticket: Ticket, request: Request, kind: SandboxKind | undefined, earlier?: Summary): Job {
    const { n, inbox, needs } = ticket;
    const claim = earlier ? this.#parts.claims.resume(earlier) : this.#newClaim(ticket, request, kind);
    const written = claim.outbox.storedBytes;
    const own = outputAllowance("runOutputBytes", (kind?.profile ?? this.#parts).limits.runOutputBytes, written);
    if (claim.resumed) this.#sessionOutput.left -= written;
    const job = new Job(claim, inbox, kind, [own, this.#sessionOutput]);
    job.ownsSandbox = needs.slot;
    job.isReplaced = watchForReplacement(this.#parts.folder, n, request, this.#parts.limits);
    claim.request = request;
    if ("keepBytes" in request) claim.outbox.keepBytes = request.keepBytes;
    this.running.set(n, job);
    return job;
  }

  answer(job: Job, ended: Outcome): void {
    const cutOff = job.finish();
    this.running.delete(job.claim.summary.n);
    const outcome = cutOff && !ended.error ? failure(cutOff) : ended;
    const { claims } = this.#parts;
    if (job.left) job.claim.outbox.close();
    else if (job.isReplaced()) claims.discard(job.claim, outcome);
    else claims.answer(job.claim, { ...outcome, ...(job.feeders.size > 1 && { attached: true }) }, job.started);
    // The guest has kept the ending until now, when it is on record.
    if (job.claim.summary.durable) job.sandbox?.link.open({ kind: "forget", except: [...this.running.keys()] });
    job.held.resolve(undefined);
    job.answered.resolve(outcome);
  }

  /** A new session has all its room for output. */
  resetOutput(): void {
    this.#parts.claimsFile.outputBytes = 0;
    this.#sessionOutput = this.#newSessionOutput();
  }

  #newClaim({ n, needs }: Ticket, request: Request, kind: SandboxKind | undefined): Claim {
    const { claims, settings, terminal } = this.#parts;
    const summary = summarise(n, request, {
      image: settings.runner === "local" ? undefined : kind?.profile.image,
      ...(needs.terminal && { terminal: terminal?.size() }),
    });
    return claims.claim(summary);
  }

  #newSessionOutput(): Allowance {
    const { settings, limits, claimsFile, folder } = this.#parts;
    const [most, used] = [limits.sessionOutputBytes, claimsFile.outputBytes];
    if (settings.keep) return serviceAllowance(most, used, folder, this.running);
    return outputAllowance("sessionOutputBytes", most, used);
  }
}
