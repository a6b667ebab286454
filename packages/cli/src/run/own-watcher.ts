import { Launcher } from "@postern/client/launcher";
import type { Runner } from "@postern/host/runners/runner";
import type { Settings } from "@postern/host/settings/schema";
import { runWatcher } from "@postern/host/watcher";
import { runInForeground } from "../commands/launch.ts";
import type { RunInput } from "../launch-request.ts";
import { say } from "../say.ts";

/** A watcher in this process, and a launcher on its mailbox. */
export async function startOwnWatcher(settings: Settings, runner: Runner) {
  const watcher = await runWatcher(settings, { notice: say, createRunner: async () => runner });
  watcher.finished.catch(() => {});
  const launcher = await Launcher.open(watcher.places.mailbox);
  return {
    run: (request: RunInput) => runInForeground(launcher, request),
    stop() {
      launcher.close();
      watcher.stop();
      return watcher.finished;
    },
  };
}
