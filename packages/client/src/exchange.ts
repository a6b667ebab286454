import {
  type Control,
  codeOf,
  DISPOSABLE_PARTS,
  debugFailure,
  PROGRESS_STEP_BYTES,
  type RequestPart,
  type Result,
  requestFile,
} from "@postern/protocol";
import type { Folder } from "@postern/system";
import type { OutputSink } from "./follower.ts";
import type { Sender } from "./sender.ts";

/** How far stdin may run ahead of the command. */
const MAX_AHEAD_BYTES = 32 * 1024 * 1024;
const RENEWALS_A_LEASE = 5;

export interface ExchangeParts {
  folder: Folder;
  sender: Sender;
  leaseMs: number | undefined;
  progress: boolean;
  /** Whether the request has variables, which may be secret. */
  hasEnv: boolean;
  follow(sink: OutputSink): Promise<Result>;
  /** Something was sent, so an answer is likely soon. */
  expectNews(): void;
  onClose(): void;
}

/** One request, from the launcher's side. */
export class Exchange {
  readonly n: number;
  readonly #parts: ExchangeParts;
  readonly #renewals: NodeJS.Timeout | undefined;
  readonly #waiters: (() => void)[] = [];
  /** What `.progress` said last; negative before the start. */
  #taken = -1;
  #pid: number | undefined;
  #closed = false;

  constructor(parts: ExchangeParts) {
    this.#parts = parts;
    this.n = parts.sender.n;
    if (parts.leaseMs) this.#renewals = setInterval(() => this.#renew(), parts.leaseMs / RENEWALS_A_LEASE).unref();
  }

  get mailbox(): string {
    return this.#parts.folder.name;
  }

  /** The command's process id, once it has started. Needs `progress` in the request. */
  get pid(): number | undefined {
    // Output may be noticed before the start is.
    if (this.#taken < 0 && !this.#closed && this.#readProgress(false)) this.#wakeAll();
    return this.#pid;
  }

  /** Whether the command started; false when the exchange closed first. Needs `progress` in the request. */
  async started(): Promise<boolean> {
    await this.#until(() => this.#taken >= 0);
    return this.#taken >= 0;
  }

  /** Appends to stdin. With `progress` in the request, it waits while the command is far behind. */
  async write(chunk: Uint8Array): Promise<void> {
    const { sender, progress, expectNews } = this.#parts;
    sender.write(chunk);
    expectNews();
    if (!progress) return;
    const ahead = () => sender.inBytes - this.#taken;
    await this.#until(() => ahead() < (sender.needsRoom ? PROGRESS_STEP_BYTES : MAX_AHEAD_BYTES));
    if (sender.needsRoom) sender.dropTaken(this.#taken);
  }

  /** Ends stdin. For an `open` request, that closes its sandbox. */
  endInput(): void {
    this.control({ action: "eof", bytes: this.#parts.sender.inBytes });
  }

  control(control: Control): void {
    this.#parts.sender.control(control);
    this.#parts.expectNews();
  }

  /**
   * Passes the output to `sink` and resolves with the result; then the request's files are collected. Call it once.
   * If it rejects, because the sink threw or the watcher is gone, the request is aborted.
   */
  async finish(sink: OutputSink = () => {}): Promise<Result> {
    const { follow, hasEnv } = this.#parts;
    try {
      const result = await follow(sink);
      this.close();
      if (!result.attached) this.#remove(DISPOSABLE_PARTS);
      return result;
    } catch (error) {
      // It is the watcher that takes the variables out of the mailbox, with its answer.
      if (hasEnv && codeOf(error) === "no_watcher") this.#remove(["json"]);
      throw error;
    } finally {
      this.abandon();
    }
  }

  /** Aborts the request, without waiting for its answer. */
  abandon(): void {
    this.#parts.sender.control({ action: "abort" });
    this.close();
  }

  /** Lets go of the request, and leaves it running. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    // A quick command may have started and ended between two looks.
    if (this.#parts.progress && this.#taken < 0) this.#readProgress(false);
    clearInterval(this.#renewals);
    this.#parts.sender.close();
    this.#parts.onClose();
    this.#wakeAll();
  }

  /** Rereads `.progress` if anyone waits on it. Returns whether it changed. */
  look(blind: boolean): boolean {
    if (this.#waiters.length === 0 || !this.#readProgress(blind)) return false;
    this.#wakeAll();
    return true;
  }

  #remove(parts: readonly RequestPart[]): void {
    try {
      for (const part of parts) this.#parts.folder.remove(requestFile(this.n, part));
    } catch (error) {
      // A folder with the sticky bit keeps the watcher's files, which then only take up room.
      debugFailure("removing a request's files")(error);
    }
  }

  #wakeAll(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }

  #readProgress(refresh: boolean): boolean {
    const name = requestFile(this.n, "progress");
    const before = this.#taken;
    if (refresh) this.#parts.folder.refresh(name);
    const text = this.#parts.folder.readText(name) ?? "";
    const [taken, pid] = [/"inBytes": ?(\d+)\D/, /"pid": ?(\d+)\D/].map((field) => field.exec(text)?.[1]);
    if (taken) this.#taken = Number(taken);
    if (pid) this.#pid = Number(pid);
    return this.#taken !== before;
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!this.#closed && !condition()) {
      if (!this.#readProgress(false)) await new Promise<void>((wake) => this.#waiters.push(wake));
    }
  }

  #renew(): void {
    try {
      this.#parts.sender.control({ action: "renew" });
    } catch (error) {
      // The disk is full. Unless it gets room in time, the lease ends the request.
      debugFailure("renewing a lease")(error);
    }
  }
}
