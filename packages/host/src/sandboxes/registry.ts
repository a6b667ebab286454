import { randomBytes } from "node:crypto";
import { asPosternError, debugFailure, messageOf, type Outcome, PosternError } from "@postern/protocol";
import { limitsOf, type Settings } from "@postern/settings";
import type { Subject } from "@postern/work-tree";
import { GuestLink } from "../link/guest-link.ts";
import type { SandboxKind } from "../policy/specification.ts";
import type { TemporaryFolders } from "../record/temporary-folders.ts";
import type { Runner } from "../runners/runner.ts";
import type { WorkTrees } from "../work-tree/work-trees.ts";
import { DiskLimit } from "./disk-limit.ts";
import { Pool } from "./pool.ts";
import { PortSockets } from "./port-sockets.ts";
import type { ProxyAccess } from "./proxy-access.ts";
import { askToEndure, greet, type Sandbox, type SandboxRecord } from "./sandbox.ts";
import { Services } from "./services.ts";
import type { Specifier } from "./specifier.ts";
import { WorkSessions } from "./work-sessions.ts";

export interface RegistryParts {
  runner: Runner;
  specifier: Specifier;
  proxy: ProxyAccess;
  workTrees: WorkTrees;
  temporary: TemporaryFolders;
  settings: Settings;
  notice(message: string): void;
}

/** Owns every sandbox of a host, spares included, from its start until nothing of it runs. */
export class SandboxRegistry {
  readonly #parts: RegistryParts;
  readonly #pool: Pool;
  readonly #live = new Set<Sandbox>();
  readonly #disks = new DiskLimit((sandbox, reason) => void this.release(sandbox, reason));
  readonly #work: WorkSessions;
  readonly #enduring = new Set<Sandbox>();
  readonly #starts = new Set<AbortController>();
  readonly #removals = new WeakMap<Sandbox, Promise<void>>();
  readonly #pending = new Set<Promise<unknown>>();
  readonly #equipment: ((sandbox: Sandbox) => unknown)[] = [];
  readonly #services = new WeakMap<Sandbox, Services>();
  readonly #ports: PortSockets | undefined;
  #closed: PosternError | undefined;

  constructor(parts: RegistryParts) {
    this.#parts = parts;
    this.#work = new WorkSessions(parts.workTrees);
    this.equip(({ link }) => parts.proxy.equip(link));
    this.#ports = parts.settings.portSockets && new PortSockets(parts.settings.portSockets);
    this.#pool = new Pool(parts.settings, {
      start: (kind, stopper) => this.#start(kind, stopper),
      isCurrent: async (sandbox) =>
        !(await sandbox.link.guest.outdated?.()) &&
        (await this.#services.get(sandbox)?.areCurrent()) !== false &&
        parts.specifier.isCurrent(sandbox.kind, sandbox),
      release: (sandbox) => void this.release(sandbox),
    });
  }

  /** Adds a step to the start of each sandbox, before it runs anything. If the step fails, so does the start. */
  equip(step: (sandbox: Sandbox) => unknown): void {
    this.#equipment.push(step);
  }

  /** Keeps spares of a kind that is likely to be asked for. */
  keepWarm(kind: SandboxKind): void {
    this.#pool.keepWarm(kind);
  }

  /** Starts one sandbox now, for a request that is sure to come. It runs nothing until it is acquired. */
  startAhead(kind: SandboxKind): void {
    // What it must hide is known only once its checkout is up to date.
    if (kind.branch === undefined) this.#pool.startAhead(kind);
  }

  /** A sandbox that has run nothing for anyone. Rejects with a PosternError. `signal` cuts a long start short. */
  async acquire(kind: SandboxKind, signal: AbortSignal): Promise<Sandbox> {
    if (kind.durable && !this.#parts.runner.rejoin) {
      throw new PosternError(
        "unsupported",
        "durable needs a container on an engine: use --runner docker, or leave it out",
      );
    }
    if (kind.branch !== undefined) await this.#track(this.#work.checkOut(kind, kind.branch));
    return this.#putToWork(await this.#pool.take(kind, signal));
  }

  /** Does a request's work so that it sees all that the user wrote before, and its changes are home before its answer. */
  working(sandbox: Sandbox, subject: Subject, isFresh: boolean, work: () => Promise<Outcome>): Promise<Outcome> {
    return this.#track(this.#work.around(sandbox, subject, isFresh, work));
  }

  /** Has a sandbox outlast its watcher. From then on `close` leaves it running, and only `release` ends it. */
  async endure(sandbox: Sandbox): Promise<void> {
    await askToEndure(sandbox, limitsOf(this.#parts.settings).orphanMs);
    this.#enduring.add(sandbox);
  }

  /** The sandbox that an earlier watcher recorded. Rejects with a PosternError when it has ended. */
  async rejoin(record: SandboxRecord, kind: SandboxKind): Promise<Sandbox> {
    const { id, spec } = record.sandbox;
    const guest = await this.#parts.runner.rejoin?.(record.handle, spec).catch((error) => this.#giveUp(id, error));
    if (!guest) throw new PosternError("unsupported", "this watcher has another runner");
    const sandbox = this.#add({ ...record.sandbox, kind, link: new GuestLink(guest) });
    await this.endure(sandbox);
    // The proxy may have started again meanwhile, with another authority.
    await this.#parts.proxy.passOffersTo(sandbox.link).catch(debugFailure("passing on the proxy's offer"));
    return this.#putToWork(sandbox, sandbox.startedAt);
  }

  /** Leaves a durable sandbox running, for the next watcher. */
  letGo(sandbox: Sandbox): void {
    if (this.#removals.has(sandbox)) return;
    this.#enduring.delete(sandbox);
    this.#removals.set(sandbox, this.#leave(sandbox));
    sandbox.link.guest.lasting?.letGo();
    void this.release(sandbox, new PosternError("interrupted", "the watcher is stopping"));
  }

  /** Resolves once nothing of it runs. With a `reason` it is killed at once. Safe to call again. */
  release(sandbox: Sandbox, reason?: PosternError): Promise<void> {
    if (this.#enduring.delete(sandbox)) sandbox.link.open({ kind: "endure", orphanMs: 0 });
    const removal = this.#removals.get(sandbox) ?? this.#leave(sandbox, sandbox.link.guest.kill(reason === undefined));
    this.#removals.set(sandbox, removal);
    this.#live.delete(sandbox);
    this.#disks.delete(sandbox);
    sandbox.link.cut(reason ?? new PosternError("sandbox_lost", "the sandbox was closed"));
    return removal;
  }

  async close(): Promise<void> {
    this.#closed = new PosternError("interrupted", "the watcher is stopping");
    this.#pool.close();
    this.#parts.proxy.close();
    this.#ports?.close();
    for (const stopper of this.#starts) stopper.abort(this.#closed);
    for (const sandbox of this.#enduring) this.letGo(sandbox);
    for (const sandbox of this.#live) void this.release(sandbox);
    while (this.#pending.size > 0) await Promise.allSettled(this.#pending);
  }

  #start(kind: SandboxKind, stopper: AbortController): Promise<Sandbox> {
    this.#starts.add(stopper);
    const starting = this.#startGuest(kind, stopper.signal)
      .catch((error) => Promise.reject(asPosternError(error, "engine_unavailable")))
      .finally(() => this.#starts.delete(stopper));
    return this.#track(starting);
  }

  async #startGuest(kind: SandboxKind, signal: AbortSignal): Promise<Sandbox> {
    if (this.#closed) throw this.#closed;
    const { specifier, runner } = this.#parts;
    const id = randomBytes(6).toString("hex");
    const blueprint = await specifier.blueprint(kind, id).catch((error) => this.#giveUp(id, error));
    const guest = await runner.start(blueprint.spec, signal).catch((error) => this.#giveUp(id, error));
    const link = new GuestLink(guest);
    const sandbox = this.#add({ id, kind, link, startedAt: Date.now(), ...blueprint });
    if (this.#closed) void this.release(sandbox);
    await greet(sandbox);
    await Promise.all(this.#equipment.map(async (step) => step(sandbox)))
      .then(() => this.#startServices(sandbox, signal))
      .catch((cause) => link.cut(asPosternError(cause, "sandbox_lost")));
    link.lost.throwIfAborted();
    return sandbox;
  }

  async #startServices(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const { runner, notice } = this.#parts;
    if (!sandbox.spec.services?.length) return;
    if (!runner.startServices)
      throw new PosternError("unsupported", "this runner has no services: use --runner docker");
    const services = new Services(sandbox, notice);
    this.#services.set(sandbox, services);
    await services.start(runner.startServices, signal);
  }

  #add(sandbox: Sandbox): Sandbox {
    const { lost } = sandbox.link;
    this.#live.add(sandbox);
    this.#parts.proxy.connect(sandbox);
    lost.addEventListener("abort", () => void this.release(sandbox, lost.reason));
    return sandbox;
  }

  /** `killed` is absent for a sandbox that goes on under the next watcher. One that may still run keeps its folders. */
  #leave(sandbox: Sandbox, killed?: Promise<boolean>): Promise<void> {
    const left = this.#work.leave(
      sandbox,
      killed?.then(() => undefined),
    );
    return this.#track(
      Promise.all([killed, left]).then(([ended]) => (ended ? this.#removeFolders(sandbox.id) : undefined)),
    );
  }

  /** For a sandbox that has no guest, and so will never be released. */
  async #giveUp(id: string, error: unknown): Promise<never> {
    await this.#removeFolders(id);
    throw error;
  }

  #removeFolders(id: string): Promise<void> {
    const { temporary, notice } = this.#parts;
    return temporary
      .remove(id)
      .catch((error) => notice(`a temporary folder could not be removed: ${messageOf(error)}`));
  }

  async #putToWork(sandbox: Sandbox, since?: number): Promise<Sandbox> {
    if (!this.#live.has(sandbox)) return sandbox;
    try {
      const workspace = sandbox.kind.profile.workspace ?? this.#parts.settings.workspace ?? ".";
      this.#disks.add(sandbox, workspace, this.#services.get(sandbox), since);
      await this.#ports?.equip(sandbox.link, since !== undefined);
      await this.#work.enter(sandbox, since !== undefined);
    } catch (error) {
      await this.release(sandbox);
      throw error;
    }
    return sandbox;
  }

  #track<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.#pending.delete(work);
    this.#pending.add(work);
    work.then(forget, forget);
    return work;
  }
}
