import { openHost, SharedConsole, serveMailbox } from "@postern/host";
import { EXIT_POSTERN, PosternError } from "@postern/protocol";
import { tellOfLongCopy, withServicesFrom } from "@postern/run";
import { type Plan, resolvePlan } from "@postern/settings";
import { wantsColour } from "../say.ts";
import { nextStopSignal, untilStopped } from "../stop-signal.ts";
import { ownTerminal } from "../terminal/raw-terminal.ts";

async function serve(
  settings: Plan,
  screen: SharedConsole,
  signal: AbortSignal,
  drainSeconds: number,
): Promise<number | undefined> {
  const { notice } = screen;
  if (settings.runner === "local") notice("the local runner gives no isolation: commands run as plain processes here");
  const terminal = ownTerminal({ clipboard: settings.clipboard });
  const host = openHost(settings, { notice, signal, progress: tellOfLongCopy(notice) });
  const { finished, stop, drain } = await serveMailbox(host, {
    terminal: terminal && screen.yieldingTo(terminal),
    observers: [screen.view],
  });
  function drainFirst(): void {
    notice(`draining: running requests have ${drainSeconds} s to finish, and a second signal stops them now`);
    drain(nextStopSignal(drainSeconds * 1000));
  }
  const leave = () => (drainSeconds > 0 && signal.reason.cause === "SIGTERM" ? drainFirst() : stop());
  signal.addEventListener("abort", leave);
  if (signal.aborted) leave();
  notice(`ready: serving ${host.places.mailbox} with the ${settings.runner} runner`);
  return finished;
}

export async function watch(flags: { quiet?: boolean; json?: boolean; drain?: number }): Promise<number> {
  const { quiet, json, drain = 0 } = flags;
  const screen = new SharedConsole({
    mode: json ? "json" : quiet ? "quiet" : "shared",
    // A pipe often ends on someone's screen, as under Compose, so a run's colours pass there too.
    colours: { own: wantsColour(process.stdout), runs: !process.env.NO_COLOR },
  });
  try {
    const chosen = "servicesFrom" in flags ? await withServicesFrom("watch", flags, screen.notice) : flags;
    const plan = resolvePlan("watch", chosen, { notice: screen.notice });
    return await untilStopped((signal) => serve(plan, screen, signal, drain));
  } catch (error) {
    // Left to the CLI, this message would be written in a way that a stalled terminal can block.
    if (!(error instanceof PosternError)) throw error;
    screen.notice(error.message);
    return EXIT_POSTERN;
  } finally {
    await screen.close();
  }
}
