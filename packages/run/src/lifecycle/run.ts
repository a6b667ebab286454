import { setImmediate } from "node:timers/promises";
import type { Exchange, Launcher } from "@postern/client";
import { findEndpoint, type GuestLink, type Host, type HostOptions, type Observer, openHost } from "@postern/host";
import { EXIT_POSTERN, home, type RunInput } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import { maskCommand, realPath } from "@postern/system";
import { ControlServer } from "../control/control-server.ts";
import { RunFolder } from "../runs/run-folder.ts";
import type { Ran, RunContext, RunPart } from "../runs/run-part.ts";
import type { RunSettings } from "../runs/run-plan.ts";
import type { RunRecord } from "../runs/run-record.ts";
import { tellOfLongCopy } from "../runs/waiting.ts";
import { ChangesPart } from "./changes-part.ts";
import { cleanUpAbandoned, cleanUpIfKilled, freeName } from "./clean-up.ts";
import { endParts, planParts } from "./parts.ts";
import { withPrelude } from "./prelude.ts";
import { StatusPart } from "./status-part.ts";
import { Steering } from "./steering.ts";

/** What the program around a run lends it. */
export interface RunCaller {
  notice(message: string): void;
  /** Ends the run while it is starting. Once the request is out, signals are the command's. */
  signal: AbortSignal;
  /** Fields of the request that depend on the host. */
  fieldsFor?(host: Host): Partial<RunInput>;
  /** Follows the request to its exit code. */
  follow(exchange: Exchange, launcher: Launcher): Promise<number>;
  /** Are told of every request in the run's mailbox. */
  observers?: Observer[];
  /** Is told how far the work tree has been copied. By default a long copy gets a notice. */
  progress?: HostOptions["progress"];
  /** Gets the ids of the run's records, after its closing lines. */
  recorded?(ids: string[]): void;
}

/** A run that has its folder, and its owner's socket there. */
export interface PlacedRun extends Pick<RunContext, "request" | "plan" | "control"> {
  folder: RunFolder;
}

/** One run, from its plan to its exit code. Its steps are below in their order. */
export class Run {
  readonly #context: RunContext;
  readonly #folder: RunFolder;
  readonly #caller: RunCaller;
  readonly #steering: Steering;
  #parts: RunPart[] = [];
  #changes: ChangesPart | undefined;
  #host: Host | undefined;
  #link: GuestLink | undefined;
  #ran: Ran | undefined;
  #partsStopped: Promise<void> | undefined;

  constructor({ folder, ...placed }: PlacedRun, caller: RunCaller) {
    this.#folder = folder;
    this.#caller = caller;
    this.#steering = new Steering(placed.control, placed.request);
    this.#context = {
      ...placed,
      notice: caller.notice,
      signal: AbortSignal.any([caller.signal, this.#steering.stopped]),
      link: () => this.#link,
    };
  }

  /** However it ends, nothing is left running. The caller then closes the owner's socket. */
  async execute(): Promise<number> {
    const { plan, notice } = this.#context;
    // It starts while the engine answers its first calls, and so before any container is made.
    const guard = setImmediate().then(() => cleanUpIfKilled(this.#folder, plan));
    const othersCleaned = cleanUpAbandoned(this.#folder.record?.engine, plan, notice);
    let exit = EXIT_POSTERN;
    try {
      await this.#planParts();
      const host = await this.#openHost();
      exit = await this.#serve(host);
      return exit;
    } finally {
      await this.#end(exit);
      await Promise.all([othersCleaned, guard.then((callOff) => callOff())]);
    }
  }

  async #planParts(): Promise<void> {
    const { plan, notice } = this.#context;
    this.#changes = new ChangesPart(this.#context);
    this.#parts = [...(await planParts(this.#context)), this.#changes];
    this.#parts.push(new StatusPart(this.#context, [...this.#parts]));
    if (plan.runner !== "local") return;
    notice("the local runner gives no isolation: the command runs as a plain process, with this machine's network");
  }

  async #openHost(): Promise<Host> {
    const { plan, notice, signal } = this.#context;
    const { progress = tellOfLongCopy(notice) } = this.#caller;
    const settings: Settings = { ...plan, mailbox: this.#folder.mailbox, egress: undefined };
    for (const part of this.#parts) Object.assign(settings, await part.prepare?.(this.#folder));
    this.#host = openHost(settings, { notice, signal, progress, ...this.#changes?.hostOptions });
    return this.#host;
  }

  /** The engine starts the sandbox while this process loads the watcher. */
  async #serve(host: Host): Promise<number> {
    const { request, signal } = this.#context;
    const { label } = this.#folder.record as RunRecord;
    const sandboxes = await host.start(label);
    sandboxes.equip(({ link, kind }) => {
      // A sandbox that was started ahead is replaced when it is out of date.
      if (!this.#link || this.#link.lost.aborted) this.#link = link;
      return Promise.all(this.#parts.map(async (part) => part.equip?.(link, kind.profile)));
    });
    // Any other request is the watcher's to refuse.
    if (host.profiles.has(request.profile ?? "") && home.optional().safeParse(request.home).success) {
      sandboxes.startAhead(host.kindOf(request));
    }
    if (request.branch === undefined) await host.underWay();
    const { withOwnWatcher } = await import("./own-watcher.ts");
    const observers = [...(this.#caller.observers ?? []), ...this.#parts.flatMap((part) => part.observer ?? [])];
    return withOwnWatcher(host, { observers }, async (launcher) => {
      signal.throwIfAborted();
      return this.#follow(await this.#submit(host, launcher), launcher);
    });
  }

  async #submit(host: Host, launcher: Launcher): Promise<Exchange> {
    // The launcher cannot outlive this watcher, and a lease would only expire under Ctrl-Z.
    const request = {
      ...withPrelude(this.#context.request, this.#context.plan),
      ...this.#caller.fieldsFor?.(host),
      leaseMs: undefined,
    };
    if (this.#changes) this.#changes.subject.session = launcher.host.session;
    const exchange = await launcher.submit(request);
    this.#folder.update({ request: exchange.n });
    this.#steering.submitted(exchange);
    return exchange;
  }

  #follow(exchange: Exchange, launcher: Launcher): Promise<number> {
    const began = Date.now();
    return this.#caller.follow(exchange, launcher).finally(() => {
      this.#ran = { session: launcher.host.session, tookMs: Date.now() - began };
      this.#steering.answered();
      void this.#stopParts();
    });
  }

  #stopParts(): Promise<void> {
    this.#partsStopped ??= endParts(this.#parts, (part) => part.stop?.(), this.#context.notice);
    return this.#partsStopped;
  }

  async #end(exit: number): Promise<void> {
    const { control, notice } = this.#context;
    await Promise.all([this.#host?.close(), this.#stopParts()]);
    await endParts(this.#parts, (part) => part.summary?.(this.#ran), notice);
    this.#caller.recorded?.(this.#changes?.records.map(({ id }) => id) ?? []);
    // Before the folder is free, when the socket's path could be another run's.
    control.stopListening();
    this.#folder.close(exit);
  }
}

/** Makes a run's folder, which takes its name. */
export function createFolder(request: RunInput, name: string | undefined, plan: RunSettings): RunFolder {
  const { state, root, runner, workspace, branch, agent, prompt, command } = plan;
  const engine = runner === "docker" ? findEndpoint(process.env).url : undefined;
  const argv = maskCommand(agent === undefined ? request.argv : [agent, ...(prompt ? [prompt] : []), ...command]);
  return RunFolder.create({ name, branch, state, root, engine, workspace: realPath(workspace), argv });
}

/** `postern run` in this process: a host, the parts that the plan asks for, and one request. */
export async function run(request: RunInput, plan: RunSettings, caller: RunCaller): Promise<number> {
  if (plan.name !== undefined) await freeName(plan.name, caller.notice);
  const folder = createFolder(request, plan.name, plan);
  const control = new ControlServer().listenAt(folder.socket);
  return new Run({ request, plan, folder, control }, caller).execute().finally(() => control.close());
}
