import { once } from "node:events";
import { constants } from "node:os";
import { basename, dirname } from "node:path";
import type { Writable } from "node:stream";
import { isatty } from "node:tty";
import { joinSession, mailboxPath } from "@postern/client";
import {
  DecisionLog,
  EgressProxy,
  listeningLine,
  openLog,
  prepareProxy,
  RefusalCollector,
  refusalPrinter,
  socketServer,
} from "@postern/egress";
import {
  codeOf,
  debugFailure,
  EGRESS_SOCKET,
  EXIT_POSTERN,
  messageOf,
  PosternError,
  quote,
  userPath,
} from "@postern/protocol";
import { checkKeyOfAgent, openControlSocket } from "@postern/run";
import { resolvePlan } from "@postern/settings";
import { Folder, listenOn, readHostFile, startUserCommand } from "@postern/system";
import { say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";
import { ownsTerminal } from "../terminal/job-control.ts";

/** The command's own flags. The others are settings, which its plan has. */
export interface EgressFlags {
  socket: string;
  /** A file to append the decision lines to. */
  log?: string;
  logFormat?: "json" | "text";
  agent?: string;
  control?: string;
  untilStdinCloses?: boolean;
  done?: boolean;
  mailbox?: string;
}

const LEAVE_MS = 3000;
const TERM_MS = 10_000;
const STOPPING = ["SIGTERM", "SIGINT", "SIGHUP"] as const;
const FORWARDED = [...STOPPING, "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;

/** Resolves at a signal to stop, or with `watchStdin` at the end of that. */
const untilDismissed = (watchStdin: boolean | undefined): Promise<number> =>
  untilStopped(
    (signal) =>
      new Promise((resolve) => {
        const stop = () => resolve(0);
        signal.addEventListener("abort", stop);
        if (!watchStdin) return;
        if (process.stdin.readableEnded) stop();
        process.stdin.on("end", stop).on("error", stop).resume();
      }),
  );

async function runCommand([file = "", ...args]: string[]): Promise<number> {
  try {
    const child = startUserCommand(file, args, { stdio: "inherit" });
    const forward = (name: NodeJS.Signals) => {
      // Many programs take a second Ctrl-C to mean "at once, without tidying up".
      if (!((name === "SIGINT" || name === "SIGQUIT") && ownsTerminal())) child.kill(name);
    };
    const kill = () => {
      if (child.kill("SIGKILL"))
        say(`the command ${quote(file)} was still there ${TERM_MS / 1000} s after SIGTERM, and is killed`);
    };
    for (const name of FORWARDED) process.on(name, forward);
    process.on("SIGTERM", () => setTimeout(kill, TERM_MS).unref());
    await once(child, "spawn");
    child.on("error", (error) => say(`cannot signal ${quote(file)}: ${codeOf(error)}`));
    return await new Promise((resolve) => {
      child.once("exit", (code, signal) => resolve(signal ? 128 + constants.signals[signal] : (code ?? 0)));
    });
  } catch (error) {
    const missing = codeOf(error) === "ENOENT" || file === "";
    const fault = missing ? "was not found: check its name and PATH" : `cannot be executed (${codeOf(error)})`;
    say(`the command ${quote(file)} ${fault}`);
    return missing ? 127 : 126;
  }
}

/** Read each time, since every watcher has a secret of its own. The proxy's log says so when a pass cannot be checked. */
function passHashIn(mailbox: string | undefined): string | undefined {
  try {
    const folder = new Folder(mailboxPath(mailbox));
    const host = readHostFile(folder);
    folder.close();
    return host?.passHash;
  } catch (error) {
    return debugFailure("read the watcher's passHash")(error);
  }
}

/** Where the JSON lines go. A command has stdout to itself, and a terminal too. */
function logStream({ log, logFormat }: EgressFlags, hasCommand: boolean): Writable | undefined {
  if (log) return openLog(log);
  if (logFormat === "text") return undefined;
  if (!hasCommand) return process.stdout;
  return isatty(2) ? undefined : process.stderr;
}

async function serve(command: string[], flags: EgressFlags): Promise<number> {
  const hasCommand = command.length > 0;
  if (hasCommand && flags.untilStdinCloses) {
    const message = "--until-stdin-closes cannot go with a command, which has stdin to itself: leave one of them out";
    throw new PosternError("invalid_config", message);
  }
  const settings = await prepareProxy(resolvePlan("egress", flags), process.env);
  if (flags.agent !== undefined) checkKeyOfAgent(flags.agent, settings.routes);
  const stream = logStream(flags, hasCommand);
  // Whoever was reading may be gone before the last words, and that is no reason to lose the exit code.
  process.stderr.on("error", debugFailure("write to stderr"));
  const log = stream && new DecisionLog(stream, say);
  const refusals = new RefusalCollector();
  const proxy = new EgressProxy(settings, { notice: say, passHash: () => passHashIn(flags.mailbox) });
  proxy.on("entry", (entry) => log?.write(entry));
  proxy.on("entry", flags.logFormat === "text" ? refusalPrinter(say) : (entry) => refusals.add(entry));
  const control = flags.control ? await openControlSocket(proxy, flags.control, flags.socket) : undefined;
  const server = socketServer((socket) => proxy.accept(socket));
  await listenOn(server, flags.socket, "folder's users");
  server.on("error", (error) => proxy.failedToAccept(error));
  // A watcher looks only for a socket of this name.
  if (basename(flags.socket) === EGRESS_SOCKET) await proxy.offerIn(dirname(userPath(flags.socket)), Boolean(control));

  // Signals are handled before the line goes out, since its reader may answer it with one.
  const stopped = hasCommand ? undefined : untilDismissed(flags.untilStdinCloses);
  log?.write(listeningLine(flags.socket, settings));
  const code = await (stopped ?? runCommand(command));

  server.close();
  await proxy.close();
  control?.close();
  await log?.flush();
  for (const line of refusals.summary()) say(line);
  return code;
}

/** `postern egress`: serves the proxy until it is stopped, or for as long as `command` runs. Gives the exit code. */
export async function egress(command: string[], flags: EgressFlags): Promise<number> {
  if (!flags.done) return serve(command, flags);
  const endSession = await joinSession(flags.mailbox, say);
  const code = await serve(command, flags).catch((error) => {
    say(messageOf(error));
    return EXIT_POSTERN;
  });
  // The watcher's exit makes Compose stop this container, which is about to leave with a better code.
  for (const name of STOPPING) process.on(name, () => setTimeout(() => process.exit(code), LEAVE_MS));
  await endSession(code);
  return code;
}
