import { type Exchange, Launcher } from "@postern/client";
import type { RunInput } from "@postern/protocol";
import { inForeground } from "../foreground.ts";
import { type LaunchFlags, launchRequest } from "../launch-request.ts";
import { fieldsToEnter } from "../open-sandbox.ts";
import { print, say } from "../say.ts";
import { acrossWatchers } from "../watcher-gap.ts";

/** Waits for the start, so that a refusal is reported here, and leaves the files for `attach`. */
async function detach(launcher: Launcher, exchange: Exchange, { durable }: RunInput): Promise<number> {
  const ended = launcher.follow(exchange.n, () => {}, { durable });
  ended.then(
    () => exchange.close(),
    () => exchange.abandon(),
  );
  if (!(await exchange.started())) {
    const { exit, message } = await ended;
    if (message) say(message);
    return exit;
  }
  exchange.close();
  await print(String(exchange.n));
  return 0;
}

/** With `ownWatcher`, the watcher is this process, and has shown its notices already. */
export async function followInForeground(
  exchange: Exchange,
  request: RunInput,
  { ownWatcher, clipboard }: { ownWatcher?: boolean; clipboard?: boolean | undefined } = {},
): Promise<number> {
  let notices: string[] = [];
  const exit = await inForeground({
    exchange,
    clipboard,
    async follow(sink) {
      const result = await exchange.finish(sink);
      if (!ownWatcher) notices = result.notices ?? [];
      return result;
    },
    stdin: request.stdin === true,
    terminal: request.terminal !== undefined,
  });
  for (const notice of notices) say(notice);
  return exit;
}

export async function launch(argv: string[], flags: LaunchFlags & { mailbox?: string; in?: string }): Promise<number> {
  const request = await launchRequest(argv, flags);
  const launcher = await Launcher.open(flags.mailbox);
  if (flags.agent !== undefined) (await import("../agents.ts")).checkWatcher(launcher.host);
  if (flags.in !== undefined) Object.assign(request, fieldsToEnter(launcher, flags.in));
  launcher.onWait = say;
  const exchange = await launcher.submit(request);
  if (flags.detach) return detach(launcher, exchange, request);
  const follow = () => followInForeground(exchange, request, flags);
  return request.durable ? acrossWatchers(launcher, follow) : follow();
}
