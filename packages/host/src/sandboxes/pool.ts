import type { SandboxSpec } from "../runners/runner.ts";
import type { Settings } from "../settings/schema.ts";
import type { Sandbox } from "./sandbox.ts";
import type { Sandboxes } from "./sandboxes.ts";

// Long enough for a short command to be answered before the engine takes the processor.
const REFILL_AFTER_MS = 40;
const PING_MS = 2000;
const REHEARSAL_MS = 10_000;

interface Spare {
  started: Promise<Sandbox>;
  /** There once it waits idle. */
  ready?: Sandbox;
  taken?: boolean;
}

interface Shelf {
  spec: SandboxSpec;
  spares: Spare[];
  usedAt: number;
  /** After a spare failed, nothing is started ahead until the next request. */
  failed?: boolean;
}

type PoolSettings = Pick<Settings, "warm" | "warmTotal" | "warmIdleMs">;

const isSound = async ({ lost, guest }: Sandbox): Promise<boolean> => !(await guest.outdated?.()) && !lost.aborted;

/** How many spares each shelf should hold, given the shelves from the most recently used on. */
export const shares = (shelves: number, { warm, warmTotal }: PoolSettings): number[] =>
  Array.from({ length: shelves }, (_, rank) => Math.max(0, Math.min(warm, Math.max(warm, warmTotal) - rank * warm)));

/** Keeps single-use sandboxes started ahead of need, for each recently used profile and home. */
export class Pool {
  readonly #sandboxes: Sandboxes;
  readonly #settings: PoolSettings;
  /** In order of use, the latest last. */
  readonly #shelves = new Map<string, Shelf>();
  #refill: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(sandboxes: Sandboxes, settings: PoolSettings) {
    this.#sandboxes = sandboxes;
    this.#settings = settings;
  }

  /** Starts spares for a kind of sandbox that is likely to be asked for. */
  expect(spec: SandboxSpec): void {
    this.#shelfFor(spec);
  }

  /** A sandbox that has run nothing for anyone, and has just been seen alive. */
  async take(spec: SandboxSpec): Promise<Sandbox> {
    const spares = this.#settings.warm > 0 ? this.#shelfFor(spec).spares : [];
    while (spares.length > 0) {
      // One that is still starting is nearer to ready than a new one.
      const [spare] = spares.splice(
        Math.max(
          0,
          spares.findIndex(({ ready }) => ready),
        ),
        1,
      ) as [Spare];
      spare.taken = true;
      const wasIdle = spare.ready !== undefined;
      try {
        const sandbox = await spare.started;
        if (wasIdle) await sandbox.ask({ kind: "ping" }, PING_MS);
        if (await isSound(sandbox)) return sandbox;
        void sandbox.destroy();
      } catch {
        // If the cause lasts, the cold start reports it.
      }
    }
    return this.#sandboxes.start(spec);
  }

  /** Retires spares that are idle, dead or outdated, and starts the missing ones. */
  tend(): void {
    if (this.#closed) return;
    const latestFirst = [...this.#shelves].reverse();
    const wanted = shares(latestFirst.length, this.#settings);
    for (const [rank, [key, shelf]] of latestFirst.entries()) {
      const share = performance.now() - shelf.usedAt > this.#settings.warmIdleMs ? 0 : (wanted[rank] ?? 0);
      const kept = shelf.spares.filter(({ ready }) => !ready?.lost.aborted).slice(0, share);
      for (const spare of shelf.spares.splice(0, Number.POSITIVE_INFINITY, ...kept)) {
        if (kept.includes(spare)) void this.#inspect(spare);
        else this.#retire(spare);
      }
      if (share === 0) this.#shelves.delete(key);
      while (!shelf.failed && shelf.spares.length < share) shelf.spares.push(this.#startSpare(shelf));
    }
  }

  /** Starts no more. `Sandboxes.close` removes the spares. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#refill);
  }

  #shelfFor(spec: SandboxSpec): Shelf {
    const key = JSON.stringify([spec.profile.name, spec.home]);
    const shelf = this.#shelves.get(key) ?? { spec, spares: [], usedAt: 0 };
    shelf.usedAt = performance.now();
    shelf.failed = false;
    this.#shelves.delete(key);
    this.#shelves.set(key, shelf);
    this.#refill ??= setTimeout(() => {
      this.#refill = undefined;
      this.tend();
    }, REFILL_AFTER_MS);
    return shelf;
  }

  #startSpare(shelf: Shelf): Spare {
    const spare: Spare = {
      started: this.#sandboxes.start(shelf.spec).then(async (sandbox) => {
        const argv = sandbox.guest.rehearsal;
        // The first command in a guest takes several times as long as the second.
        if (argv && !spare.taken) {
          await sandbox.ask({ kind: "spawn", argv, env: {}, cwd: "/", inherit: true, stdin: false }, REHEARSAL_MS);
        }
        spare.ready = sandbox;
        return sandbox;
      }),
    };
    spare.started.catch(() => {
      shelf.failed = true;
      if (shelf.spares.includes(spare)) shelf.spares.splice(shelf.spares.indexOf(spare), 1);
    });
    return spare;
  }

  /** An outdated spare is destroyed here, and replaced by the next tending. */
  async #inspect(spare: Spare): Promise<void> {
    const { ready } = spare;
    if (ready && !(await isSound(ready)) && !spare.taken) void ready.destroy();
  }

  #retire(spare: Spare): void {
    spare.taken = true;
    spare.started.then((sandbox) => sandbox.destroy()).catch(() => {});
  }
}
