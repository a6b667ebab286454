import { constants } from "node:os";

const STOPPING = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Resolves with the exit code for the first stopping signal. From now on, none ends the process by itself. */
export const signalled = (): Promise<number> =>
  new Promise((resolve) => {
    for (const signal of STOPPING) process.on(signal, () => resolve(128 + constants.signals[signal]));
  });
