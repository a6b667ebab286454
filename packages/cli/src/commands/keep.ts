import { supervise } from "@postern/run";
import { untilStopped } from "../stop-signal.ts";

/** The process behind a named run. `postern run --name` starts it, and sends it the run. */
export const keep = (folder = process.env.POSTERN_RUN_FOLDER ?? ""): Promise<number> =>
  untilStopped((signal) => supervise(folder, signal));
