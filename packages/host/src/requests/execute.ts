import {
  awakeTimeout,
  type Channel,
  type Connect,
  type FileOperation,
  garbled,
  type InputFrom,
  type InputTaken,
  type Order,
  type Outcome,
  PosternError,
  type Spawn,
  type Started,
} from "@postern/protocol";
import type { Profile } from "@postern/settings";
import type { OwnTerminal } from "../console/shared-console.ts";
import { type GuestLink, parseEnding } from "../link/guest-link.ts";
import type { Recipient } from "./inbox.ts";
import type { Job } from "./job.ts";
import { Closed, type Facts, verdict } from "./verdict.ts";

/** Between TERM and KILL. */
export const GRACE_MS = 2000;
/** How much longer the guest has to confirm, before its whole sandbox is killed. */
export const CONFIRM_MS = 2000;

interface Deadline {
  ms: number;
  reason(): PosternError;
}

/** The request's own timeout, or else the host's ceiling. Throws `denied` when it asks for more than that. */
export function deadlineFor(timeoutMs: number | undefined, { limits }: Profile): Deadline {
  const ceiling = `limits.maxTimeMs (${limits.maxTimeMs})`;
  if (timeoutMs !== undefined && timeoutMs > limits.maxTimeMs) {
    throw new PosternError(
      "denied",
      `a timeout of ${timeoutMs / 1000} s is more than ${ceiling}: ask for less, or raise it`,
    );
  }
  const limit = timeoutMs === undefined ? ceiling : `its timeout of ${timeoutMs / 1000} s`;
  return {
    ms: timeoutMs ?? limits.maxTimeMs,
    reason: () => new PosternError("timeout", `stopped at ${limit}: raise it if the work needs longer`),
  };
}

export interface Execution {
  job: Job;
  link: GuestLink;
  work: Spawn | FileOperation | Connect;
  deadline: Deadline;
  /** Feed the launcher's `.in`. */
  stdin: boolean;
  /** Show the output here, and take input from here. */
  terminal?: OwnTerminal | undefined;
  onStarted(): void;
}

/** A job's channel, as the place where its input goes. `taken` is the guest's word, and may be anything. */
function recipientOf(channel: Channel, { claim }: Job, taken?: InputTaken): Recipient {
  let feeder: number | undefined;
  return {
    get writable() {
      return channel.writable;
    },
    write(chunk, from) {
      const turns = claim.summary.durable && from !== undefined && from !== feeder;
      if (turns) channel.follow({ type: "from", n: from } satisfies InputFrom);
      feeder = from;
      channel.write(chunk);
    },
    taken(from) {
      const bytes = taken?.[from] ?? 0;
      return claim.resumed && Number.isSafeInteger(bytes) ? Math.max(0, bytes) : 0;
    },
    order(order) {
      if (order.type === "resize") claim.observation.resize?.({ cols: order.cols, rows: order.rows });
      if (order.type === "eof") channel.follow(order);
      else channel.signal(order);
    },
  };
}

/** Has a guest do one piece of work, and holds it to its deadline without trusting it. */
export async function execute(execution: Execution): Promise<Outcome> {
  const { job, link, deadline } = execution;
  // Resumed work may be running already, and then has output and an exit code to give.
  if (!job.claim.resumed) job.stopped.throwIfAborted();
  link.lost.throwIfAborted();
  const { summary, outbox } = job.claim;
  const keep = summary.durable && { n: summary.n, ...outbox.bytes, timeoutMs: deadline.ms };
  const channel = link.open(keep ? { ...execution.work, keep } : execution.work);
  const recipient = recipientOf(channel, job);
  const loan = execution.terminal?.borrow({
    input: (chunk) => recipient.writable && recipient.write(chunk),
    resize: (size) => recipient.order({ type: "resize", ...size }),
  });
  // The clock starts again with the process, but runs from now in case the guest never reports that.
  let callOff = awakeTimeout(Math.max(deadline.ms, CONFIRM_MS), () => job.stop(deadline.reason()));
  let group: number | undefined;

  function onStarted({ pid, taken }: Started): void {
    if (job.started) throw garbled("a second start");
    job.started = true;
    if (!job.stopped.aborted) {
      callOff();
      callOff = awakeTimeout(deadline.ms, () => job.stop(deadline.reason()));
    }
    group = Number.isSafeInteger(pid) ? pid : undefined;
    if (group) link.guest.track?.(group, true);
    job.pid = group;
    execution.onStarted();
    // Only the guest knows how far an earlier watcher got with the input.
    const fed = keep ? recipientOf(channel, job, taken) : recipient;
    if (keep) job.inbox.connect(fed, execution.stdin);
    job.recipient.resolve(fed);
  }

  function onStop(): void {
    channel.signal({
      type: "stop",
      graceMs: GRACE_MS,
      groupOnly: job.stopped.reason instanceof Closed,
    } satisfies Order);
    callOff();
    const stuck = `the guest did not stop request ${job.claim.summary.n}, so the sandbox was killed`;
    callOff = awakeTimeout(GRACE_MS + CONFIRM_MS, () => link.cut(new PosternError("sandbox_lost", stuck)));
  }

  let onLoss = () => {};
  const facts = await new Promise<Facts>((resolve) => {
    const conclude = (end: Facts["end"]) => resolve({ started: job.started, stopReason: job.inbox.stopReason, end });
    onLoss = () => conclude({ loss: link.lost.reason });
    link.lost.addEventListener("abort", onLoss);
    job.stopped.addEventListener("abort", onStop);
    channel.listener = {
      message: (message) => onStarted(Object(message)),
      data(chunk, stream) {
        const { length } = chunk;
        job.write(chunk, stream);
        if (loan) loan.write(Buffer.from(chunk), () => channel.acknowledge(length));
        else channel.acknowledge(length);
      },
      drain() {
        for (const inbox of job.feeders) inbox.feed();
      },
      close(message) {
        const ending = parseEnding(message);
        if (keep && ending.error === "timeout") job.stop(deadline.reason());
        conclude({ ending });
        if (group) link.guest.track?.(group, false);
      },
    };
    if (job.stopped.aborted) onStop();
    if (!keep) job.inbox.connect(recipient, execution.stdin);
  });

  callOff();
  link.lost.removeEventListener("abort", onLoss);
  job.stopped.removeEventListener("abort", onStop);
  if (loan) await loan.release();
  return verdict(facts);
}
