import { debugFailure, messageOf, type Stream } from "@postern/protocol";
import type { Call } from "./call.ts";
import { Capture } from "./capture.ts";
import { startCommand } from "./commands.ts";
import { abortedBy } from "./errors.ts";
import type { Scope } from "./scope.ts";
import type { CommandEvent, CommandOptions, CommandResult } from "./types/commands.ts";

/** Lets callers wait a limited time for a condition. */
export class Waiters {
  readonly #listeners = new Set<() => void>();

  /** Something changed, so the conditions are looked at again. */
  notify(): void {
    for (const listener of this.#listeners) listener();
  }

  /** Resolves once `condition` holds or the time is up. Rejects with `Aborted` when `signal` is. */
  async until(condition: () => boolean, withinMs: number, signal?: AbortSignal): Promise<void> {
    if (withinMs > 0 && !condition() && !signal?.aborted) {
      await new Promise<void>((resolve) => {
        const finish = () => {
          clearTimeout(timer);
          signal?.removeEventListener("abort", finish);
          this.#listeners.delete(listener);
          resolve();
        };
        const listener = () => condition() && finish();
        const timer = setTimeout(finish, withinMs);
        signal?.addEventListener("abort", finish);
        this.#listeners.add(listener);
      });
    }
    if (signal?.aborted) throw abortedBy(signal);
  }
}

interface Ending {
  /** Absent when the sandbox or the watcher was lost under the command. `failure` then says so. */
  result?: CommandResult;
  failure?: string;
  notices?: string[];
}

/** A job or a terminal: a command that goes on between calls, and whose output waits here until it is taken. */
export class Background {
  /** Rejects when the command could not start. */
  readonly started: Promise<Call>;
  readonly unread: Record<Stream, Capture>;
  /** Notified of all output, and of the end. */
  readonly waiters = new Waiters();
  /** Whether the caller has allowed output to be left out. */
  readonly mayCut: boolean;
  /** Undefined while it runs. */
  ending: Ending | undefined;
  /** Whether it was told to stop before it had ended. */
  stopped = false;
  /** The message of the host, when one of its limits has cut the output. Whoever passes it on clears it. */
  hostCut: string | undefined;
  readonly #ended: Promise<void>;

  /** `more` is laid over its request. */
  constructor(scope: Scope, argv: string[], options: CommandOptions, more: object = {}) {
    const { maxOutputBytes } = options;
    this.mayCut = maxOutputBytes !== undefined;
    this.unread = { stdout: new Capture(maxOutputBytes), stderr: new Capture(maxOutputBytes) };
    const onEvent = (event: CommandEvent) => {
      if ("data" in event) this.unread[event.type].add(event.data);
      this.waiters.notify();
      return options.onEvent?.(event);
    };
    const starting = startCommand(scope, argv, { ...options, onEvent, maxOutputBytes: 0 }, more);
    this.started = starting.then(({ call }) => call);
    this.#ended = starting.then(({ call, result }) => this.#follow(call, result), debugFailure("starting a command"));
  }

  async stop(keepExit = false): Promise<void> {
    this.stopped ||= !this.ending;
    (await this.started.catch(debugFailure("starting a command")))?.close({ keepExit });
    await this.#ended;
  }

  async #follow(call: Call, result: Promise<CommandResult>): Promise<void> {
    const told = await call.notices();
    try {
      const ending = { result: await result, ...told };
      this.hostCut = await call.cutByHost();
      this.ending = ending;
    } catch (error) {
      this.ending = { failure: messageOf(error), ...told };
    }
    this.waiters.notify();
  }
}

/** One owner's jobs or terminals, by name. */
export class Backgrounds<T extends Background> extends Map<string, T> {
  /** Holds the name from now on, and frees it if the command does not start. */
  async add(name: string, command: T): Promise<Call> {
    this.set(name, command);
    try {
      return await command.started;
    } catch (error) {
      this.forget(name, command);
      throw error;
    }
  }

  /** Does nothing when the name has gone to another command meanwhile. */
  forget(name: string, command: T): void {
    if (this.get(name) === command) this.delete(name);
  }

  /** Their output can still be taken. */
  async stopAll(): Promise<void> {
    await Promise.all([...this.values()].map((command) => command.stop()));
  }

  /** Gives their names. */
  async closeAll(): Promise<string[]> {
    const all = [...this];
    await this.stopAll();
    for (const [name, command] of all) this.forget(name, command);
    return all.map(([name]) => name);
  }
}
