import { type Exchange, fieldsOf, holderOf, Launcher } from "@postern/client";
import { PosternError, type RunInput } from "@postern/protocol";
import { checkWatcher } from "@postern/run";
import { inForeground } from "../foreground.ts";
import { type LaunchFlags, launchRequest } from "../launch-request.ts";
import { print, say } from "../say.ts";
import { limitTimeAfter } from "../stop-signal.ts";

const WAITING = "postern: the watcher is gone: waiting for the next one";
/** A restart that takes less leaves no trace in a stderr that is captured. */
const QUIET_GAP_MS = 30_000;
const GAVE_UP = "gave up waiting for a watcher: the next one stops the command";

/** Follows a durable request. While there is no watcher to pass a signal on, one makes this process give up. */
async function acrossWatchers(launcher: Launcher, follow: () => Promise<number>): Promise<number> {
  let gaveUp = false;
  let later: NodeJS.Timeout | undefined;
  // A terminal may be raw, and in the middle of a line.
  const tell = () =>
    launcher.inGap && process.stderr.write(process.stderr.isTTY ? `\r\n${WAITING}\r\n` : `${WAITING}\n`);
  launcher.onGap = () => {
    clearTimeout(later);
    later = setTimeout(tell, process.stderr.isTTY ? 0 : QUIET_GAP_MS).unref();
  };
  for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) {
    process.on(signal, () => {
      limitTimeAfter(signal);
      gaveUp ||= launcher.inGap;
      if (gaveUp) launcher.close();
    });
  }
  return follow().catch((error) => Promise.reject(gaveUp ? new PosternError("aborted", GAVE_UP) : error));
}

/** What a request needs to run in the open sandbox with this id, and to last as long as that does. */
function fieldsToEnter({ host, folder }: Launcher, id: string): { sandbox: number; durable?: true } {
  const sandbox = holderOf(id, host.session);
  return { sandbox, ...(fieldsOf(folder, sandbox).durable === true && { durable: true }) };
}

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
    imagesTo:
      request.env?.FIRST_RUN === undefined
        ? undefined
        : { mailbox: exchange.mailbox, sandbox: request.sandbox ?? exchange.n },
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

export async function launch(argv: string[], flags: LaunchFlags & { in?: string }): Promise<number> {
  const request = launchRequest(argv, { ...flags, variables: flags.env ?? [] });
  const launcher = await Launcher.open(flags.mailbox);
  if (flags.agent !== undefined) checkWatcher(launcher.host);
  if (flags.in !== undefined) Object.assign(request, fieldsToEnter(launcher, flags.in));
  launcher.onWait = say;
  const exchange = await launcher.submit(request);
  if (flags.detach) return detach(launcher, exchange, request);
  const follow = () => followInForeground(exchange, request, flags);
  return request.durable ? acrossWatchers(launcher, follow) : follow();
}
