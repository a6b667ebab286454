import { endingOf, isRun, openingOf } from "../journal/entry.ts";
import { jsonLine } from "../journal/json-line.ts";
import type { Observer } from "../observer.ts";
import type { Outlet } from "./outlet.ts";
import type { View } from "./view.ts";
import type { Wording } from "./wording.ts";

/** These views keep nothing: their lines wait in the outlet. */
const asView = (observer: Observer): View => ({
  ...observer,
  idle: true,
  resume() {},
  interrupt() {},
  hurry() {},
  discard() {},
});

/** A line at each run's start and end, and one for any other request that Postern had to fail. */
export const quietView = (outlet: Outlet, wording: Wording): View =>
  asView({
    begin(summary) {
      const opening = openingOf(summary);
      if (isRun(opening)) outlet.line(wording.banner(opening));
      return {
        end(result) {
          const ending = endingOf(summary, result);
          if (isRun(opening)) outlet.line(wording.ending(opening, ending, wording.reminder(opening)));
          else if (result.error) outlet.line(wording.operation(opening, ending));
        },
      };
    },
  });

/** A `start` and an `end` event for every request, with the journal's field names and without output. */
export const jsonView = (outlet: Outlet): View =>
  asView({
    begin(summary, { session }) {
      const { envs: _, ...opening } = openingOf(summary);
      outlet.line(jsonLine({ event: "start", session, ...opening }));
      return {
        end: (result) => outlet.line(jsonLine({ event: "end", session, ...opening, ...endingOf(summary, result) })),
      };
    },
  });
