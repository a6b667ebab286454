import { isatty } from "node:tty";
import { EXIT_POSTERN, PosternError, type TerminalSize } from "@postern/protocol";
import { currentPicture, Notices, type RunInfo, requestOf, startedRun, untilOver } from "@postern/run";
import { type Attachment, attachTo, replay } from "../attachment.ts";
import { stdinHasData } from "../launch-request.ts";
import { print, say } from "../say.ts";
import { terminalSize } from "../terminal/output.ts";

/** As much of a captured run's past as is worth scrolling through. */
const RECENT_BYTES = 256 * 1024;

interface AttachFlags {
  stdin: boolean;
  clipboard?: boolean | undefined;
}

/** Given by the `postern run` that has just started the run, which shows all and passes signals on. */
type Starter = { letGo(): void };

async function screenNow(
  run: RunInfo,
  firstSize: TerminalSize,
  keepBytes?: number,
): Promise<Pick<Attachment, "from" | "paint">> {
  const size = terminalSize();
  const { paint, offset } = await currentPicture(run.folder, run.request as number, { firstSize, size, keepBytes });
  // What the terminal shows now is scrolled out of the way, not erased.
  const makeRoom = run.state === "running" ? `${"\n".repeat(size.rows)}\x1b[H` : "";
  return { paint: makeRoom + paint, from: { stdout: offset } };
}

async function attachmentTo(run: RunInfo, flags: AttachFlags, starter?: Starter): Promise<Attachment> {
  const { terminal, stdin, keepBytes, env } = requestOf(run);
  const atScreen = isatty(1) && !starter;
  const recentOnly = atScreen && isatty(2) && !terminal && run.state === "running";
  return {
    n: run.request as number,
    terminal: terminal !== undefined,
    // An attach from a script, with nothing on its stdin, must not type Ctrl-D or close the command's input.
    stdin: flags.stdin && stdin === true && (isatty(0) || stdinHasData() || starter !== undefined),
    keepBytes: recentOnly ? RECENT_BYTES : keepBytes,
    ...(atScreen && terminal && (await screenNow(run, terminal, keepBytes))),
    clipboard: flags.clipboard,
    isAgent: env?.FIRST_RUN !== undefined,
    role: starter ? "starter" : "owner",
    onAttached: starter?.letGo,
  };
}

/** As `attachTo`. Postern's notices are shown as they come. */
async function followLive({ name, folder, mailbox }: RunInfo, how: Attachment, notices: Notices) {
  const over = new AbortController();
  notices.take().forEach(say);
  notices.follow(say, over.signal);
  try {
    return await attachTo(mailbox, how);
  } catch (error) {
    if (folder.replaced)
      throw new PosternError("interrupted", `${name} is gone: it was stopped, or its folder deleted`);
    if (folder.state === "lost") return EXIT_POSTERN;
    throw error;
  } finally {
    over.abort();
  }
}

/** Follows a run until it ends or the user leaves, and gives the exit code. */
export async function attachNamed(name: string, flags: AttachFlags, starter?: Starter): Promise<number> {
  const run = await startedRun(name, say);
  const how = await attachmentTo(run, flags, starter);
  const notices = new Notices(run.folder);
  const exit = await (run.state === "running" ? followLive(run, how, notices) : replay(run.mailbox, how));
  if (typeof exit === "object") {
    // The cursor is wherever the program had it.
    if (how.terminal && isatty(1)) await print("\x1b[J");
    say(`left ${name} running: \`postern attach ${name}\` comes back, and \`postern stop ${name}\` ends it`);
    return exit.left;
  }
  const folder = await untilOver(run.folder, say);
  if (folder.replaced) return exit ?? EXIT_POSTERN;
  notices.take().forEach(say);
  if (folder.state === "lost" || folder.record?.adopted)
    say(`the process of ${name} was killed, or the machine restarted`);
  return exit ?? EXIT_POSTERN;
}
