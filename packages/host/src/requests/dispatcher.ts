import { asPosternError, PosternError } from "@postern/protocol/errors";
import { failure, type Outcome } from "@postern/protocol/outcome";
import type { Request } from "@postern/protocol/request";
import { type Profile, pickProfile } from "../policy/profiles.ts";
import type { Sandbox } from "../sandboxes/sandbox.ts";
import type { Limits } from "../settings/schema.ts";
import type { Ledger } from "../state/ledger.ts";
import { Inbox } from "./inbox.ts";
import { Intake } from "./intake.ts";
import { Job } from "./job.ts";
import { Operations, type OperationsParts, takesOwnTerminal } from "./operations.ts";
import type { Allowance } from "./outbox.ts";
import type { Registrar } from "./registrar.ts";
import { summarise } from "./summary.ts";
import { type Waiter, WaitingRoom } from "./waiting-room.ts";

export interface DispatcherParts extends Pick<OperationsParts, "folder" | "homes" | "pool" | "terminal"> {
  ledger: Ledger;
  registrar: Registrar;
  profiles: Map<string, Profile>;
  limits: Limits;
  concurrency: number;
  /** Whether a sandbox's image means anything on this runner. */
  hasImages: boolean;
}

const outputAllowance = (limit: string, most: number, used = 0): Allowance => ({
  left: most - used,
  exceeded: () => new PosternError("output_limit", `output passed limits.${limit} (${most}): print less, or raise it`),
});

/** The request that this one depends on. */
const targetOf = (request: Request): number | undefined =>
  "target" in request ? request.target : request.op === "open" ? undefined : request.sandbox;

/** Decides for each request whether it is refused, waits or starts, and sees that each gets one answer. */
export class Dispatcher {
  readonly #parts: DispatcherParts;
  readonly #intake: Intake;
  readonly #operations: Operations;
  readonly #waiting = new WaitingRoom();
  readonly #jobs = new Map<number, Job>();
  readonly #busy = { slots: 0, terminal: false };
  #sessionOutput: Allowance;
  /** While set, nothing starts: requests are refused with it, or with `leave` left for the next watcher. */
  #closed: { reason: PosternError; leave: boolean } | undefined;

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
    this.#intake = new Intake(parts.folder, parts.limits);
    this.#sessionOutput = this.#newSessionOutput();
    this.#operations = new Operations({
      ...parts,
      find: (n) => this.#jobs.get(n),
      withdraw: (n, reason) => this.#withdraw(n, reason),
      isUsed: (n) => parts.ledger.used.has(n),
    });
  }

  get sandboxesInUse(): Sandbox[] {
    return [...this.#jobs.values()].flatMap(({ sandbox }) => sandbox ?? []);
  }

  /** A number above those that are used or wait. */
  get next(): number {
    let n = this.#parts.ledger.used.next;
    while (this.#waiting.get(n)) n++;
    return n;
  }

  /** Whether this number needs no more noticing. */
  knows(n: number): boolean {
    return this.#parts.ledger.used.has(n) || this.#waiting.get(n) !== undefined;
  }

  /** `req-N.json` may be there. Returns whether it was, and was new. */
  notice(n: number, asTarget = false): boolean {
    if (this.knows(n) || this.#closed?.leave) return false;
    const read = this.#intake.take(n, this.#closed !== undefined);
    if (!read) return false;
    if (this.#intake.isAnswered(n)) this.#parts.ledger.used.add(n);
    else if ("reason" in read) this.#parts.registrar.refuse(summarise(n, undefined, read.known), read.reason);
    else {
      // Events and listings come in any order. One step back is enough, and keeps a cycle of targets finite.
      const target = targetOf(read);
      if (target !== undefined && target !== n && !asTarget) this.notice(target, true);
      if (!this.knows(n)) this.#admit(n, read, new Inbox(this.#parts.folder, n, read.leaseMs));
    }
    return true;
  }

  /** `req-N.ctl` or `req-N.in` may have grown. Returns whether the request is a live one. */
  nudge(n: number): boolean {
    const waiter = this.#waiting.get(n);
    if (waiter) this.#lookAtWaiter(waiter, false);
    const job = this.#jobs.get(n);
    job?.inbox.look(false);
    return Boolean(waiter ?? job);
  }

  /** Looks at every running request's files. Returns whether anything was new. */
  look(blind: boolean): boolean {
    let found = false;
    for (const { inbox } of this.#jobs.values()) found = inbox.look(blind) || found;
    return found;
  }

  /** The slower round: requests that are being written or wait. */
  lookAtQueued(blind: boolean): void {
    for (const n of this.#intake.unfinished) this.notice(n);
    for (const waiter of this.#waiting.nextRound()) this.#lookAtWaiter(waiter, blind);
  }

  /** Stops what runs, and resolves once each of those has its answer. */
  async close(reason: PosternError, leave: boolean): Promise<void> {
    this.#closed = { reason, leave };
    const jobs = [...this.#jobs.values()];
    for (const job of jobs) job.stop(reason);
    this.#promote();
    await Promise.all(jobs.map(({ answered }) => answered.promise));
  }

  reopen(): void {
    this.#closed = undefined;
    this.#parts.ledger.outputBytes = 0;
    this.#sessionOutput = this.#newSessionOutput();
  }

  #newSessionOutput(): Allowance {
    return outputAllowance("sessionOutputBytes", this.#parts.limits.sessionOutputBytes, this.#parts.ledger.outputBytes);
  }

  #lookAtWaiter({ n, inbox }: Waiter, blind: boolean): void {
    inbox.look(blind);
    if (inbox.stopReason) this.#withdraw(n, inbox.stopReason);
  }

  #withdraw(n: number, reason: PosternError): boolean {
    const waiter = this.#waiting.get(n);
    waiter?.inbox.stopper.abort(reason);
    if (waiter) this.#promote();
    return waiter !== undefined;
  }

  #canStart({ needs }: Pick<Waiter, "needs">): boolean {
    if (needs.slot && this.#busy.slots >= this.#parts.concurrency) return false;
    if (needs.terminal && this.#busy.terminal) return false;
    return needs.target === undefined || !this.#waiting.get(needs.target);
  }

  /** Gives each waiter that can start, or never will, its turn. */
  #promote(): void {
    while (!this.#closed?.leave) {
      const next = this.#waiting.lowest((one) => Boolean(this.#closed ?? one.inbox.stopReason) || this.#canStart(one));
      if (!next) return;
      const { n, inbox } = next;
      this.#waiting.remove(n);
      const removed = new PosternError("aborted", "the request was removed while it waited");
      const read = this.#intake.take(n, true) ?? { reason: removed };
      if ("reason" in read) this.#parts.registrar.refuse(summarise(n), inbox.stopReason ?? read.reason);
      else this.#admit(n, read, inbox);
    }
  }

  #admit(n: number, request: Request, inbox: Inbox): void {
    const { limits, profiles, registrar, terminal } = this.#parts;
    const target = targetOf(request);
    const needs = {
      slot: target === undefined,
      terminal: terminal !== undefined && takesOwnTerminal(request),
      target: request.op === "cancel" ? undefined : target,
    };
    const canStart = this.#canStart({ needs });
    try {
      if (this.#closed) throw this.#closed.reason;
      inbox.waiting = !canStart;
      inbox.look(false);
      inbox.stopper.signal.throwIfAborted();
      const profile =
        target === undefined
          ? pickProfile(profiles, "profile" in request ? request.profile : undefined)
          : this.#jobs.get(target)?.profile;
      if (canStart) {
        const others = this.#jobs.size - this.#busy.slots;
        // A cancel is short-lived, and is the way out of this very limit.
        if (!needs.slot && request.op !== "cancel" && others >= limits.activeRequests)
          throw this.#full("activeRequests");
        this.#start(n, request, inbox, needs, profile);
      } else {
        if (this.#waiting.size >= limits.waitingRequests) throw this.#full("waitingRequests");
        this.#waiting.add({ n, inbox, needs });
      }
    } catch (error) {
      registrar.refuse(summarise(n, request), asPosternError(error, "denied"));
    }
  }

  #full(limit: "activeRequests" | "waitingRequests"): PosternError {
    const message = `the watcher is at limits.${limit} (${this.#parts.limits[limit]}): wait for earlier requests, or raise it`;
    return new PosternError("denied", message);
  }

  #start(n: number, request: Request, inbox: Inbox, needs: Waiter["needs"], profile: Profile | undefined): void {
    const { registrar, hasImages, terminal } = this.#parts;
    const summary = summarise(n, request, {
      image: hasImages ? profile?.image : undefined,
      ...(needs.terminal && { terminal: terminal?.size() }),
    });
    // Work in an open sandbox cannot be repeated after a power cut, since the claim of its `open` survives that.
    const claim = registrar.claim(summary, needs.slot);
    const own = outputAllowance("runOutputBytes", (profile ?? this.#parts).limits.runOutputBytes);
    const job = new Job(claim, inbox, profile, [own, this.#sessionOutput]);
    this.#jobs.set(n, job);
    if (needs.slot) this.#busy.slots++;
    if (needs.terminal) this.#busy.terminal = true;

    const conclude = async (ended: Outcome) => {
      this.#jobs.delete(n);
      const cutOff = job.finish();
      const outcome = cutOff && !ended.error ? failure(cutOff) : ended;
      registrar.answer(claim, { ...outcome, ...(job.feeders.size > 1 && { attached: true }) }, job.started);
      void job.sandbox?.destroy();
      job.held.resolve(undefined);
      job.answered.resolve(outcome);
      // Otherwise a launcher that aborts each request at once could have any number of sandboxes starting.
      if (job.abandoned) await job.abandoned;
      if (needs.slot) this.#busy.slots--;
      if (needs.terminal) this.#busy.terminal = false;
      this.#promote();
    };
    const work = claim.obstacle ? Promise.reject(claim.obstacle) : this.#operations.perform(job, request);
    work.then(conclude, (error) => conclude(failure(asPosternError(error, "engine_unavailable"))));
  }
}
