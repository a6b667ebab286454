import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { loadRunner } from "@postern/host/runners/load-runner";
import type { Settings } from "@postern/host/settings/schema";
import type { RunInput } from "../launch-request.ts";
import { headStart } from "./head-start.ts";
import type { RunProxy } from "./proxy.ts";

/** A start that was interrupted may finish and be undone in order. One that takes longer is a pull or a build. */
const GRACE_MS = 1000;

export interface OneRequest {
  settings: Settings;
  request: RunInput;
  proxy: RunProxy | undefined;
  /** For the run's containers. */
  label: string;
  /** Counts until the request is out. After that, signals are the command's. */
  interrupted: Promise<number>;
  /** Removes the containers of a start that is not waited for. */
  abandon(): Promise<void>;
}

async function start({ settings, request, proxy, label }: OneRequest) {
  const plain = await loadRunner(settings.runner);
  const runner = await headStart(proxy?.beside(plain) ?? plain, settings, request, label);
  try {
    // Loading blocks this thread, so the call that creates the container goes out first.
    await setImmediate();
    return await (await import("./own-watcher.ts")).startOwnWatcher(settings, runner);
  } catch (error) {
    await runner.close();
    throw error;
  }
}

/** Is both the watcher and the launcher of one request. Gives its exit code once its containers are gone. */
export async function watchAndLaunch(wanted: OneRequest): Promise<number> {
  const starting = start(wanted);
  const started = await Promise.race([starting, wanted.interrupted]);
  if (typeof started === "number") {
    const late = await Promise.race([starting.catch(() => {}), sleep(GRACE_MS)]);
    await (late ? late.stop() : wanted.abandon());
    return started;
  }
  try {
    return await started.run(wanted.request);
  } finally {
    await started.stop();
  }
}
