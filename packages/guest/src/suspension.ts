import { closeSync, constants, openSync, writeSync } from "node:fs";
import { controlKey, debugFailure, SUSPENDED_MARK } from "@postern/protocol";
import type { Input } from "./input.ts";
import { isCooked } from "./native.ts";
import { processEntry } from "./process-table.ts";

const CTRL_Z = controlKey("z");
const LOOK_EVERY_MS = 50;
/** Five seconds for a program to answer the key. */
const LOOKS = 100;
const STEADY_LOOKS = 2;
const SIGTSTP_BIT = 1 << 19;

/** A command that leads the session of a terminal. */
interface TerminalJob {
  pid: number;
  /** The path of the terminal's own side. */
  device: string;
  /** The guest's side. */
  fd: number;
}

/** Undefined when Ctrl-Z is not for this process: it ignores the signal, or has a job of its own in front, as shells do. */
function standing(pid: number): "busy" | "idle" | undefined {
  const entry = processEntry(pid);
  if (entry?.foreground !== pid || entry.ignored & SIGTSTP_BIT) return undefined;
  return entry.state === "R" || entry.state === "D" ? "busy" : "idle";
}

/** The mark goes through the terminal, so that it comes after all that the command wrote. */
function suspend({ pid, device }: TerminalJob): void {
  let fd: number | undefined;
  try {
    fd = openSync(device, constants.O_WRONLY | constants.O_NOCTTY | constants.O_NONBLOCK);
    writeSync(fd, SUSPENDED_MARK);
    process.kill(-pid, "SIGSTOP");
  } catch (error) {
    // It has ended, or its terminal is full. Unmarked, a stop would look like a hang.
    debugFailure("suspending a command")(error);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/**
 * Makes Ctrl-Z stop a command that has no shell above it. The kernel discards SIGTSTP for such a process, so one that
 * restores the terminal, signals itself and waits for SIGCONT would wait for ever.
 */
export function withSuspension(input: Input, job: TerminalJob): Input {
  let timer: NodeJS.Timeout | undefined;

  function watch(): void {
    // A program that reads the key itself has to finish with it first, or it would miss the SIGCONT that it waits for.
    const readsKeys = !isCooked(job.fd);
    let [looks, steady] = [0, 0];
    timer = setInterval(() => {
      const now = standing(job.pid);
      steady = isCooked(job.fd) && now && (now === "idle" || !readsKeys) ? steady + 1 : 0;
      if (steady === STEADY_LOOKS || ++looks === LOOKS) clearInterval(timer);
      if (steady === STEADY_LOOKS) suspend(job);
    }, LOOK_EVERY_MS);
  }

  return {
    write(chunk, taken) {
      const suspends = CTRL_Z.test(chunk.toString("latin1"));
      // After Enter, a change of mode is the work of what was entered.
      if (suspends || chunk.includes(0x0d)) clearInterval(timer);
      if (suspends && standing(job.pid)) watch();
      input.write(chunk, taken);
    },
    end: input.end,
    close() {
      clearInterval(timer);
      input.close();
    },
  };
}
