import type { Change, History } from "@postern/work-tree";
import type { RecordedRun, Store } from "./store.ts";

/** What a run did, or has done so far. */
export interface Outcome {
  run: RecordedRun;
  store: Store;
  changes: Change[];
  history: History | undefined;
  /** The runs that worked on the same tree meanwhile, whose changes cannot be told from this one's. */
  alongside: RecordedRun[];
}
