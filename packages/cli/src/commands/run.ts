import { debugFailure, messageOf, type RunInput } from "@postern/protocol";
import { checkRun, planRun, type RunSettings, run as runOnce } from "@postern/run";
import { type LaunchFlags, launchRequest } from "../launch-request.ts";
import { say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";
import { wantsTerminal } from "../terminal/job-control.ts";
import { followInForeground } from "./launch.ts";

const NOT_FOUND = 127;

function runHere(request: RunInput, plan: RunSettings, onStart: () => void): Promise<number> {
  return untilStopped((signal) =>
    runOnce(request, plan, {
      notice: say,
      signal,
      follow(exchange) {
        onStart();
        return followInForeground(exchange, request, { ownWatcher: true, clipboard: plan.clipboard });
      },
    }),
  );
}

export async function run(typed: string[], given: LaunchFlags): Promise<number> {
  // A notice that cannot be written is no reason to lose the run, its clean-up and its exit code.
  process.stderr.on("error", debugFailure("writing a notice"));
  const { plan, flags, save } = planRun(typed, given, say);
  if (save && plan.command.length === 0 && plan.agent === undefined) {
    await checkRun(plan, say);
    save();
    return 0;
  }
  const onStart = () => {
    try {
      save?.();
    } catch (error) {
      // The command is under way, and is worth more.
      say(messageOf(error));
    }
  };
  const request = await launchRequest(plan.command, { ...flags, tty: wantsTerminal(flags) });
  const exit = await (plan.name !== undefined || plan.detach
    ? (await import("./run-named.ts")).runNamed(request, plan, onStart)
    : runHere(request, plan, onStart));
  const hint = exit === NOT_FOUND && plan.agent === undefined && (await import("../agents.ts")).agentHint(plan.command);
  if (hint) say(hint);
  return exit;
}
