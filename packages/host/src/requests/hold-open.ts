import { awakeTimeout, failure, type Order, type Outcome, PosternError } from "@postern/protocol";
import type { Claims } from "../claims/claims.ts";
import type { SandboxRegistry } from "../sandboxes/registry.ts";
import type { Sandbox } from "../sandboxes/sandbox.ts";
import { CONFIRM_MS, deadlineFor, GRACE_MS } from "./execute.ts";
import type { Job } from "./job.ts";

interface Parts {
  claims: Claims;
  sandboxes: SandboxRegistry;
  jobs: ReadonlyMap<number, Job>;
}

/** Resolves at the end of the request's input, or an attached one's; otherwise with the reason why it must end. */
function untilClosed(job: Job, { link }: Sandbox): Promise<PosternError | undefined> {
  return new Promise((resolve) => {
    for (const signal of [job.stopped, link.lost]) {
      if (signal.aborted) resolve(signal.reason);
      signal.addEventListener("abort", () => resolve(signal.reason));
    }
    const recipient = { writable: true, write() {}, order: ({ type }: Order) => type === "eof" && resolve(undefined) };
    job.recipient.resolve(recipient);
    job.inbox.connect(recipient, true);
  });
}

/** Gives the commands in a sandbox, and what earlier ones left in the background, a TERM and a grace period. */
export async function windDown(holder: Job, sandbox: Sandbox, reason: PosternError, { jobs }: Parts): Promise<void> {
  if (!holder.shared || sandbox.link.lost.aborted) return;
  const inside = [...jobs.values()].filter((job) => job !== holder && job.sandbox === sandbox);
  for (const job of inside) job.stop(reason);
  const background = sandbox.link.ask({ kind: "stop-background", graceMs: GRACE_MS }, GRACE_MS + CONFIRM_MS);
  await Promise.allSettled([background, ...inside.map(({ answered }) => answered.promise)]);
}

/** The `open` operation: keeps a sandbox for other requests to run in, and then ends it. */
export async function holdOpen(job: Job, sandbox: Sandbox, parts: Parts): Promise<Outcome> {
  const deadline = deadlineFor(undefined, sandbox.kind.profile);
  const { resumed, claimedAt, outbox } = job.claim;
  const spentMs = resumed ? performance.now() - claimedAt : 0;
  const callOff = awakeTimeout(deadline.ms - spentMs, () => job.stop(deadline.reason()));
  job.started = true;
  if (outbox.bytes.stdout === 0) job.write(Buffer.from("ready\n"), "stdout");
  const reason = await untilClosed(job, sandbox);
  callOff();
  if (sandbox.kind.durable && !reason) parts.claims.decide(job.claim, { exit: 0 });
  const ended = new PosternError("sandbox_lost", `its sandbox ended: ${reason?.message ?? "it was closed"}`);
  await windDown(job, sandbox, ended, parts);
  await parts.sandboxes.release(sandbox, ended);
  return reason ? failure(reason) : { exit: 0 };
}
