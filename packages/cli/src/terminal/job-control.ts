import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { controlKey, debugFailure, SUSPENDED_MARK } from "@postern/protocol";
import type { Plan } from "@postern/settings";
import { processFacts } from "@postern/system";

const CTRL_Z = controlKey("z");
const SIGNAL_MS = 20;

/** Where this process stands with its controlling terminal. */
function standing(): "foreground" | "background" | "none" {
  try {
    const { group, foreground } = processFacts("self") ?? {};
    return foreground === undefined ? "none" : group === foreground ? "foreground" : "background";
  } catch (error) {
    debugFailure("reading this process's terminal")(error);
    return isatty(0) ? "foreground" : "none";
  }
}

/** Whether Ctrl-C reaches this process, and it may read keys. */
export const ownsTerminal = (): boolean => standing() === "foreground";

export const inBackground = (): boolean => standing() === "background";

/** Whether a command gets a terminal: as the flags say, or else if a person is at this one. */
export const wantsTerminal = ({ tty, plain, stdin = false }: Partial<Pick<Plan, "tty" | "plain" | "stdin">>): boolean =>
  tty ?? (!plain && stdin && ownsTerminal() && [0, 1, 2].every(isatty));

/** Notices that a Ctrl-Z typed here has stopped the command. A mark that is replayed, or is for another, does not count. */
export class SuspensionWatch {
  #asked = false;
  #lastOutput = "";

  typed(chunk: Buffer): void {
    this.#asked ||= CTRL_Z.test(chunk.toString("latin1"));
  }

  /** Whether this output ends in the command's suspension. */
  suspends(chunk: Buffer): boolean {
    if (!this.#asked) return false;
    const text = this.#lastOutput + chunk.toString("latin1");
    this.#asked = !text.includes(SUSPENDED_MARK);
    this.#lastOutput = this.#asked ? text.slice(-SUSPENDED_MARK.length) : "";
    return !this.#asked;
  }
}

/**
 * Stops this job as Ctrl-Z would have, and resolves at `fg`, or once `killed` says that the shell has ended the job.
 * With no shell above it to go back to, the kernel does not stop it.
 */
export async function suspendOwnJob(beforeStop: () => void, killed: () => boolean): Promise<void> {
  for (let signal = "SIGTSTP"; !killed(); signal = "SIGTTOU") {
    beforeStop();
    process.kill(0, signal);
    if (!inBackground()) break;
    // Either `bg`, which cannot work without the terminal, or `kill`, whose signal is handled in a moment.
    await sleep(SIGNAL_MS);
  }
  // The size may have changed meanwhile, and only the shell was told.
  process.emit("SIGWINCH", "SIGWINCH");
}
