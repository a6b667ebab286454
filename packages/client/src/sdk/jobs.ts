import { debugFailure, messageOf, quote, type Stream } from "@postern/protocol";
import * as check from "./arguments.ts";
import { Capture, tooMuch } from "./capture.ts";
import { type Running, startCommand } from "./commands.ts";
import { errorFor, outputLimit } from "./errors.ts";
import { limitOf, type Scope } from "./scope.ts";
import type { Command, CommandEvent, CommandResult } from "./types/commands.ts";
import type { CollectOptions, JobInfo, JobOptions, JobReport, Jobs } from "./types/owners.ts";
import { Waiters } from "./waiters.ts";

const MAX_REMEMBERED = 64;

function endingOf({ exitCode, stoppedBy }: CommandResult, stopped: boolean): Omit<JobInfo, "id"> {
  if (!stoppedBy) return { status: stopped ? "stopped" : "exited", exitCode };
  if (stoppedBy === "timeout") return { status: "timed_out", exitCode };
  return { status: "stopped", exitCode, ...(stoppedBy !== "aborted" && { message: `stopped by ${stoppedBy}` }) };
}

class Job {
  readonly info: JobInfo;
  readonly started: Promise<Running<string>>;
  readonly waiters = new Waiters();
  readonly #unread: Record<Stream, Capture>;
  readonly #ended: Promise<void>;
  readonly #mayCut: boolean;
  #stopped = false;
  /** The message of the host, when one of its limits has cut the output and no report has said so yet. */
  #hostCut: string | undefined;

  constructor(id: string, scope: Scope, argv: string[], options: JobOptions) {
    const { maxOutputBytes } = options;
    this.#mayCut = maxOutputBytes !== undefined;
    this.#unread = { stdout: new Capture(maxOutputBytes), stderr: new Capture(maxOutputBytes) };
    this.info = { id, status: "running" };
    const onEvent = (event: CommandEvent) => "data" in event && this.#unread[event.type].add(event.data);
    this.started = startCommand(scope, argv, { ...options, onEvent, maxOutputBytes: 0 });
    this.#ended = this.#follow();
  }

  get running(): boolean {
    return this.info.status === "running";
  }

  get hasUnread(): boolean {
    return !this.#unread.stdout.empty || !this.#unread.stderr.empty;
  }

  async stop(keepExit: boolean): Promise<void> {
    const running = await this.started.catch(debugFailure("starting a job"));
    this.#stopped = true;
    running?.call.close({ keepExit });
    await this.#ended;
  }

  async #follow(): Promise<void> {
    const running = await this.started.catch(debugFailure("starting a job"));
    // `start` rejects, and forgets the job.
    if (!running) return;
    const told = await running.call.notices();
    try {
      const result = await running.result;
      this.#hostCut = await running.call.cutByHost();
      Object.assign(this.info, endingOf(result, this.#stopped), told);
    } catch (error) {
      Object.assign(this.info, { status: "failed", message: messageOf(error) }, told);
    }
    this.waiters.notify();
  }

  report(): JobReport {
    const { stdout, stderr } = this.#unread;
    const overflowed = stdout.truncated || stderr.truncated;
    const cut = overflowed ? tooMuch(`what ${this.info.id} has printed`, "collect more often") : this.#hostCut;
    this.#hostCut = undefined;
    const report = { ...this.info, truncated: cut !== undefined, stdout: stdout.take(), stderr: stderr.take() };
    if (cut && !this.#mayCut) throw outputLimit(cut, report);
    return report;
  }
}

/** One owner's jobs, by id. */
export class OwnedJobs implements Jobs {
  readonly #scope: Scope;
  readonly #newId: () => string;
  readonly #jobs = new Map<string, Job>();

  constructor(scope: Scope, newId: () => string) {
    this.#scope = scope;
    this.#newId = newId;
  }

  async start(command: Command, options: JobOptions = {}): Promise<string> {
    const checks = { ...check.processChecks, stdin: check.content, timeoutMs: check.duration, plain: check.flag };
    check.checkOptions(options, { ...checks, mergeStderr: check.flag, maxOutputBytes: check.memorySize });
    const argv = check.argvOf(command);
    const running = this.list().filter(({ status }) => status === "running");
    const most = limitOf(this.#scope, "jobs");
    if (running.length >= most) {
      const ids = running.map(({ id }) => id).join(", ");
      throw errorFor("job_limit", `${most} jobs are running, which is limits.jobs: raise it, or stop one of ${ids}`);
    }
    const id = this.#newId();
    const job = new Job(id, this.#scope, argv, options);
    this.#jobs.set(id, job);
    try {
      await job.started;
    } catch (error) {
      this.#jobs.delete(id);
      throw error;
    }
    this.#forgetOldest();
    return id;
  }

  async collect(id: string, options: CollectOptions = {}): Promise<JobReport> {
    check.checkOptions(options, { waitMs: check.wait, signal: check.abortSignal });
    const job = this.#named(id);
    await job.waiters.until(() => !job.running, options.waitMs ?? 0, options.signal);
    return job.report();
  }

  async stop(id: string): Promise<JobReport> {
    const job = this.#named(id);
    await job.stop(true);
    return job.report();
  }

  list(): JobInfo[] {
    return [...this.#jobs.values()].map(({ info }) => ({ ...info }));
  }

  /** Their output can still be collected. */
  async stopAll(): Promise<void> {
    await Promise.all([...this.#jobs.values()].map((job) => job.stop(false)));
  }

  async closeAll(): Promise<void> {
    const ids = [...this.#jobs.keys()];
    await this.stopAll();
    for (const id of ids) this.#jobs.delete(id);
  }

  #forgetOldest(): void {
    if (this.#jobs.size <= MAX_REMEMBERED) return;
    const ended = [...this.#jobs.values()].filter((job) => !job.running);
    const oldest = ended.find((job) => !job.hasUnread) ?? ended[0];
    if (oldest) this.#jobs.delete(oldest.info.id);
  }

  #named(id: string): Job {
    check.anyText(id, "id");
    const job = this.#jobs.get(id);
    if (job) return job;
    throw errorFor("no_such_job", `there is no job ${quote(id)}: use the id that start gave`);
  }
}
