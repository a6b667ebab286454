import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { printable } from "@postern/protocol";
import type { Observer } from "../journal/observer.ts";
import { ConsoleWriter } from "./console-writer.ts";
import type { OwnTerminal } from "./own-terminal.ts";
import { SharedView } from "./shared-view.ts";
import { sharePlace, standardSink } from "./sinks.ts";
import { SpoolFiles } from "./spool.ts";
import { jsonView, quietView, type View } from "./views.ts";
import { Wording } from "./wording.ts";

/** At exit, a reader that has taken nothing for this long is left behind, and a slow one after the longer time. */
const STALLED_MS = 500;
const FAREWELL_MS = 3000;

export interface ConsoleOptions {
  mode: "shared" | "quiet" | "json";
  /** Whether the console's own lines have colours, and whether those of a run pass. */
  colours: { own: boolean; runs: boolean };
}

/** A watcher's stdout and stderr. Whatever their readers do, nothing here makes the watcher wait. */
export class SharedConsole {
  readonly #options: ConsoleOptions;
  readonly #out = new ConsoleWriter(standardSink(1));
  readonly #err = sharePlace() ? this.#out : new ConsoleWriter(standardSink(2));
  #view: View | undefined;

  constructor(options: ConsoleOptions) {
    this.#options = options;
    for (const writer of [this.#out, this.#err]) {
      writer.onDrain = () => {
        const dropped = writer.takeDropped();
        if (dropped > 0) this.notice(`the console fell behind and left out ${dropped} lines: see postern log`);
        this.#view?.resume();
      };
    }
  }

  readonly notice = (message: string): void => this.#err.line(`postern: ${printable(message)}\n`);

  /** What shows the requests. Output that has to wait goes to the `state` folder. */
  observer(state: string): Observer {
    const { mode, colours } = this.#options;
    const [writer, wording] = [this.#out, new Wording(colours.own)];
    if (mode === "json") this.#view = jsonView(writer);
    else if (mode === "quiet") this.#view = quietView(writer, wording);
    else this.#view = new SharedView({ writer, wording, files: new SpoolFiles(state), colours: colours.runs });
    return this.#view;
  }

  /** The same terminal, with the console holding back while a run has it. */
  yieldingTo(terminal: OwnTerminal): OwnTerminal {
    const writers = new Set(isatty(2) ? [this.#out, this.#err] : [this.#out]);
    const release = () => {
      for (const writer of writers) writer.release();
    };
    return {
      ...terminal,
      borrow: (listener) => {
        this.#view?.interrupt();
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
    const view = this.#view;
    const [out, err] = [this.#out, this.#err];
    const keepsUp = (writer: ConsoleWriter) => writer.stalledMs < STALLED_MS;
    const hasMore = () => ((out.busy || view?.idle === false) && keepsUp(out)) || (err.busy && keepsUp(err));
    view?.hurry();
    for (const end = performance.now() + FAREWELL_MS; hasMore() && performance.now() < end; ) await sleep(1);
    view?.discard();
    out.close();
    err.close();
  }
}
