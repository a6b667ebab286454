import { writeSync } from "node:fs";
import { TerminalModes } from "@postern/client";
import type { OwnTerminal } from "@postern/host";
import { debugFailure, type TerminalSize } from "@postern/protocol";
import { runSystemTool } from "@postern/system";
import { inBackground, SuspensionWatch, suspendOwnJob } from "./job-control.ts";
import { CommandOutput, type OutputOptions, screenStream, terminalSize } from "./output.ts";

/** A terminal that has hung up has nothing left to set. */
const hungUp = debugFailure("setting the terminal");

function unlessHungUp(step: () => unknown): void {
  try {
    step();
  } catch (error) {
    hungUp(error);
  }
}

/** This process's terminal, on behalf of a program elsewhere, until `close`. An exit in between restores it too. */
export class RawTerminal {
  readonly suspension = new SuspensionWatch();
  readonly #output: CommandOutput;
  readonly #resized: () => void;

  constructor(output: CommandOutput, onResize: (size: TerminalSize) => void) {
    this.#output = output;
    this.#resized = () => onResize(terminalSize());
    screenStream()?.on("resize", this.#resized);
    process.on("exit", this.restore);
  }

  /** Hands the keys and the screen to the program. */
  enter(): void {
    const { stdin, stdout } = process;
    this.#output.modes = new TerminalModes();
    if (!stdin.isTTY) return;
    stdin.off("error", hungUp).on("error", hungUp).setRawMode(true);
    // Node's raw mode still turns LF into CRLF, which misplaces the cursor of full-screen programs.
    if (stdout.isTTY) runSystemTool("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  }

  /** Undoes `enter`, and whatever the program has left changed. */
  readonly restore = (): void => {
    const { stdin, stdout } = process;
    const { modes } = this.#output;
    if (!modes) return;
    this.#output.modes = undefined;
    if (stdout.isTTY) unlessHungUp(() => writeSync(stdout.fd, modes.reset));
    if (stdin.isTTY) unlessHungUp(() => stdin.setRawMode(false));
  };

  /** Gives the terminal back to the shell until `fg`. Resolves with false if the shell has killed the job instead. */
  async suspend(beforeStop: () => void, killed: () => boolean): Promise<boolean> {
    this.restore();
    await suspendOwnJob(beforeStop, killed);
    // Killed in the background, this process would be stopped again for touching the terminal.
    if (killed()) return false;
    this.enter();
    return true;
  }

  close(): void {
    screenStream()?.off("resize", this.#resized);
    process.off("exit", this.restore);
    this.restore();
  }
}

/** The terminal that this process runs on, as a watcher lends it out; undefined when there is none. */
export function ownTerminal(options: OutputOptions = {}): OwnTerminal | undefined {
  if (!process.stdin.isTTY || !process.stdout.isTTY) return undefined;
  return {
    available: () => !inBackground(),
    size: terminalSize,
    borrow({ input, resize }) {
      const output = new CommandOutput(options);
      const terminal = new RawTerminal(output, resize);
      terminal.enter();
      process.stdin.on("data", input).resume();
      let last: Promise<unknown> = Promise.resolve();
      return {
        write(chunk, done) {
          last = output.write(chunk, "stdout").then(done);
        },
        async release() {
          process.stdin.off("data", input).pause();
          await last;
          terminal.close();
        },
      };
    },
  };
}
