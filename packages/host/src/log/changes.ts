import { debugFailure } from "@postern/protocol";
import { watch } from "chokidar";

/** chokidar drops a change that follows another within 50 ms, and some filesystems report none. */
const AFTER_AN_EVENT_MS = 60;
const POLL_MS = 1000;

/** Yields whenever the file may have grown. */
export async function* changes(file: string): AsyncGenerator<void> {
  let changed = true;
  let wake = () => {};
  const watcher = watch(file, { ignoreInitial: true })
    .on("error", debugFailure("watching the journal"))
    .on("all", () => {
      changed = true;
      wake();
    });
  try {
    for (;;) {
      const waitMs = changed ? AFTER_AN_EVENT_MS : POLL_MS;
      changed = false;
      yield;
      if (changed) continue;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, waitMs);
        wake = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
  } finally {
    await watcher.close();
  }
}
