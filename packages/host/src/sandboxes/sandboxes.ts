import { setMaxListeners } from "node:events";
import { asPosternError, PosternError } from "@postern/protocol/errors";
import type { Runner, SandboxSpec } from "../runners/runner.ts";
import type { Settings } from "../settings/schema.ts";
import { Sandbox } from "./sandbox.ts";

const GREETING_MS = 60_000;

export interface SandboxesParts {
  runner: Runner;
  /** Postern's own variables for commands, such as git's. */
  variables: Record<string, string>;
  onGuardLoss: Settings["onGuardLoss"];
  notice(message: string): void;
}

/** Starts sandboxes, and knows every one of them until it is gone. */
export class Sandboxes {
  readonly #parts: SandboxesParts;
  readonly #live = new Set<Sandbox>();
  readonly #pending = new Set<Promise<unknown>>();
  readonly #warned = new WeakSet<Sandbox>();
  readonly #closing = new AbortController();

  constructor(parts: SandboxesParts) {
    this.#parts = parts;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Resolves once the guest has answered. Rejects with a PosternError. */
  start(spec: SandboxSpec): Promise<Sandbox> {
    return this.#track(this.#start(spec).catch((error) => Promise.reject(asPosternError(error, "engine_unavailable"))));
  }

  /** Acts on a sandbox in use that has lost one of its guards. */
  patrol(sandbox: Sandbox): void {
    const breach = !this.#warned.has(sandbox) && sandbox.guest.breach?.();
    if (!breach) return;
    this.#warned.add(sandbox);
    if (this.#parts.onGuardLoss === "warn") {
      this.#parts.notice(`${breach.message}: a running sandbox can now reach it`);
    } else {
      const message = `${breach.message}, so the sandbox was stopped: run it again, or set "onGuardLoss": "warn"`;
      void sandbox.destroy(new PosternError(breach.code, message));
    }
  }

  async close(): Promise<void> {
    this.#closing.abort(new PosternError("interrupted", "the watcher is stopping"));
    for (const sandbox of this.#live) void sandbox.destroy();
    while (this.#pending.size > 0) await Promise.allSettled(this.#pending);
    await this.#parts.runner.close();
  }

  async #start(spec: SandboxSpec): Promise<Sandbox> {
    const sandbox = new Sandbox(await this.#parts.runner.start(spec, this.#closing.signal));
    this.#live.add(sandbox);
    sandbox.lost.addEventListener("abort", () => {
      this.#live.delete(sandbox);
      this.#track(sandbox.destroy());
    });
    if (this.#closing.signal.aborted) void sandbox.destroy();
    const { hello } = sandbox.guest;
    const env = { ...hello.env, ...this.#parts.variables, ...spec.profile.env };
    const { error, message } = await sandbox.ask({ ...hello, kind: "hello", env }, GREETING_MS);
    if (error) void sandbox.destroy(new PosternError("sandbox_lost", `the guest could not start: ${message}`));
    sandbox.lost.throwIfAborted();
    return sandbox;
  }

  #track<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.#pending.delete(work);
    this.#pending.add(work);
    work.then(forget, forget);
    return work;
  }
}
