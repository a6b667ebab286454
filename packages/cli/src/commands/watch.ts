import { constants } from "node:os";
import type { Observer } from "@postern/host/observer";
import { runWatcher } from "@postern/host/watcher";
import { shellLine } from "@postern/protocol/printable";
import { type HostFlags, hostSettings } from "../host-settings.ts";
import { say } from "../say.ts";
import { ownTerminal } from "../terminal/raw-terminal.ts";

const lines: Observer = {
  begin({ n, argv }) {
    say(`request ${n} starts: ${shellLine(argv)}`);
    return { end: ({ exit, error }) => say(`request ${n} ends: exit ${exit}${error ? ` (${error})` : ""}`) };
  },
};

export async function watch(flags: HostFlags): Promise<number> {
  const settings = hostSettings(flags);
  if (settings.runner === "local") say("the local runner gives no isolation: commands run as plain processes here");
  const watcher = await runWatcher(settings, { notice: say, terminal: ownTerminal(), observers: () => [lines] });
  let stoppedBy = 0;
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) {
    process.on(signal, () => {
      stoppedBy ||= constants.signals[signal];
      watcher.stop();
    });
  }
  say(`ready: serving ${watcher.places.mailbox} with the ${settings.runner} runner`);
  return (await watcher.finished) ?? 128 + stoppedBy;
}
