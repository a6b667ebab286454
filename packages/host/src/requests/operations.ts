import type { Folder } from "@postern/mailbox/folder";
import { PosternError } from "@postern/protocol/errors";
import type { FileRequest } from "@postern/protocol/file-request";
import type { FileOperation, Spawn } from "@postern/protocol/guest-messages";
import { requestFile } from "@postern/protocol/names";
import { failure, type Outcome, parseExitCode } from "@postern/protocol/outcome";
import type { AttachRequest, CancelRequest, OpenRequest, Request, RunRequest } from "@postern/protocol/request";
import { DEFAULT_HOME, type Homes } from "../policy/homes.ts";
import type { Profile } from "../policy/profiles.ts";
import type { Pool } from "../sandboxes/pool.ts";
import type { Sandbox } from "../sandboxes/sandbox.ts";
import { deadlineFor } from "./deadline.ts";
import { execute } from "./execute.ts";
import type { Job } from "./job.ts";
import type { OwnTerminal } from "./own-terminal.ts";

export interface OperationsParts {
  folder: Folder;
  homes: Homes;
  pool: Pool;
  terminal: OwnTerminal | undefined;
  /** The unanswered job with this number. */
  find(n: number): Job | undefined;
  /** Refuses a request that is still waiting. Returns whether it was. */
  withdraw(n: number, reason: PosternError): boolean;
  isUsed(n: number): boolean;
}

export const takesOwnTerminal = (request: Request): boolean =>
  request.op === "run" && request.interactive && !request.terminal;

const noSuchRequest = (field: string, n: number) =>
  new PosternError("invalid_request", `${field} ${n} is no request of this session: see \`postern ps\``);

/** What each `op` does. A method throws a PosternError when the request could not begin. */
export class Operations {
  readonly #parts: OperationsParts;

  constructor(parts: OperationsParts) {
    this.#parts = parts;
  }

  perform(job: Job, request: Request): Promise<Outcome> {
    switch (request.op) {
      case "open":
        return this.#open(job, request);
      case "cancel":
        return this.#cancel(job, request);
      case "attach":
        return this.#attach(job, request);
      default:
        return this.#work(job, request);
    }
  }

  async #work(job: Job, request: RunRequest | FileRequest): Promise<Outcome> {
    const terminal = takesOwnTerminal(request) ? this.#parts.terminal : undefined;
    if (takesOwnTerminal(request) && !terminal?.available()) {
      const wayOut = 'give "terminal": {"cols": 80, "rows": 24} to use the launcher\'s (launch -t does)';
      throw new PosternError(
        "unsupported",
        `interactive needs a terminal, and the watcher has none, or is in the background: ${wayOut}`,
      );
    }
    const shared = request.sandbox === undefined ? undefined : await this.#opened(job, request.sandbox);
    const deadline = deadlineFor(request.timeoutMs, job.profile as Profile);
    const sandbox = shared ?? (await this.#start(job, request as RunRequest));
    const opening: Spawn | FileOperation =
      request.op === "file" ? { kind: "file", request } : spawnOf(request, terminal);
    const stdin = request.stdin || (request.op === "run" && request.terminal !== undefined);
    const onStarted = () => request.progress && job.reportProgress(this.#parts.folder);
    const outcome = await execute({ job, sandbox, opening, deadline, stdin, terminal, onStarted });
    // What left the process group is still there. After a stop, the answer promises that it is not.
    if (!shared && outcome.error && job.started) await sandbox.destroy();
    return outcome;
  }

  async #open(job: Job, request: OpenRequest): Promise<Outcome> {
    const sandbox = await this.#start(job, request);
    const deadline = deadlineFor(undefined, job.profile as Profile);
    const timer = setTimeout(() => job.stop(deadline.reason()), deadline.ms);
    const reason = await new Promise<PosternError | undefined>((resolve) => {
      for (const signal of [job.stopped, sandbox.lost]) {
        if (signal.aborted) resolve(signal.reason);
        signal.addEventListener("abort", () => resolve(signal.reason));
      }
      job.started = true;
      job.held.resolve(sandbox);
      job.write(Buffer.from("ready\n"), "stdout");
      job.inbox.connect(
        { writable: true, write() {}, order: ({ type }) => type === "eof" && resolve(undefined) },
        true,
      );
    });
    clearTimeout(timer);
    await sandbox.destroy(new PosternError("sandbox_lost", `its sandbox ended: ${reason?.message ?? "it was closed"}`));
    return reason ? failure(reason) : { exit: 0 };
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
    const running = this.#parts.find(n);
    if (running === job || !this.#parts.isUsed(n)) throw noSuchRequest("target", n);
    return running;
  }

  async #start(job: Job, { home = DEFAULT_HOME }: { home?: string | undefined }): Promise<Sandbox> {
    const homeFolder = this.#parts.homes.provide(home);
    const starting = this.#parts.pool.take({ profile: job.profile as Profile, home, homeFolder });
    try {
      job.sandbox = await job.unlessStopped(starting);
      return job.sandbox;
    } catch (error) {
      job.abandoned = starting.then((sandbox) => sandbox.destroy()).catch(() => {});
      throw error;
    }
  }

  async #opened(job: Job, n: number): Promise<Sandbox> {
    const holder = this.#parts.find(n);
    if (holder ? holder.claim.summary.op !== "open" : !this.#parts.isUsed(n)) {
      throw new PosternError(
        "invalid_request",
        `sandbox ${n} is not open: send an "open" request and wait for "ready"`,
      );
    }
    const sandbox = holder && (await job.unlessStopped(holder.held.promise));
    if (!sandbox) throw new PosternError("sandbox_lost", `sandbox ${n} has ended: open another`);
    return sandbox;
  }
}

function spawnOf({ argv, env, cwd, inherit, stdin, terminal, plain }: RunRequest, own: OwnTerminal | undefined): Spawn {
  const size = terminal ?? own?.size();
  return { kind: "spawn", argv, env, cwd, inherit, stdin, plain, ...(size && { terminal: size }) };
}
