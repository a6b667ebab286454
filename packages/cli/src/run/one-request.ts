import { setTimeout as sleep } from "node:timers/promises";
import { Launcher } from "@postern/client/launcher";
import { loadRunner } from "@postern/host/runners/load-runner";
import type { Settings } from "@postern/host/settings/schema";
import { runWatcher } from "@postern/host/watcher";
import { runInForeground } from "../commands/launch.ts";
import type { RunInput } from "../launch-request.ts";
import { say } from "../say.ts";
import type { RunProxy } from "./proxy.ts";

/** A start that was interrupted may finish and be undone in order. One that takes longer is a pull or a build. */
const GRACE_MS = 1000;

export interface OneRequest {
  settings: Settings;
  request: RunInput;
  proxy: RunProxy | undefined;
  /** Counts until the request is out. After that, signals are the command's. */
  interrupted: Promise<number>;
}

async function start({ settings, proxy }: OneRequest) {
  const createRunner = proxy?.beside(await loadRunner(settings.runner));
  const watcher = await runWatcher(settings, { notice: say, createRunner });
  watcher.finished.catch(() => {});
  const launcher = await Launcher.open(watcher.places.mailbox);
  const stop = () => {
    launcher.close();
    watcher.stop();
    return watcher.finished;
  };
  return { launcher, stop };
}

/** Is both the watcher and the launcher of one request. Gives its exit code once its containers are gone. */
export async function watchAndLaunch(wanted: OneRequest): Promise<number> {
  const starting = start(wanted);
  const started = await Promise.race([starting, wanted.interrupted]);
  if (typeof started === "number") {
    const late = await Promise.race([starting.catch(() => {}), sleep(GRACE_MS)]);
    await late?.stop();
    return started;
  }
  try {
    return await runInForeground(started.launcher, wanted.request);
  } finally {
    await started.stop();
  }
}
