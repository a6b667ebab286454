import type { RunInput } from "@postern/protocol";
import { type RunSettings, startNamed, supervise } from "@postern/run";
import { print, say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";
import { attachNamed } from "./attach-named.ts";

/** `postern run` with `--name` or `--detach`: the run gets a process of its own, and this one is only attached to it. */
export function runNamed(request: RunInput, plan: RunSettings, onStart: () => void) {
  const supervisorCommand: [string, ...string[]] = [process.execPath, "--", process.argv[1] as string, "keep"];
  return untilStopped(async (signal) => {
    const started = await startNamed(request, plan, { supervisorCommand, notice: say, signal });
    if ("exit" in started) return started.exit;
    onStart();
    if (plan.detach) return print(started.name).then(() => 0);
    return attachNamed(started.name, { stdin: true, clipboard: plan.clipboard }, started);
  });
}

/** The process behind a named run. `runNamed` starts it, and sends it the run. */
export const keep = (folder: string): Promise<number> => untilStopped((signal) => supervise(folder, signal));
