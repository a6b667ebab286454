import { write } from "node:fs";
import { constants } from "node:os";
import { codeOf, PosternError } from "@postern/protocol";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** From SIGTERM to the end of this process, whatever it waits for. */
const TERM_LIMIT_MS = 10_000;
/** For the last line, which a stalled terminal may never take. */
const LAST_LINE_MS = 200;

/** One for the process, as its signals are. */
let termLimit: NodeJS.Timeout | undefined;

/** What is cut short here is finished as after a kill: by a lease, a run's clean-up process or the next watcher. */
function exitNow(): void {
  const exit = () => {
    process.removeAllListeners("SIGTERM");
    // After the hooks that restore the terminal. An ordinary exit would wait for a thread that is blocked.
    process.once("exit", () => process.kill(process.pid, "SIGTERM")).exit(128 + constants.signals.SIGTERM);
  };
  write(2, `postern: still busy ${TERM_LIMIT_MS / 1000} s after SIGTERM, so stopping at once\n`, exit);
  setTimeout(exit, LAST_LINE_MS);
}

/** Every signal handler calls this first, so that SIGTERM ends the process even if the orderly way is stuck. */
export function limitTimeAfter(signal: string): void {
  if (signal === "SIGTERM") termLimit ??= setTimeout(exitNow, TERM_LIMIT_MS).unref();
}

/**
 * Runs `work` with a signal that Ctrl-C, SIGTERM and SIGHUP abort. From now on none of them ends the process by itself.
 * Work that gives no exit code, or is interrupted, has that of the first such signal.
 */
export async function untilStopped(work: (signal: AbortSignal) => Promise<unknown>): Promise<number> {
  const stopper = new AbortController();
  let stoppedWith = 0;
  for (const name of STOP_SIGNALS) {
    process.on(name, () => {
      limitTimeAfter(name);
      stoppedWith ||= 128 + constants.signals[name];
      stopper.abort(new PosternError("interrupted", `stopped by ${name}`, { cause: name }));
    });
  }
  try {
    const code = await work(stopper.signal);
    return typeof code === "number" ? code : stoppedWith;
  } catch (error) {
    if (stoppedWith && codeOf(error) === "interrupted") return stoppedWith;
    throw error;
  }
}

/** Aborted by one more such signal, or after `withinMs`. The time that SIGTERM allows counts from then. */
export function nextStopSignal(withinMs: number): AbortSignal {
  const stopper = new AbortController();
  clearTimeout(termLimit);
  termLimit = undefined;
  stopper.signal.addEventListener("abort", () => limitTimeAfter("SIGTERM"));
  for (const name of STOP_SIGNALS) process.once(name, () => stopper.abort());
  setTimeout(() => stopper.abort(), withinMs).unref();
  return stopper.signal;
}
