import {
  type AttachRequest,
  type CancelRequest,
  type FileRequest,
  type Op,
  type Outcome,
  PosternError,
  parseExitCode,
  type Request,
  type Requests,
  type RunRequest,
  requestFile,
  type Spawn,
} from "@postern/protocol";
import { checkNotHidden } from "@postern/settings";
import type { OwnTerminal } from "../console/shared-console.ts";
import type { SandboxRegistry } from "../sandboxes/registry.ts";
import type { Sandbox } from "../sandboxes/sandbox.ts";
import { deadlineFor, type Execution, execute } from "./execute.ts";
import { holdOpen, windDown } from "./hold-open.ts";
import type { Job } from "./job.ts";
import type { JobsParts } from "./jobs.ts";
import { takesOwnTerminal } from "./queue.ts";

export interface OperationsParts extends JobsParts {
  sandboxes: SandboxRegistry;
  jobs: ReadonlyMap<number, Job>;
  /** Refuses a request that is still waiting. Returns whether it was. */
  withdraw(n: number, reason: PosternError): boolean;
}

type WorkFields = Pick<RunRequest, "stdin" | "progress" | "timeoutMs" | "terminal">;

const noSuchRequest = (field: string, n: number) =>
  new PosternError("invalid_request", `${field} ${n} is no request of this session: see \`postern ps\``);

/** What each `op` does. A method throws a PosternError when the request could not begin. */
export class Operations {
  readonly #parts: OperationsParts;
  readonly #performers: { [O in Op]: (job: Job, request: Requests[O]) => Promise<Outcome> } = {
    run: (job, request) => this.#run(job, job.sandbox as Sandbox, request),
    open: (job) => holdOpen(job, job.sandbox as Sandbox, this.#parts),
    cancel: (job, request) => this.#cancel(job, request),
    attach: (job, request) => this.#attach(job, request),
    file: (job, request) => this.#file(job, request),
    connect: (job, request) => this.#work(job, request, { kind: "connect", port: request.port, halfOpen: false }),
  };

  constructor(parts: OperationsParts) {
    this.#parts = parts;
  }

  /** Refuses what can be refused before a sandbox is started. */
  check(job: Job, request: Request): void {
    if (takesOwnTerminal(request) && !this.#parts.terminal?.available()) {
      const wayOut = 'give "terminal": {"cols": 80, "rows": 24} to use the launcher\'s (launch -t does)';
      throw new PosternError(
        "unsupported",
        `interactive needs a terminal, and the watcher has none, or is in the background: ${wayOut}`,
      );
    }
    if (request.durable && "sandbox" in request && job.kind && !job.kind.durable) {
      throw new PosternError(
        "invalid_request",
        `sandbox ${request.sandbox} is not durable: open it with "durable" too`,
      );
    }
    if (job.kind && "timeoutMs" in request) deadlineFor(request.timeoutMs, job.kind.profile);
  }

  /** The sandbox of the `open` or `run` that a request names, once it is ready. */
  async openSandbox(job: Job, request: Request): Promise<Sandbox | undefined> {
    const n = "sandbox" in request ? request.sandbox : undefined;
    if (n === undefined) return undefined;
    const holder = this.#parts.jobs.get(n);
    if (holder ? !holder.ownsSandbox : !this.#parts.claimsFile.wasUsed(n)) {
      throw new PosternError(
        "invalid_request",
        `sandbox ${n} is not open: send an "open" request and wait for "ready"`,
      );
    }
    if (holder) holder.shared = true;
    const sandbox = holder && (await job.unlessStopped(holder.held.promise));
    if (!sandbox) throw new PosternError("sandbox_lost", `sandbox ${n} has ended: open another`);
    return sandbox;
  }

  perform<O extends Op>(job: Job, request: Requests[O] & { op: O }): Promise<Outcome> {
    return this.#performers[request.op](job, request);
  }

  #run(job: Job, sandbox: Sandbox, request: RunRequest): Promise<Outcome> {
    const terminal = takesOwnTerminal(request) ? this.#parts.terminal : undefined;
    return this.#inWorkTree(job, job.claim.summary.argv[0] ?? "", async () => {
      try {
        return await this.#work(job, request, spawnOf(request, terminal), terminal);
      } finally {
        if (job.ownsSandbox && job.shared) {
          await windDown(job, sandbox, new PosternError("sandbox_lost", "its sandbox ended with its run"), this.#parts);
        }
      }
    });
  }

  #file(job: Job, request: FileRequest): Promise<Outcome> {
    if ("origin" in request && request.origin) checkNotHidden((job.sandbox as Sandbox).kind.profile, request.origin);
    if ("base64" in request) job.claim.observation.fed?.(Buffer.byteLength(request.base64 ?? "", "base64"));
    // A watch changes nothing, and would keep one record open over all the work that it sees.
    if (request.action === "watch") return this.#work(job, request, { kind: "file", request });
    return this.#inWorkTree(job, `files.${request.action}`, () => this.#work(job, request, { kind: "file", request }));
  }

  #inWorkTree(job: Job, command: string, work: () => Promise<Outcome>): Promise<Outcome> {
    const { sandboxes, claimsFile } = this.#parts;
    const subject = { kind: "request", command, session: claimsFile.holder.session } as const;
    return sandboxes.working(job.sandbox as Sandbox, subject, job.ownsSandbox, work);
  }

  /** Has the sandbox's guest do it. */
  async #work(job: Job, request: WorkFields, work: Execution["work"], terminal?: OwnTerminal): Promise<Outcome> {
    const { link, kind } = job.sandbox as Sandbox;
    const deadline = deadlineFor(request.timeoutMs, kind.profile);
    const stdin = request.stdin || request.terminal !== undefined;
    const onStarted = () => request.progress && job.reportProgress(this.#parts.folder);
    const outcome = await execute({ job, link, work, deadline, stdin, terminal, onStarted });
    this.#parts.claims.announce(outcome);
    return outcome;
  }

  async #cancel(job: Job, { target }: CancelRequest): Promise<Outcome> {
    const reason = new PosternError("aborted", `cancelled by request ${job.claim.summary.n}`);
    if (this.#parts.withdraw(target, reason)) return { exit: 0 };
    const running = this.#target(job, target);
    running?.stop(reason);
    if (running) await job.unlessStopped(running.answered.promise);
    return { exit: 0 };
  }

  async #attach(job: Job, { target, stdin, progress }: AttachRequest): Promise<Outcome> {
    const { folder } = this.#parts;
    const running = this.#target(job, target);
    if (!running) {
      const exit = parseExitCode(folder.readText(requestFile(target, "exit")) ?? "");
      if (exit !== undefined) return { exit };
      throw new PosternError(
        "invalid_request",
        `target ${target} has ended and its files are gone: see \`postern log\``,
      );
    }
    job.started = true;
    running.feeders.add(job.inbox);
    void running.recipient.promise.then((recipient) => {
      if (job.stopped.aborted) return;
      if (progress) job.reportProgress(folder);
      job.inbox.connect(recipient, stdin);
    });
    try {
      return await job.unlessStopped(running.answered.promise);
    } finally {
      running.feeders.delete(job.inbox);
    }
  }

  /** Undefined when it has ended. */
  #target(job: Job, n: number): Job | undefined {
    const running = this.#parts.jobs.get(n);
    if (running === job || !this.#parts.claimsFile.wasUsed(n)) throw noSuchRequest("target", n);
    return running;
  }
}

function spawnOf(request: RunRequest, own: OwnTerminal | undefined): Spawn {
  const { argv, env, cwd, inherit, stdin, terminal, jobControl, plain, mergeStderr } = request;
  const size = terminal ?? own?.size();
  return {
    kind: "spawn",
    argv,
    env,
    cwd,
    inherit,
    stdin,
    plain,
    mergeStderr,
    background: request.sandbox !== undefined,
    ...(size && { terminal: size, jobControl }),
  };
}
