import { constants } from "node:os";
import { isatty } from "node:tty";
import {
  describeRequest,
  type Extent,
  Follower,
  Launcher,
  LEASE_MS,
  mailboxPath,
  type OutputSink,
  openMailbox,
} from "@postern/client";
import {
  codeOf,
  debugFailure,
  EXIT_POSTERN,
  PosternError,
  requestFile,
  type Signal,
  type Stream,
} from "@postern/protocol";
import { inForeground, type Role } from "./foreground.ts";
import { say } from "./say.ts";
import { shortSize } from "./table.ts";

const LOOK_EVERY_MS = 50;

/** How to join request `n`, which goes on without this process. */
export interface Attachment extends Omit<Extent, "onSkip"> {
  n: number;
  role: Role;
  stdin: boolean;
  terminal: boolean;
  /** The request outlives its watcher, and then so does the attachment. */
  durable?: true | undefined;
  clipboard?: boolean | undefined;
  isAgent?: boolean;
  /** Shown first, in place of the output before `from`. */
  paint?: string;
  /** From now on the watcher is not needed to read the output. */
  onAttached?: (() => void) | undefined;
}

/** Says where output was skipped. A screen can do without it, but a file or a pipe then holds a wrong result. */
class Gaps {
  #lost = false;

  extentOf({ from, keepBytes }: Attachment): Extent {
    return { from, keepBytes, onSkip: (bytes, stream) => this.#note(bytes, stream) };
  }

  /** Exit 0 means that nothing was lost. */
  exitCode(code: number): number {
    if (!this.#lost) return code;
    say("the output is incomplete: a named run keeps an eighth of runOutputBytes, so raise that with --limit");
    return code || EXIT_POSTERN;
  }

  #note(bytes: number, stream: Stream): void {
    this.#lost ||= !isatty(stream === "stdout" ? 1 : 2);
    say(`${shortSize(bytes)} of earlier ${stream} is left out`);
  }
}

function painting<T>({ paint }: Attachment, follow: (sink: OutputSink) => Promise<T>) {
  return async (sink: OutputSink) => {
    if (paint) await sink(Buffer.from(paint), "stdout");
    return follow(sink);
  };
}

/** Shows a request that is over, which needs no watcher. Gives its exit code, or undefined if it was never answered. */
export async function replay(mailbox: string, how: Attachment): Promise<number | undefined> {
  how.onAttached?.();
  const gaps = new Gaps();
  const follower = new Follower(await openMailbox(mailbox), how.n, gaps.extentOf(how));
  const unanswered = new PosternError("interrupted", `request ${how.n} has no answer`);
  if (!follower.exited) follower.fail(unanswered);
  const looking = setInterval(() => follower.look(true), LOOK_EVERY_MS);
  const follow = painting(how, (sink) => follower.read(sink));
  return inForeground({ follow, stdin: false, terminal: how.paint !== undefined, clipboard: how.clipboard })
    .then((code) => gaps.exitCode(code))
    .catch((error) => (error === unanswered ? undefined : Promise.reject(error)))
    .finally(() => clearInterval(looking));
}

/** The user has left a command running. `left` is this process's exit code. */
export interface Left {
  left: number;
}

/** A signal cuts short what a file or a pipe gets, and what a starter was to show. A reader that left wants no more. */
function exitOnLeaving(role: Role, signal: Signal | undefined): number {
  const cutShort = signal && signal !== "SIGPIPE" && (role === "starter" || !isatty(1));
  return cutShort ? 128 + constants.signals[signal] : 0;
}

/** Joins a request until it ends, and gives its exit code as `replay` does; or until the user leaves. */
export async function attachTo(mailbox: string, how: Attachment): Promise<number | Left | undefined> {
  const { n, stdin, terminal, role, durable, clipboard } = how;
  const folder = await openMailbox(mailbox);
  const answered = () => folder.stat(requestFile(n, "exit")) !== undefined;
  if (answered()) return replay(mailbox, how);
  // A watcher that is there for this one request leaves when it ends.
  const launcher = await Launcher.open(mailbox).catch((error) => (answered() ? undefined : Promise.reject(error)));
  if (!launcher) return replay(mailbox, how);

  const exchange = await launcher.submit({
    op: "attach",
    target: n,
    stdin,
    progress: stdin,
    leaseMs: LEASE_MS,
    durable,
  });
  how.onAttached?.();
  const own = exchange.finish().catch(debugFailure("following an attach request"));
  // Someone may have suspended it, and then closed their terminal.
  if (role === "owner" && terminal && stdin) exchange.control({ action: "signal", signal: "SIGCONT" });
  const gaps = new Gaps();
  let left: number | undefined;
  const leave = (signal?: Signal) => {
    left ??= exitOnLeaving(role, signal);
    launcher.close();
  };
  try {
    const follow = painting(how, (sink) => launcher.follow(n, sink, { ...gaps.extentOf(how), durable }));
    const imagesTo = how.isAgent ? { mailbox, sandbox: n } : undefined;
    const code = await inForeground({
      exchange,
      follow,
      stdin,
      terminal,
      clipboard,
      imagesTo,
      attachment: { role, leave },
    });
    // On a watcher's mailbox its own files are collected. A run's go with its folder, and its watcher may have left before it saw them.
    if (role !== "starter" && role !== "owner") await own;
    return gaps.exitCode(code);
  } catch (error) {
    if (left !== undefined && codeOf(error) === "aborted") return { left };
    throw error;
  }
}

/** `postern attach N`: joins a request of a watcher's mailbox. */
export async function attachNumbered(
  n: number,
  flags: { mailbox?: string; stdin: boolean; clipboard?: boolean },
): Promise<number> {
  const mailbox = mailboxPath(flags.mailbox);
  const folder = await openMailbox(mailbox);
  const target = describeRequest(folder, n);
  if (!target) throw new PosternError("invalid_request", `there is no request ${n}: see \`postern ps --all\``);
  if (target.state === "ended" && !folder.stat(requestFile(n, "out"))) {
    say(`request ${n} has ended, and its launcher has collected the output`);
    return target.exit ?? 0;
  }
  const { terminal, keepBytes, durable } = target;
  const stdin = flags.stdin && target.stdin;
  const { clipboard } = flags;
  const code = await attachTo(mailbox, { n, role: "other", stdin, terminal, keepBytes, durable, clipboard });
  if (typeof code !== "object") return code ?? EXIT_POSTERN;
  say(`left request ${n} running`);
  return code.left;
}
