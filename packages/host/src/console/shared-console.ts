import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { jsonLine, printable, type TerminalSize } from "@postern/protocol";
import { endOfEntry, isRun, startOfEntry } from "../journal/entry.ts";
import type { Observer } from "../journal/observer.ts";
import { ConsoleWriter } from "./console-writer.ts";
import { SharedView } from "./shared-view.ts";
import { sharePlace, standardSink } from "./sinks.ts";
import { Wording } from "./wording.ts";

/** At exit, a reader that has taken nothing for this long is left behind, and a slow one after the longer time. */
const STALLED_MS = 500;
const FAREWELL_MS = 3000;

export interface TerminalLoan {
  /** `done` is called once the terminal has taken the chunk. */
  write(chunk: Buffer, done: () => void): void;
  /** Restores the terminal. */
  release(): Promise<void>;
}

/** The watcher's own terminal, which interactive runs with no `terminal` of their own take in turn. */
export interface OwnTerminal {
  /** False while the watcher is a background job, which touching the terminal would suspend. */
  available(): boolean;
  size(): TerminalSize;
  borrow(listener: { input(chunk: Buffer): void; resize(size: TerminalSize): void }): TerminalLoan;
}

export interface ConsoleOptions {
  mode: "shared" | "quiet" | "json";
  /** Whether the console's own lines have colours, and whether those of a run pass. */
  colours: { own: boolean; runs: boolean };
}

/** A line at each run's start and end, and one for any other request that Postern had to fail. */
const quietView = (writer: ConsoleWriter, wording: Wording): Observer => ({
  begin(summary) {
    const entry = startOfEntry(summary);
    if (isRun(entry)) writer.line(wording.banner(entry));
    return {
      end(result) {
        const ending = endOfEntry(summary, result);
        if (isRun(entry)) writer.line(wording.ending(entry, ending, wording.reminder(entry)));
        else if (result.error) writer.line(wording.operation(entry, ending));
      },
    };
  },
});

/** A `start` and an `end` event for every request, with the journal's field names and without output. */
const jsonView = (writer: ConsoleWriter): Observer => ({
  begin(summary, { session }) {
    const { envs: _, ...entry } = startOfEntry(summary);
    writer.line(jsonLine({ event: "start", session, ...entry }));
    return {
      end: (result) => writer.line(jsonLine({ event: "end", session, ...entry, ...endOfEntry(summary, result) })),
    };
  },
});

/** A watcher's stdout and stderr. Whatever their readers do, nothing here makes the watcher wait. */
export class SharedConsole {
  /** What shows the requests. */
  readonly view: Observer;
  readonly #out = new ConsoleWriter(standardSink(1));
  readonly #err = sharePlace() ? this.#out : new ConsoleWriter(standardSink(2));
  /** The one view that keeps anything back. The lines of the others wait in the writer. */
  readonly #shared: SharedView | undefined;

  constructor({ mode, colours }: ConsoleOptions) {
    const wording = new Wording(colours.own);
    if (mode === "shared") this.#shared = new SharedView({ writer: this.#out, wording, colours: colours.runs });
    this.view = this.#shared ?? (mode === "json" ? jsonView(this.#out) : quietView(this.#out, wording));
    for (const writer of [this.#out, this.#err]) {
      writer.onDrain = () => {
        const dropped = writer.takeDropped();
        if (dropped > 0) this.notice(`the console fell behind and left out ${dropped} lines: see postern log`);
        this.#shared?.resume();
      };
    }
  }

  readonly notice = (message: string): void => this.#err.line(`postern: ${printable(message)}\n`);

  /** The same terminal, with the console holding back while a run has it. */
  yieldingTo(terminal: OwnTerminal): OwnTerminal {
    const writers = new Set(isatty(2) ? [this.#out, this.#err] : [this.#out]);
    const release = () => {
      for (const writer of writers) writer.release();
    };
    return {
      ...terminal,
      borrow: (listener) => {
        this.#shared?.interrupt();
        for (const writer of writers) writer.hold();
        try {
          const loan = terminal.borrow(listener);
          return {
            write: (chunk, done) => {
              this.#out.saw(chunk);
              loan.write(chunk, done);
            },
            release: () => loan.release().finally(release),
          };
        } catch (error) {
          release();
          throw error;
        }
      },
    };
  }

  /** Prints what is left, for as long as the readers keep up. */
  async close(): Promise<void> {
    const [view, out, err] = [this.#shared, this.#out, this.#err];
    const keepsUp = (writer: ConsoleWriter) => writer.stalledMs < STALLED_MS;
    const hasMore = () => ((out.busy || view?.idle === false) && keepsUp(out)) || (err.busy && keepsUp(err));
    view?.hurry();
    for (const end = performance.now() + FAREWELL_MS; hasMore() && performance.now() < end; ) await sleep(1);
    out.close();
    err.close();
  }
}
