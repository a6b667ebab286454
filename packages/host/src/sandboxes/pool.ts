import { debugFailure } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import type { SandboxKind } from "../policy/specification.ts";
import type { Sandbox } from "./sandbox.ts";

// Long enough for a short command to be answered before the engine takes the processor.
const REFILL_AFTER_MS = 40;
const TEND_EVERY_MS = 1000;
/** A spare is checked again when it is taken, so this only keeps the pool fresh. Each look costs an idle watcher. */
const INSPECT_EVERY_MS = 10_000;
const PING_MS = 2000;
const REHEARSAL_MS = 10_000;

/** The registry, as the pool needs it. */
export interface SandboxSource {
  start(kind: SandboxKind, stopper: AbortController): Promise<Sandbox>;
  /** Whether a sandbox started now would be the same. */
  isCurrent(sandbox: Sandbox): Promise<boolean>;
  release(sandbox: Sandbox): void;
}

interface Spare {
  started: Promise<Sandbox>;
  /** Cuts its start short. */
  stopper: AbortController;
  /** There once it waits idle. */
  ready?: Sandbox;
  taken?: boolean;
}

/** The spares of one kind. */
interface Group {
  kind: SandboxKind;
  spares: Spare[];
  usedAt: number;
  /** After a spare failed, nothing is started ahead until the next request. */
  failed?: boolean;
}

type PoolSettings = Pick<Settings, "warm" | "warmTotal" | "warmIdleMs">;

const keyOf = ({ profile, ...rest }: SandboxKind): string => JSON.stringify([profile.name, rest]);

/** Waits for a start, which `signal` cuts short. */
function waitFor({ started, stopper }: Spare, signal: AbortSignal): Promise<Sandbox> {
  const stop = () => stopper.abort(signal.reason);
  signal.addEventListener("abort", stop);
  return started.finally(() => signal.removeEventListener("abort", stop));
}

/** Keeps single-use sandboxes started ahead of need, for each recently used kind. */
export class Pool {
  readonly #settings: PoolSettings;
  readonly #source: SandboxSource;
  /** In order of use, the latest last. */
  readonly #groups = new Map<string, Group>();
  /** Each was started for one request, which has yet to ask for it. */
  readonly #ahead = new Map<string, Spare>();
  #refill: NodeJS.Timeout | undefined;
  #tending: NodeJS.Timeout | undefined;
  #inspectedAt = 0;
  #closed = false;

  constructor(settings: PoolSettings, source: SandboxSource) {
    this.#settings = settings;
    this.#source = source;
  }

  keepWarm(kind: SandboxKind): Spare[] {
    if (this.#settings.warm === 0 || this.#closed) return [];
    const key = keyOf(kind);
    const group = this.#groups.get(key) ?? { kind, spares: [], usedAt: 0 };
    group.usedAt = performance.now();
    group.failed = false;
    this.#groups.delete(key);
    this.#groups.set(key, group);
    this.#tending ??= setInterval(() => this.#tend(), TEND_EVERY_MS);
    this.#refill ??= setTimeout(() => {
      this.#refill = undefined;
      this.#tend();
    }, REFILL_AFTER_MS);
    return group.spares;
  }

  startAhead(kind: SandboxKind): void {
    const spare = this.#start(kind);
    spare.started.catch(debugFailure("starting a sandbox ahead"));
    this.#ahead.set(keyOf(kind), spare);
  }

  /** A spare that has just been seen alive, or else a new sandbox. */
  async take(kind: SandboxKind, signal: AbortSignal): Promise<Sandbox> {
    const ahead = this.#ahead.get(keyOf(kind));
    this.#ahead.delete(keyOf(kind));
    const spares = ahead ? [] : this.keepWarm(kind);
    while (spares.length > 0 && !signal.aborted) {
      // One that is still starting is nearer to ready than a new one.
      const spare = spares.find(({ ready }) => ready) ?? (spares[0] as Spare);
      spares.splice(spares.indexOf(spare), 1);
      spare.taken = true;
      const wasIdle = spare.ready !== undefined;
      try {
        const sandbox = await waitFor(spare, signal);
        const ping = wasIdle && sandbox.link.ask({ kind: "ping" }, PING_MS);
        if (await this.#isSound(sandbox, ping)) return sandbox;
        this.#source.release(sandbox);
      } catch (error) {
        // If the cause lasts, the cold start reports it.
        debugFailure("taking a spare")(error);
      }
    }
    signal.throwIfAborted();
    return waitFor(ahead ?? this.#start(kind), signal);
  }

  /** Starts no more. The registry removes the spares. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#refill);
    clearInterval(this.#tending);
  }

  /** Retires spares that are idle, dead or outdated, and starts the missing ones. */
  #tend(): void {
    const latestFirst = [...this.#groups].reverse();
    const inspecting = performance.now() - this.#inspectedAt >= INSPECT_EVERY_MS;
    if (inspecting) this.#inspectedAt = performance.now();
    const { warm, warmTotal, warmIdleMs } = this.#settings;
    for (const [rank, [key, group]] of latestFirst.entries()) {
      const left = Math.max(0, Math.max(warm, warmTotal) - rank * warm);
      const share = performance.now() - group.usedAt > warmIdleMs ? 0 : Math.min(warm, left);
      const kept = group.spares.filter(({ ready }) => !ready?.link.lost.aborted).slice(0, share);
      for (const spare of group.spares.splice(0, Number.POSITIVE_INFINITY, ...kept)) {
        if (!kept.includes(spare)) this.#retire(spare);
        else if (inspecting) void this.#inspect(spare);
      }
      if (share === 0) this.#groups.delete(key);
      while (!group.failed && group.spares.length < share) group.spares.push(this.#startSpare(group));
    }
  }

  #start(kind: SandboxKind): Spare {
    const stopper = new AbortController();
    return { stopper, started: this.#source.start(kind, stopper) };
  }

  #startSpare(group: Group): Spare {
    const spare = this.#start(group.kind);
    spare.started = spare.started.then(async (sandbox) => {
      const argv = sandbox.link.guest.rehearsal;
      // The first command in a guest takes several times as long as the second.
      if (argv && !spare.taken) {
        await sandbox.link.ask({ kind: "spawn", argv, env: {}, cwd: "/", inherit: true, stdin: false }, REHEARSAL_MS);
      }
      spare.ready = sandbox;
      return sandbox;
    });
    spare.started.catch((error) => {
      debugFailure("starting a spare")(error);
      group.failed = true;
      if (group.spares.includes(spare)) group.spares.splice(group.spares.indexOf(spare), 1);
    });
    return spare;
  }

  /** A guest that leaves its `ping` unanswered is lost. */
  async #isSound(sandbox: Sandbox, ping?: unknown): Promise<boolean> {
    // The ping leaves at the end of this tick, and is answered while the disk is looked at.
    const current = new Promise((resolve) => process.nextTick(resolve)).then(() => this.#source.isCurrent(sandbox));
    const [isCurrent] = await Promise.all([current, ping]);
    return isCurrent && !sandbox.link.lost.aborted;
  }

  /** An outdated spare is released here, and replaced by the next tending. */
  async #inspect(spare: Spare): Promise<void> {
    const { ready } = spare;
    if (ready && !(await this.#isSound(ready)) && !spare.taken) this.#source.release(ready);
  }

  #retire(spare: Spare): void {
    spare.taken = true;
    spare.stopper.abort();
    spare.started.then(this.#source.release, debugFailure("starting a retired spare"));
  }
}
