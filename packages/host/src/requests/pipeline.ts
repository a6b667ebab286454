import {
  asPosternError,
  debugFailure,
  failure,
  firstFew,
  type HostInfo,
  type OpenRequest,
  type Outcome,
  type PosternError,
  type Request,
  roleOf,
  targetOf,
} from "@postern/protocol";
import { summarise } from "../journal/summary.ts";
import type { SandboxKind } from "../policy/specification.ts";
import type { SandboxRegistry } from "../sandboxes/registry.ts";
import { recordOf, type Sandbox } from "../sandboxes/sandbox.ts";
import { handOver, type Resumed, stopAll } from "./handover.ts";
import { Inbox } from "./inbox.ts";
import type { Job } from "./job.ts";
import { Jobs, type JobsParts } from "./jobs.ts";
import { Operations } from "./operations.ts";
import { needsOf, Queue, type Ticket } from "./queue.ts";
import { RequestReader } from "./request-reader.ts";

export interface PipelineParts extends JobsParts {
  sandboxes: SandboxRegistry;
  kindOf(request: OpenRequest): SandboxKind;
}

/** A request's whole way: read, wait its turn, claim, get a sandbox, run, answer, release. Each gets one answer. */
export class Pipeline {
  readonly reader: RequestReader;
  readonly queue: Queue;
  /** The requests that are claimed and not yet answered. */
  readonly jobs: ReadonlyMap<number, Job>;
  readonly #parts: PipelineParts;
  readonly #operations: Operations;
  readonly #jobs: Jobs;
  /** While set, nothing starts: requests are refused with it, or with `leave` left for the next watcher. */
  #closed: { reason: PosternError; leave: boolean } | undefined;

  constructor(parts: PipelineParts) {
    this.#parts = parts;
    this.reader = new RequestReader(parts.folder, parts.limits);
    this.queue = new Queue(parts.limits, parts.settings.concurrency);
    this.#jobs = new Jobs(parts);
    this.jobs = this.#jobs.running;
    this.#operations = new Operations({ ...parts, jobs: this.jobs, withdraw: (n, why) => this.#withdraw(n, why) });
  }

  /** Reads `req-N.json`, which may not be there. Returns whether it was, and was new. */
  read(n: number, asTarget = false): boolean {
    if (this.knows(n) || this.#closed?.leave) return false;
    const request = this.reader.take(n, this.#closed !== undefined);
    if (!request) return false;
    if (this.reader.isAnswered(n)) this.#parts.claimsFile.used.add(n);
    else if ("reason" in request) this.#parts.claims.refuse(summarise(n, undefined, request.known), request.reason);
    else {
      // Events and listings come in any order. One step back is enough, and keeps a cycle of targets finite.
      const target = targetOf(request);
      if (target !== undefined && target !== n && !asTarget) this.read(target, true);
      if (!this.knows(n)) this.#admit(n, request, new Inbox(this.#parts.folder, n, request.leaseMs));
    }
    return true;
  }

  /** Refuses a request, queues it, or serves it now. */
  #admit(n: number, request: Request, inbox: Inbox): void {
    const ticket = { n, who: request.whoami ?? "", inbox, needs: needsOf(request, this.#parts.terminal !== undefined) };
    try {
      if (this.#closed) throw this.#closed.reason;
      inbox.waiting = !this.queue.mayStart(ticket);
      inbox.look(false);
      inbox.stopper.signal.throwIfAborted();
      const target = targetOf(request);
      const kind = target === undefined ? this.#parts.kindOf(request as OpenRequest) : this.jobs.get(target)?.kind;
      if (inbox.waiting) this.queue.wait(ticket);
      else void this.#serve(this.queue.occupy(ticket), request, kind);
    } catch (error) {
      this.#parts.claims.refuse(summarise(n, request), asPosternError(error, "denied"));
    }
  }

  async #serve(ticket: Ticket, request: Request, kind: SandboxKind | undefined, resumed?: Resumed): Promise<void> {
    const { sandboxes, claims } = this.#parts;
    const job = this.#jobs.claim(ticket, request, kind, resumed?.summary);
    let starting = resumed?.sandbox && Promise.resolve(resumed.sandbox);
    let outcome: Outcome;
    try {
      if (job.claim.obstacle) throw job.claim.obstacle;
      this.#operations.check(job, request);
      // Work in an open sandbox cannot be repeated after a power cut, since the claim of its `open` survives that.
      const synced = ticket.needs.slot ? claims.sync() : undefined;
      synced?.catch(debugFailure("syncing a claim"));
      if (ticket.needs.slot) starting ??= sandboxes.acquire(kind as SandboxKind, job.stopped);
      // Services can take minutes to be ready, so until then a signal withdraws the request.
      ticket.inbox.waiting = !resumed && Boolean(starting && kind?.profile.services.length);
      job.sandbox = starting ? await job.unlessStopped(starting) : await this.#operations.openSandbox(job, request);
      ticket.inbox.waiting = false;
      await synced;
      if (starting && job.sandbox?.kind.durable && !resumed?.sandbox) await this.#makeDurable(ticket.n, job.sandbox);
      if (starting) job.held.resolve(job.sandbox);
      outcome = await this.#operations.perform(job, request);
    } catch (error) {
      outcome = failure(asPosternError(error, "engine_unavailable"));
    }
    // What left the process group is still there. After a stop or a loss, the answer promises that it is not.
    const ends = job.sandbox?.link.lost.aborted || (starting && outcome.error && job.started);
    if (job.sandbox && ends) await sandboxes.release(job.sandbox);

    this.#jobs.answer(job, outcome);

    const released = starting?.then((sandbox) => sandboxes.release(sandbox)).catch(debugFailure("releasing a sandbox"));
    // Otherwise a launcher that aborts each request at once could have any number of sandboxes starting.
    if (starting && !job.sandbox) await released;
    this.queue.vacate(ticket);
    this.advance();
  }

  async #makeDurable(n: number, sandbox: Sandbox): Promise<void> {
    await this.#parts.sandboxes.endure(sandbox);
    this.#parts.claimsFile.hold(n, recordOf(sandbox));
  }

  /** Carries on with what an earlier watcher left running, whatever the limits on starting anything. */
  resume(resumed: Resumed): void {
    const { summary, request, kind } = resumed;
    const inbox = new Inbox(this.#parts.folder, summary.n, request.leaseMs);
    inbox.waiting = false;
    const ticket = {
      n: summary.n,
      who: request.whoami ?? "",
      inbox,
      needs: { ...needsOf(request, false), room: false },
    };
    void this.#serve(this.queue.occupy(ticket), request, kind, resumed);
  }

  /** Gives each waiting request that can start, or never will, its turn. */
  advance(): void {
    while (!this.#closed?.leave) {
      const ticket = this.queue.next(this.#closed !== undefined);
      const request = ticket && this.reader.takeAgain(ticket.n);
      if (!ticket || !request) return;
      const { n, inbox } = ticket;
      this.queue.remove(ticket);
      if ("reason" in request) this.#parts.claims.refuse(summarise(n), inbox.stopReason ?? request.reason);
      else this.#admit(n, request, inbox);
    }
  }

  /** A number above those that are used or wait. */
  get next(): number {
    let n = this.#parts.claimsFile.next;
    while (this.knows(n)) n++;
    return n;
  }

  /** Whether this number needs no more reading. */
  knows(n: number): boolean {
    return this.#parts.claimsFile.used.has(n) || this.queue.get(n) !== undefined;
  }

  /** Stops what runs, and resolves once each of those has its answer. With `leave`, what is durable goes on. */
  async close(reason: PosternError, leave: boolean): Promise<void> {
    this.#closed = { reason, leave };
    const { folder, sandboxes } = this.#parts;
    const ended =
      leave && !folder.deleted ? handOver(this.jobs, sandboxes, reason) : stopAll([...this.jobs.values()], reason);
    this.advance();
    await ended;
  }

  reopen(): void {
    this.#closed = undefined;
    this.#jobs.resetOutput();
  }

  #withdraw(n: number, reason: PosternError): boolean {
    const ticket = this.queue.get(n);
    ticket?.inbox.stopper.abort(reason);
    if (ticket) this.advance();
    return ticket !== undefined;
  }
}

const MOST_NAMED = 5;

function whySlotsAreFull(concurrency: number, jobs: ReadonlyMap<number, Job>): string {
  const summaries = [...jobs.values()].map(({ claim }) => claim.summary);
  const atWork = new Set(summaries.map(({ sandbox }) => sandbox));
  const idle = summaries.filter((summary) => roleOf(summary) === "hold" && !atWork.has(summary.n)).map(({ n }) => n);
  const full = `a free sandbox, since concurrency is ${concurrency}`;
  if (idle.length === 0) return full;
  const named = firstFew(idle.map(String), MOST_NAMED);
  const are = idle.length === 1 ? "1 is open and idle (request" : `${idle.length} are open and idle (requests`;
  return `${full} and ${are} ${named}): close one, or raise concurrency`;
}

/** What requests wait for just now, in words for their launchers. Undefined when none waits. */
export function describeWaits({ queue, jobs }: Pipeline): HostInfo["waits"] {
  if (queue.isEmpty) return undefined;
  const { slots, terminal } = queue.taken;
  return {
    ...(slots && { sandbox: whySlotsAreFull(queue.concurrency, jobs) }),
    ...(queue.draining && { sandbox: "the next watcher, since this one is stopping" }),
    ...(terminal && { terminal: "the watcher's terminal, which another run has" }),
  };
}
