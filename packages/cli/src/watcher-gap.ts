import type { Launcher } from "@postern/client";
import { PosternError } from "@postern/protocol";
import { limitTimeAfter } from "./stop-signal.ts";

// The terminal may be raw, and in the middle of a line.
const WAITING = "\r\npostern: the watcher is gone: waiting for the next one\r\n";
const GAVE_UP = "gave up waiting for a watcher: the next one stops the command";

/** Follows a durable request. While there is no watcher to pass a signal on, one makes this process give up. */
export async function acrossWatchers(launcher: Launcher, follow: () => Promise<number>): Promise<number> {
  let gaveUp = false;
  if (process.stderr.isTTY) launcher.onGap = () => process.stderr.write(WAITING);
  for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) {
    process.on(signal, () => {
      limitTimeAfter(signal);
      gaveUp ||= launcher.inGap;
      if (gaveUp) launcher.close();
    });
  }
  return follow().catch((error) => Promise.reject(gaveUp ? new PosternError("aborted", GAVE_UP) : error));
}
