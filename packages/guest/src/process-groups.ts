import { setTimeout as sleep } from "node:timers/promises";
import { type ForegroundJob, steadyMs, tolerate, type Writes } from "@postern/protocol";
import { foregroundJob, markOf, processTable, writesOf } from "./process-table.ts";
import { OwnKernelFile } from "./small-files.ts";

const FORGET_EVERY_MS = 500;
const LOOK_EVERY_MS = 10;

function send(target: number, signal: string | 0): boolean {
  try {
    // To the kernel, 0 is this process's own group and -1 is everyone.
    return Math.abs(target) > 1 && process.kill(target, signal);
  } catch (error) {
    return tolerate("ESRCH", "EPERM", "ERR_UNKNOWN_SIGNAL")(error) ?? false;
  }
}

/** In a container: the groups of the processes whose parent has ended, which is how a daemon looks. */
const orphanedGroups = (): number[] =>
  processTable().flatMap(({ state, parent, group }) => (state !== "Z" && parent === 1 ? group : []));

/** The process groups that this guest made. Outside a container it signals nothing else. */
export class ProcessGroups {
  readonly #contained: boolean;
  /** By its leader, each with its command's mark. */
  readonly #running = new Map<number, number>();
  /** The marks of this guest's commands follow this one, and so differ from any other guest's. */
  readonly #firstMark = Math.ceil(Math.random() * 2 ** 52);
  #lastMark = this.#firstMark;
  /** Their leaders have ended, and left something in the background. */
  readonly #left = new Set<number>();
  readonly #ownWrites = new OwnKernelFile("io", "r");
  #forgetting: NodeJS.Timeout | undefined;

  constructor(contained: boolean) {
    this.#contained = contained;
  }

  newMark(): number {
    return ++this.#lastMark;
  }

  add(pid: number, mark: number): void {
    this.#running.set(pid, mark);
  }

  /** Signals what a command started outside its group, as a job or a daemon. Returns whether there was any. */
  signalDetached(leader: number, ...signals: (string | 0)[]): boolean {
    const mark = this.#running.get(leader);
    const detached = processTable().filter(
      ({ pid, state, group, session }) =>
        state !== "Z" && group !== leader && (session === leader || markOf(pid) === mark),
    );
    return detached.filter(({ pid }) => signals.every((signal) => send(pid, signal))).length > 0;
  }

  /** What this sandbox has written. Undefined where the system does not say. */
  writes(): Writes | undefined {
    const isOwn = (mark: number) => mark > this.#firstMark && mark <= this.#lastMark;
    return writesOf(
      this.#ownWrites,
      processTable().flatMap(({ pid }) => (this.#contained || isOwn(markOf(pid)) ? pid : [])),
    );
  }

  /** Of the command that has run longest. */
  foregroundJob(): ForegroundJob | undefined {
    const [leader] = this.#running.keys();
    return leader === undefined ? undefined : foregroundJob(leader);
  }

  /** Just after a fork the child may not lead its group yet. */
  signal(pid: number, signal: string): void {
    if (this.#running.has(pid) && !send(-pid, signal)) send(pid, signal);
  }

  hasMembers(pid: number): boolean {
    return send(-pid, 0);
  }

  /** Kills the rest of a group whose leader has ended. */
  end(pid: number): void {
    send(-pid, "SIGKILL");
    this.#running.delete(pid);
  }

  /** Lets the rest of such a group go on, until the sandbox ends. */
  leave(pid: number): void {
    this.#running.delete(pid);
    if (!this.hasMembers(pid)) return;
    this.#left.add(pid);
    this.#forgetting ??= setInterval(() => this.#forgetEmpty(), FORGET_EVERY_MS);
  }

  /** Asks all that runs in the background to end, and waits for that or for the grace. */
  async stopBackground(graceMs: number): Promise<void> {
    const found = new Set([...this.#left, ...(this.#contained ? orphanedGroups() : [])]);
    const groups = [...found].filter((pid) => pid !== process.pid && !this.#running.has(pid));
    for (const pid of groups) if (send(-pid, "SIGTERM")) send(-pid, "SIGCONT");
    const end = steadyMs() + graceMs;
    while (groups.some((pid) => this.hasMembers(pid)) && steadyMs() < end) await sleep(LOOK_EVERY_MS);
  }

  killAll(): void {
    for (const pid of this.#running.keys()) {
      this.signal(pid, "SIGKILL");
      if (!this.#contained) this.signalDetached(pid, "SIGKILL");
    }
    for (const pid of this.#left) send(-pid, "SIGKILL");
  }

  // The number of an empty group can be given to a stranger.
  #forgetEmpty(): void {
    for (const pid of this.#left) if (!this.hasMembers(pid)) this.#left.delete(pid);
    if (this.#left.size > 0) return;
    clearInterval(this.#forgetting);
    this.#forgetting = undefined;
  }
}
