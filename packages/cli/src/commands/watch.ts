import { constants } from "node:os";
import { SharedConsole } from "@postern/host/console/shared-console";
import type { Settings } from "@postern/host/settings/schema";
import { runWatcher } from "@postern/host/watcher";
import { PosternError } from "@postern/protocol/errors";
import { EXIT_POSTERN } from "@postern/protocol/outcome";
import { type HostFlags, hostSettings } from "../host-settings.ts";
import { wantsColour } from "../say.ts";
import { ownTerminal } from "../terminal/raw-terminal.ts";

async function serve(settings: Settings, screen: SharedConsole): Promise<number> {
  const { notice } = screen;
  if (settings.runner === "local") notice("the local runner gives no isolation: commands run as plain processes here");
  const terminal = ownTerminal();
  const watcher = await runWatcher(settings, {
    notice,
    terminal: terminal && screen.yieldingTo(terminal),
    observers: ({ state }) => [screen.observer(state)],
  });
  let stoppedBy = 0;
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) {
    process.on(signal, () => {
      stoppedBy ||= constants.signals[signal];
      watcher.stop();
    });
  }
  notice(`ready: serving ${watcher.places.mailbox} with the ${settings.runner} runner`);
  return (await watcher.finished) ?? 128 + stoppedBy;
}

export async function watch({ quiet, json, ...flags }: HostFlags): Promise<number> {
  const settings = hostSettings(flags);
  const screen = new SharedConsole({
    mode: json ? "json" : quiet ? "quiet" : "shared",
    // A pipe often ends on someone's screen, as under Compose, so a run's colours pass there too.
    colours: { own: wantsColour(process.stdout), runs: !process.env.NO_COLOR },
  });
  try {
    return await serve(settings, screen);
  } catch (error) {
    // Left to the CLI, this message would be written in a way that a stalled terminal can block.
    if (!(error instanceof PosternError)) throw error;
    screen.notice(error.message);
    return EXIT_POSTERN;
  } finally {
    await screen.close();
  }
}
