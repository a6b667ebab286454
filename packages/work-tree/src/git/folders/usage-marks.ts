import { rmSync } from "node:fs";
import { utimes } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import { fateOf, ownIdentity, readStoredIfWhole, writeStored } from "@postern/system";
import * as z from "zod";
import { digest, entriesOf, statOf } from "../trusted-files.ts";

const RENEW_MS = 5000;
/** How long a mark counts when its process cannot be asked. */
const SILENCE_MS = 30_000;
const PREFIX = "durable-";
const MARK = { mode: 0o644, fsync: false };

const DURABLE = { what: "the mark of durable sandboxes", version: 1, schema: z.object({ orphanMs: z.number() }) };
const PROCESS = {
  what: "the mark of a process",
  version: 1,
  schema: z.object({ process: z.object({ pid: z.number(), world: z.string(), started: z.string() }).optional() }),
};

const renew = (path: string): void => void utimes(path, new Date(), new Date()).catch(debugFailure("renewing a mark"));

const isDurableMark = (name: string): boolean => name.startsWith(PREFIX);

/** How much longer the sandboxes behind a mark can go on with no watcher. Negative once they have ended themselves. */
const timeLeft = (path: string): number =>
  (statOf(path)?.mtimeMs ?? 0) + (readStoredIfWhole(DURABLE, path)?.orphanMs ?? 0) - Date.now();

const ownName = (): string => `${digest(hostname())}-${process.pid}`;

function isLive(folder: string, name: string): boolean {
  if (isDurableMark(name)) return timeLeft(join(folder, name)) > -SILENCE_MS;
  const path = join(folder, name);
  const fate = fateOf(readStoredIfWhole(PROCESS, path)?.process);
  return fate === "unknown" ? Date.now() - (statOf(path)?.mtimeMs ?? 0) < SILENCE_MS : fate === "alive";
}

/**
 * Which processes have a sandbox at work in some place. Each keeps a mark in a folder, and a killed one leaves its own.
 * A watcher's durable sandboxes have a second mark, since they go on working when its process is gone.
 */
export class UsageMarks {
  readonly #folder: string;
  /** The same for each watcher that can take those sandboxes over. */
  readonly #durableName: string;
  #own = 0;
  /** One that is left to the next watcher stays counted. */
  #durable = 0;
  #renewal: NodeJS.Timeout | undefined;

  constructor(folder: string, watcher = "") {
    this.#folder = folder;
    this.#durableName = PREFIX + digest(watcher);
  }

  /** How many sandboxes of this process are there. */
  get own(): number {
    return this.#own;
  }

  get hasMarks(): boolean {
    return entriesOf(this.#folder).length > 0;
  }

  get othersAtWork(): boolean {
    const own = [ownName(), this.#durableName];
    return entriesOf(this.#folder).some(({ name }) => !own.includes(name) && isLive(this.#folder, name));
  }

  /** Whether some watcher's durable sandboxes may be there, watched or not. */
  get hasDurable(): boolean {
    return entriesOf(this.#folder).some(({ name }) => isDurableMark(name) && isLive(this.#folder, name));
  }

  get anyAtWork(): boolean {
    return this.#own > 0 || this.othersAtWork || isLive(this.#folder, this.#durableName);
  }

  /**
   * `orphanMs` is how long a durable sandbox goes on with no watcher. Returns what to call when it leaves: with `stays`
   * it goes on, and with `unfinished` the mark stays, so that the next watcher looks here.
   */
  arrive(orphanMs?: number): (stays: boolean, unfinished?: boolean) => void {
    const [mark, durableMark] = [join(this.#folder, ownName()), join(this.#folder, this.#durableName)];
    if (this.#own === 0) writeStored(PROCESS, mark, { process: ownIdentity() }, MARK);
    if (orphanMs !== undefined) writeStored(DURABLE, durableMark, { orphanMs }, MARK);
    this.#own++;
    if (orphanMs !== undefined) this.#durable++;
    this.#renewal ??= setInterval(() => {
      renew(mark);
      if (this.#durable > 0) renew(durableMark);
    }, RENEW_MS).unref();
    return (stays, unfinished = stays) => {
      if (orphanMs !== undefined && !stays && --this.#durable === 0) rmSync(durableMark, { force: true });
      if (--this.#own > 0) return;
      clearInterval(this.#renewal);
      this.#renewal = undefined;
      if (!unfinished) this.forgetTheDead();
    };
  }

  forgetTheDead(): void {
    if (this.#durable === 0) rmSync(join(this.#folder, this.#durableName), { force: true });
    for (const { name } of entriesOf(this.#folder)) {
      const dead = name === ownName() ? this.#own === 0 : !isLive(this.#folder, name);
      if (dead) rmSync(join(this.#folder, name), { force: true });
    }
  }
}
