import type { Exchange, OutputSink } from "@postern/client";
import {
  type Control,
  codeOf,
  controlKey,
  EXIT_POSTERN,
  messageOf,
  PosternError,
  type Result,
  refusalLine,
  type Signal,
  type TerminalSize,
} from "@postern/protocol";
import { say } from "./say.ts";
import { limitTimeAfter } from "./stop-signal.ts";
import { CommandOutput, type OutputOptions, terminalSize } from "./terminal/output.ts";
import type { ImageTarget } from "./terminal/pasted-images.ts";
import type { RawTerminal } from "./terminal/raw-terminal.ts";

const FORWARDED: Signal[] = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR2"];
const EXIT_BROKEN_PIPE = 141;
/** Programs that ignore SIGPIPE would find out from a failed write, which cannot happen to them here. */
const BROKEN_PIPE_GRACE_MS = 500;
/** How long after SIGTERM the command has to end, and the reader of its output to take the rest. */
const TERM_GRACE_MS = 5000;
const EXIT_TERMINATED = 143;

const LEAVE_KEY = controlKey("]");

/**
 * How a process stands to a command that goes on without it. Ctrl-] and a hang-up make any of them leave. The `starter`
 * passes other signals on. An `owner` has come back to a named run, and never types Ctrl-D on the user's behalf.
 */
export type Role = "starter" | "owner" | "other";

export interface Foreground extends OutputOptions {
  /** Takes stdin and controls. Absent for a request that has ended. */
  exchange?: Exchange;
  follow(sink: OutputSink): Promise<Result>;
  stdin: boolean;
  terminal: boolean;
  /** For an agent: where an image goes whose path the user pastes. */
  imagesTo?: ImageTarget | undefined;
  /** For a command that goes on without this process: Ctrl-], a signal or a closed stdout calls `leave`, and the command runs on. */
  attachment?: { role: Role; leave(signal?: Signal): void };
}

/** This process's stdin. Only what comes from a terminal can be the user's own paste. */
async function input(
  { imagesTo, terminal, clipboard }: Foreground,
  output: CommandOutput,
): Promise<AsyncIterable<Buffer>> {
  if (!imagesTo || !terminal || !process.stdin.isTTY) return process.stdin;
  const { copyingTo, withImagesCopied } = await import("./terminal/pasted-images.ts");
  const copy = copyingTo(imagesTo);
  // Once the command has set the clipboard, a paste may be its own words.
  return withImagesCopied(process.stdin, async (path) => (clipboard && output.triedClipboard ? undefined : copy(path)));
}

async function feed(foreground: Foreground, output: CommandOutput, raw: RawTerminal | undefined): Promise<void> {
  const { exchange, attachment, terminal } = foreground;
  for await (const chunk of await input(foreground, output)) {
    if (process.stdin.isTTY) raw?.suspension.typed(chunk);
    const at = attachment && terminal && process.stdin.isTTY ? chunk.toString("latin1").search(LEAVE_KEY) : -1;
    await exchange?.write(at === -1 ? chunk : chunk.subarray(0, at));
    if (at !== -1) return attachment?.leave();
  }
  if (!(terminal && (process.stdin.isTTY || attachment?.role === "owner"))) exchange?.endInput();
}

/** Ties a request to this process's stdio, signals and terminal, as if it were the command. Returns the exit code. */
export async function inForeground(foreground: Foreground): Promise<number> {
  const { exchange, attachment } = foreground;
  let ownFailure: string | undefined;
  const control = (message: Control) => {
    try {
      exchange?.control(message);
    } catch (error) {
      ownFailure ??= messageOf(error);
    }
  };
  const giveUp = (why: string) => {
    ownFailure ??= why;
    if (attachment) attachment.leave();
    else control({ action: "abort" });
  };
  let termTimer: NodeJS.Timeout | undefined;
  let overdue = false;
  let abandonWrite: (() => void) | undefined;
  function stopWaiting(): void {
    overdue = true;
    if (attachment) attachment.leave("SIGTERM");
    else control({ action: "abort" });
    abandonWrite?.();
  }
  let signals = 0;
  const forward = (signal: Signal) => {
    limitTimeAfter(signal);
    signals++;
    if (signal === "SIGTERM") termTimer ??= setTimeout(stopWaiting, TERM_GRACE_MS);
    if (attachment && (attachment.role !== "starter" || signal === "SIGHUP" || signal === "SIGPIPE"))
      attachment.leave(signal);
    else control({ action: "signal", signal });
  };
  if (exchange) for (const signal of FORWARDED) process.on(signal, forward);

  const output = new CommandOutput(foreground);
  const resize = (size: TerminalSize) => control({ action: "resize", ...size });
  // Raw mode and job control start programs and look at processes, which would add to the time of every other launch.
  const terminals = foreground.terminal ? await import("./terminal/raw-terminal.ts") : undefined;
  const raw = terminals && new terminals.RawTerminal(output, resize);
  if (raw && attachment) resize(terminalSize());
  let engaged = false;
  let shellReads = false;
  function engage(): void {
    if (engaged) return;
    engaged = true;
    raw?.enter();
    if (!foreground.stdin) return;
    feed(foreground, output, raw).catch(
      (error) => shellReads || giveUp(`stdin could not be passed on: ${messageOf(error)}`),
    );
  }
  // While a request waits its turn the terminal stays as it is, so that Ctrl-C withdraws the request.
  if (raw && foreground.stdin && !attachment) void exchange?.started().then((started) => started && engage());
  else engage();

  async function suspend(terminal: RawTerminal): Promise<void> {
    const before = signals;
    const killed = () => signals > before;
    shellReads = !(await terminal.suspend(() => control({ action: "suspend" }), killed));
    if (shellReads) process.stdin.destroy();
    control({ action: "renew" });
    control({ action: "signal", signal: "SIGCONT" });
  }

  const broken = new Set<string>();
  let lastError = "";
  const sink: OutputSink = async (chunk, stream) => {
    if (stream === "stdout") engage();
    if (stream === "stderr") lastError = chunk.toString("utf8", 0, 8192);
    if (overdue || broken.has(stream)) return undefined;
    const error = await new Promise<Error | null | undefined>((resolve) => {
      abandonWrite = () => {
        // The stream still holds the chunk.
        sink.borrows = false;
        resolve(undefined);
      };
      void output.write(chunk, stream).then(resolve);
    });
    if (!error) return raw?.suspension.suspends(chunk) && suspend(raw);
    broken.add(stream);
    if (codeOf(error) !== "EPIPE") return giveUp(`${stream} could not be written: ${messageOf(error)}`);
    forward("SIGPIPE");
    setTimeout(() => control({ action: "abort" }), BROKEN_PIPE_GRACE_MS).unref();
  };
  sink.borrows = true;

  let result: Result;
  try {
    result = await foreground.follow(sink);
  } catch (error) {
    throw ownFailure && attachment ? new PosternError("interrupted", `${ownFailure}; the command runs on`) : error;
  } finally {
    engaged = true;
    for (const signal of FORWARDED) process.off(signal, forward);
    clearTimeout(termTimer);
    raw?.close();
    output.reportRefusals();
  }
  if (overdue) {
    say(`the command or its output had not ended ${TERM_GRACE_MS / 1000} s after SIGTERM, and was cut off`);
    return EXIT_TERMINATED;
  }
  if (ownFailure) {
    say(ownFailure);
    return EXIT_POSTERN;
  }
  if (broken.size > 0) return result.error === "aborted" ? EXIT_BROKEN_PIPE : result.exit;
  if (result.message && lastError !== refusalLine(result.message)) say(result.message);
  return result.exit;
}
