import { debugFailure, messageOf, type RunInput } from "@postern/protocol";
import { agentHint, checkRun, planRun, type RunSettings, run as runOnce, withServicesFrom } from "@postern/run";
import { type LaunchFlags, launchRequest } from "../launch-request.ts";
import { CopyBar } from "../progress-bar.ts";
import { say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";
import { wantsTerminal } from "../terminal/job-control.ts";
import { followInForeground } from "./launch.ts";
import { offerToApply } from "./review.ts";
import { runNamed } from "./run-named.ts";

const NOT_FOUND = 127;
const FIRST_SIGNAL_EXIT = 129;

async function runHere(request: RunInput, plan: RunSettings, onStart: () => void): Promise<number> {
  const records: string[] = [];
  const bar = process.stderr.isTTY && process.env.TERM !== "dumb" ? new CopyBar(process.stderr) : undefined;
  const exit = await untilStopped((signal) =>
    runOnce(request, plan, {
      notice(message) {
        bar?.wipe();
        say(message);
      },
      signal,
      progress: bar?.show,
      recorded: (ids) => records.push(...ids),
      follow(exchange) {
        onStart();
        return followInForeground(exchange, request, { ownWatcher: true, clipboard: plan.clipboard });
      },
    }).finally(() => bar?.wipe()),
  );
  // Whoever stopped the run with a signal does not want a question.
  if (!request.terminal || exit >= FIRST_SIGNAL_EXIT || !process.stdin.isTTY || !process.stderr.isTTY) return exit;
  for (const id of records) await offerToApply(plan.workspace, id);
  return exit;
}

export async function run(typed: string[], given: LaunchFlags): Promise<number> {
  // A notice that cannot be written is no reason to lose the run, its clean-up and its exit code.
  process.stderr.on("error", debugFailure("writing a notice"));
  const chosen = "servicesFrom" in given ? await withServicesFrom("run", given, say) : given;
  const { plan, lasting, temporaryHome, save } = planRun(typed, chosen, say);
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
  // A detached agent with no task can only be meant for `attach`.
  const hasTask = plan.agent === undefined || plan.prompt !== undefined || plan.command.length > 0;
  const isForAttach = Boolean(plan.detach) && !hasTask && plan.stdin && !plan.plain && !plan.interactive;
  const tty = plan.tty ?? (isForAttach || wantsTerminal(plan));
  const request = launchRequest(plan.command, { ...plan, temporaryHome, tty });
  const exit = await (lasting ? runNamed(request, plan, onStart) : runHere(request, plan, onStart));
  const hint = exit === NOT_FOUND && plan.agent === undefined && agentHint(plan.command);
  if (hint) say(hint);
  return exit;
}
