import {
  debugFailure,
  type Outcome,
  type PosternError,
  PROGRESS_STEP_BYTES,
  type Progress,
  requestFile,
  type Stream,
  TextFilter,
} from "@postern/protocol";
import type { Folder } from "@postern/system";
import type { Claim } from "../claims/claims.ts";
import type { Allowance } from "../claims/outbox.ts";
import type { SandboxKind } from "../policy/specification.ts";
import type { Sandbox } from "../sandboxes/sandbox.ts";
import type { Inbox, Recipient } from "./inbox.ts";
import { WriteBatcher } from "./write-batcher.ts";

/** A value that comes later. */
class Later<T> {
  resolve!: (value: T) => void;
  readonly promise = new Promise<T>((resolve) => {
    this.resolve = resolve;
  });
}

/** A claimed request, until it is answered. */
export class Job {
  readonly claim: Claim;
  readonly inbox: Inbox;
  /** Of the sandbox that it runs in, or holds. */
  readonly kind: SandboxKind | undefined;
  /** The inboxes that feed its command: its own, and those of attached requests. */
  readonly feeders = new Set<Inbox>();
  /** Its command's input, once that has started. */
  readonly recipient = new Later<Recipient>();
  /** The sandbox that it owns; undefined if it ends without one. */
  readonly held = new Later<Sandbox | undefined>();
  readonly answered = new Later<Outcome>();
  /** The sandbox that it runs in, or holds, once it has one. */
  sandbox: Sandbox | undefined;
  started = false;
  /** Other requests have worked in its sandbox, or may have under an earlier watcher. */
  shared: boolean;
  /** Its command's, as the sandbox sees it. */
  pid: number | undefined;
  /** Its sandbox was started for it, and ends with it. Other requests may run there until then. */
  ownsSandbox = false;
  /** It is the next watcher's to answer. */
  left = false;
  /** Whether a launcher has put another request in its `req-N.json`. */
  isReplaced = (): boolean => false;
  readonly #allowances: Allowance[];
  /** Stands between a plain run and its `.out`. Observers get the output as it was written. */
  readonly #filter: TextFilter | undefined;
  readonly #stdout = new WriteBatcher((chunk) => this.#keep(chunk, "stdout"));
  #cutOff: PosternError | undefined;

  constructor(claim: Claim, inbox: Inbox, kind: SandboxKind | undefined, allowances: Allowance[]) {
    this.claim = claim;
    this.shared = claim.resumed === true;
    this.inbox = inbox;
    this.kind = kind;
    this.#allowances = allowances;
    this.#filter = claim.summary.plain ? new TextFilter() : undefined;
    this.feeders.add(inbox);
    inbox.onFed = (inBytes) => claim.observation.fed?.(inBytes);
  }

  get stopped(): AbortSignal {
    return this.inbox.stopper.signal;
  }

  stop(reason: PosternError): void {
    this.inbox.stopper.abort(reason);
  }

  /** Keeps output. Past a limit it stops the job, and drops the rest. */
  write(chunk: Buffer, stream: Stream): void {
    if (this.#cutOff) return;
    this.claim.observation.output?.(chunk, stream);
    if (stream === "stdout") this.#stdout.push(this.#filter?.push(chunk) ?? chunk);
    else this.#keep(chunk, stream);
  }

  /** Writes the output that is still held, before the answer. Returns why some could not be kept, if so. */
  finish(): PosternError | undefined {
    if (this.#filter) this.#stdout.push(this.#filter.end());
    this.#stdout.flush();
    return this.#cutOff;
  }

  #keep(chunk: Buffer, stream: Stream): void {
    if (this.#cutOff) return;
    try {
      this.claim.outbox.write(chunk, stream, this.#allowances);
    } catch (error) {
      this.#cutOff = error as PosternError;
      this.stop(this.#cutOff);
    }
  }

  /** Publishes `.progress` now, and again as stdin is taken. */
  reportProgress(folder: Folder): void {
    let reported = Number.NEGATIVE_INFINITY;
    this.inbox.onFed = (inBytes) => {
      this.claim.observation.fed?.(inBytes);
      if (inBytes - reported < PROGRESS_STEP_BYTES) return;
      reported = inBytes;
      try {
        folder.publish(
          requestFile(this.claim.summary.n, "progress"),
          `${JSON.stringify({ inBytes, pid: this.pid } satisfies Progress)}\n`,
        );
      } catch (error) {
        // A full disk stops the launcher's writes too.
        debugFailure("reporting progress")(error);
      }
    };
    this.inbox.onFed(0);
  }

  /** Waits for `work`, unless the job is stopped first: then it throws the reason. */
  unlessStopped<T>(work: Promise<T>): Promise<T> {
    // `work` may last far longer than this job, so what waits on it must not hold the job.
    const { stopped } = this;
    return new Promise((resolve, reject) => {
      const stop = () => reject(stopped.reason);
      work.then(resolve, reject).finally(() => stopped.removeEventListener("abort", stop));
      if (stopped.aborted) stop();
      else stopped.addEventListener("abort", stop, { once: true });
    });
  }
}
