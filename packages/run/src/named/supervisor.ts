import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { Exchange, Launcher } from "@postern/client";
import type { Host, Observer } from "@postern/host";
import { debugFailure, EXIT_POSTERN, messageOf, PosternError, type Result, type RunInput } from "@postern/protocol";
import { frozen } from "@postern/settings";
import { ownIdentity } from "@postern/system";
import { type Caller, ControlServer } from "../control/control-server.ts";
import { SetupOutput } from "../lifecycle/prelude.ts";
import { type PlacedRun, Run, type RunCaller } from "../lifecycle/run.ts";
import { RunFolder } from "../runs/run-folder.ts";
import { Notices } from "./notices.ts";
import type { SavedScreen } from "./pictures.ts";

/** How long a new process and its starter wait for each other. */
export const START_WITHIN_MS = 30_000;
/** Each of the two streams stores up to twice what it keeps, so this leaves half the run's limit spare. */
const KEPT_SHARE = 1 / 8;
const LEAST_KEPT_BYTES = 64 * 1024;
/** A terminal's past is in its saved screen. */
const MOST_KEPT_OF_TERMINAL = 32 * 1024 * 1024;
/** Before the closing lines, so that days of warnings cannot fill the disk. */
const MAX_NOTICES = 1000;
const TELL_OF_SETUP_MS = 2000;

/** What `postern run --name` asks of the process that it has started. The answer is the exit code. */
export type StartRequest = Pick<PlacedRun, "request" | "plan">;

/** After `started` the watcher stays until the starter hangs up, however soon the command ends. */
export type StartEvent = { notice: string } | { started: true };

const untilGone = async ({ gone }: Caller): Promise<unknown> => gone.aborted || once(gone, "abort");

/** Takes the place of the user's terminal around a named run. */
class Supervisor implements RunCaller {
  readonly signal: AbortSignal;
  readonly #request: RunInput;
  readonly #folder: RunFolder;
  readonly #starter: Caller;
  /** A starter that will not attach waits for this. */
  readonly #setup: SetupOutput | undefined;
  readonly #said: string[] = [];
  readonly #noticeReaders = new Set<Caller>();
  /** Once the command has started. Until then, all is told to the starter. */
  #notices: Notices | undefined;
  #noticesLeft = MAX_NOTICES;
  #screen: SavedScreen | undefined;
  #keepBytes: number | undefined;
  /** The starter counts from the beginning, since it will show all the output. */
  #attached: number;

  constructor({ request, folder, control, plan }: PlacedRun, starter: Caller, signal: AbortSignal) {
    this.signal = signal;
    this.#request = request;
    this.#folder = folder;
    this.#starter = starter;
    this.#setup = plan.detach && plan.setup ? new SetupOutput() : undefined;
    this.#attached = plan.detach ? 0 : 1;
    if (!plan.detach) void untilGone(starter).then(() => this.#attached--);
    control.handle("notices", async ({ from }: { from: number }, reader) => {
      for (const line of this.#said.slice(from)) reader.send(line);
      this.#noticeReaders.add(reader);
      await untilGone(reader);
      this.#noticeReaders.delete(reader);
    });
  }

  readonly notice = (notice: string): void => {
    if (!this.#notices) this.#starter.send({ notice } satisfies StartEvent);
    else if (this.#noticesLeft-- > 0) {
      this.#notices.add(notice);
      this.#said.push(notice);
      for (const reader of this.#noticeReaders) reader.send(notice);
    }
  };

  readonly observers: Observer[] = [
    {
      begin: ({ op, sandbox }) => {
        if (op === "attach") {
          this.#attached++;
          return { end: () => this.#attached-- };
        }
        if (sandbox !== undefined) return { end() {} };
        return {
          output: (chunk) => {
            this.#screen?.expect(chunk.length);
            this.#setup?.add(chunk);
          },
          resize: (size) => this.#screen?.resize(size),
          end: () => this.#screen?.end(),
        };
      },
    },
  ];

  /** Output never stops a named run: its oldest part is dropped before the limit is near. */
  fieldsFor(host: Host): Partial<RunInput> {
    const { profile = "", terminal } = this.#request;
    const { runOutputBytes } = (host.profiles.get(profile) ?? host).limits;
    const share = Math.max(LEAST_KEPT_BYTES, Math.floor(runOutputBytes * KEPT_SHARE));
    this.#keepBytes = terminal ? Math.min(share, MOST_KEPT_OF_TERMINAL) : share;
    return { progress: true, keepBytes: this.#keepBytes };
  }

  async follow(exchange: Exchange, launcher: Launcher): Promise<number> {
    const { terminal } = this.#request;
    const stop = () => exchange.control({ action: "abort" });
    if (this.signal.aborted) stop();
    else this.signal.addEventListener("abort", stop);
    if (terminal) {
      // Programs ask their terminal where the cursor is, and some give up without an answer.
      const reply = (text: string) => this.#attached === 0 && exchange.write(Buffer.from(text)).catch(stop);
      // The emulator is large, and a captured run has no use for it.
      const { SavedScreen } = await import("./pictures.ts");
      this.#screen = new SavedScreen(this.#folder, terminal, this.#keepBytes, reply);
    }
    const screen = this.#screen;
    // The files stay for whoever attaches. A captured run's output is of no use here, so it is all skipped.
    const ended = launcher
      .follow(exchange.n, (chunk) => screen?.draw(chunk), screen?.extent ?? { keepBytes: 0 })
      .finally(() => exchange.close());
    ended.catch(debugFailure("following a named run"));
    return (await exchange.started()) ? this.#outlastStarter(ended) : this.#neverStarted(await ended);
  }

  async #outlastStarter(ended: Promise<Result>): Promise<number> {
    this.#folder.update({ lasting: true });
    const failed = this.#setup && (await this.#untilSetUp(this.#setup, ended));
    if (failed) return this.#neverStarted(failed);
    this.#notices = new Notices(this.#folder);
    this.#starter.send({ started: true } satisfies StartEvent);
    try {
      return (await ended).exit;
    } finally {
      await untilGone(this.#starter);
      this.#noticesLeft = MAX_NOTICES;
    }
  }

  /** Gives the result of a run that ended first. */
  async #untilSetUp(setup: SetupOutput, ended: Promise<Result>): Promise<Result | undefined> {
    const timer = setTimeout(this.notice, TELL_OF_SETUP_MS, "waiting for --setup to finish");
    const failed = await Promise.race([setup.done, ended]).finally(() => clearTimeout(timer));
    setup.lastLines.forEach(this.notice);
    return failed;
  }

  #neverStarted({ exit, message }: Result): number {
    if (message) this.notice(message);
    return exit;
  }
}

async function execute(run: PlacedRun, starter: Caller, signal: AbortSignal): Promise<number> {
  const supervisor = new Supervisor(run, starter, signal);
  try {
    run.folder.update({ process: ownIdentity() });
    return await new Run(run, supervisor).execute();
  } catch (error) {
    supervisor.notice(messageOf(error));
    return EXIT_POSTERN;
  }
}

/** The life of the process behind a named run: it listens in the run's folder, and is sent the run there. */
export async function supervise(path: string, signal: AbortSignal): Promise<number> {
  const folder = new RunFolder(path);
  const control = new ControlServer().listenAt(folder.socket);
  let running: Promise<number> | undefined;
  const exit = await new Promise<number>((resolve, reject) => {
    const giveUp = () => running ?? reject(new PosternError("interrupted", "no run was sent: use postern run --name"));
    setTimeout(giveUp, START_WITHIN_MS);
    signal.addEventListener("abort", giveUp);
    control.handle("start", ({ request, plan }: StartRequest, starter) => {
      if (running) throw new PosternError("denied", "it has been started already");
      running = execute({ request, plan: frozen(plan), folder, control }, starter, signal);
      resolve(running);
      return running;
    });
  });
  // The starter's answer goes out first.
  await setImmediate();
  control.close();
  return exit;
}
