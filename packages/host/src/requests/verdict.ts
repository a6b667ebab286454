import { type Ending, failure, type Outcome, PosternError } from "@postern/protocol";

const EXIT_KILLED = 137;
/** Death by HUP or TERM, which is how a stop begins. */
const EXITS_WHEN_ASKED = [129, 143];

/** A stop that is the normal end of a running command, such as a shell. For anything else it is an abort. */
export class Closed extends PosternError {
  readonly keepExit: boolean;

  constructor(keepExit = false) {
    super("aborted", "the launcher closed the request");
    this.keepExit = keepExit;
  }
}

export interface Facts {
  /** Whether the guest reported the command's start. */
  started: boolean;
  /** Why the watcher told it to stop, if it did. */
  stopReason?: PosternError | undefined;
  /** What the guest said in the end, or else why the sandbox was lost. */
  end: { ending: Ending } | { loss: PosternError };
}

/** The answer to a request that reached a guest. The watcher's own reason outranks whatever the guest says. */
export function verdict({ started, stopReason, end }: Facts): Outcome {
  if ("loss" in end) return failure(stopReason ?? end.loss, started ? EXIT_KILLED : undefined);
  const { exit, error, message = "" } = end.ending;
  if (stopReason instanceof Closed && exit !== undefined) {
    return { exit: EXITS_WHEN_ASKED.includes(exit) && !stopReason.keepExit ? 0 : exit };
  }
  if (stopReason) return failure(stopReason, exit);
  if (error === "out_of_memory") {
    return failure(
      { code: error, message: "the command was killed at limits.memoryBytes: raise it, or use less" },
      exit,
    );
  }
  return error ? failure({ code: error, message }, exit) : { exit: exit ?? 0, ...(message && { notices: [message] }) };
}
