import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { debugFailure, printable, tolerate } from "@postern/protocol";
import { ask } from "../control/ask.ts";
import type { RunFolder } from "../runs/run-folder.ts";
import type { Notice } from "../runs/waiting.ts";

/** What Postern has had to say about a named run, a line each, for whoever attaches. */
export class Notices {
  readonly #file: string;
  readonly #socket: string;
  #taken = 0;

  constructor({ path, socket }: RunFolder) {
    this.#file = join(path, "notices");
    this.#socket = socket;
  }

  add(message: string): void {
    try {
      appendFileSync(this.#file, `${printable(message)}\n`);
    } catch (error) {
      // A full disk is no reason to end the run.
      debugFailure("keeping a notice")(error);
    }
  }

  /** Those that are new since the last call. */
  take(): string[] {
    try {
      const lines = readFileSync(this.#file, "utf8").split("\n").slice(this.#taken, -1);
      this.#taken += lines.length;
      return lines;
    } catch (error) {
      return tolerate("ENOENT")(error) ?? [];
    }
  }

  /** Passes each on as the run's process sends it, until `signal` aborts or the run ends. Do not `take` meanwhile. */
  follow(notice: Notice, signal: AbortSignal): void {
    const onEvent = (line: string) => {
      this.#taken++;
      notice(line);
    };
    ask(this.#socket, { op: "notices", from: this.#taken }, { onEvent, signal }).catch(
      debugFailure("following a run's notices"),
    );
  }
}
