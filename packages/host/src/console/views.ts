import { endOfEntry, isRun, jsonLine, startOfEntry } from "../journal/entry.ts";
import type { Observer } from "../journal/observer.ts";
import type { ConsoleWriter } from "./console-writer.ts";
import type { Wording } from "./wording.ts";

/** One way to show requests on a writer. */
export interface View extends Observer {
  /** The writer has room again. */
  resume(): void;
  /** The screen is about to be used by someone else. */
  interrupt(): void;
  /** No more requests will come: nothing waits for its turn any longer. */
  hurry(): void;
  /** Whether all has gone to the writer. */
  readonly idle: boolean;
  /** Frees what is left. */
  discard(): void;
}

/** These views keep nothing: their lines wait in the writer. */
const asView = (observer: Observer): View => ({
  ...observer,
  idle: true,
  resume() {},
  interrupt() {},
  hurry() {},
  discard() {},
});

/** A line at each run's start and end, and one for any other request that Postern had to fail. */
export const quietView = (writer: ConsoleWriter, wording: Wording): View =>
  asView({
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
export const jsonView = (writer: ConsoleWriter): View =>
  asView({
    begin(summary, { session }) {
      const { envs: _, ...entry } = startOfEntry(summary);
      writer.line(jsonLine({ event: "start", session, ...entry }));
      return {
        end: (result) => writer.line(jsonLine({ event: "end", session, ...entry, ...endOfEntry(summary, result) })),
      };
    },
  });
