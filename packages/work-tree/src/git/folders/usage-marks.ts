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

/** Stands for a watcher's durable sandboxes in one place, since they go on working when its process is gone. */
class DurableMark {
  /** The same for each watcher that can take those sandboxes over. */
  readonly name: string;
  readonly #folder: string;
  #sandboxes = 0;

  constructor(folder: string, watcher: string) {
    this.#folder = folder;
    this.name = PREFIX + digest(watcher);
  }

  get #path(): string {
    return join(this.#folder, this.name);
  }

  add(orphanMs: number): void {
    writeStored(DURABLE, this.#path, { orphanMs }, MARK);
    this.#sandboxes++;
  }

  /** One has ended. One that is left to the next watcher stays counted. */
  remove(): void {
    this.#sandboxes--;
    this.clearIfUnused();
  }

  renew(): void {
    if (this.#sandboxes > 0) renew(this.#path);
  }

  clearIfUnused(): void {
    if (this.#sandboxes === 0) rmSync(this.#path, { force: true });
  }
}

const ownName = (): string => `${digest(hostname())}-${process.pid}`;

function isLive(folder: string, name: string): boolean {
  if (isDurableMark(name)) return timeLeft(join(folder, name)) > -SILENCE_MS;
  const path = join(folder, name);
  const fate = fateOf(readStoredIfWhole(PROCESS, path)?.process);
  return fate === "unknown" ? Date.now() - (statOf(path)?.mtimeMs ?? 0) < SILENCE_MS : fate === "alive";
}

/** Which processes have a sandbox at work in some place. Each keeps a mark in a folder, and a killed one leaves its own. */
export class UsageMarks {
  readonly durable: DurableMark;
  readonly #folder: string;
  #own = 0;
  #renewal: NodeJS.Timeout | undefined;

  constructor(folder: string, watcher = "") {
    this.durable = new DurableMark(folder, watcher);
    this.#folder = folder;
  }

  /** How many sandboxes of this process are there. */
  get own(): number {
    return this.#own;
  }

  get hasMarks(): boolean {
    return entriesOf(this.#folder).length > 0;
  }

  get othersAtWork(): boolean {
    const own = [ownName(), this.durable.name];
    return entriesOf(this.#folder).some(({ name }) => !own.includes(name) && isLive(this.#folder, name));
  }

  /** Whether some watcher's durable sandboxes may be there, watched or not. */
  get hasDurable(): boolean {
    return entriesOf(this.#folder).some(({ name }) => isDurableMark(name) && isLive(this.#folder, name));
  }

  get anyAtWork(): boolean {
    return this.#own > 0 || this.othersAtWork || isLive(this.#folder, this.durable.name);
  }

  arrive(): void {
    const mark = join(this.#folder, ownName());
    if (this.#own === 0) writeStored(PROCESS, mark, { process: ownIdentity() }, MARK);
    this.#own++;
    this.#renewal ??= setInterval(() => {
      renew(mark);
      this.durable.renew();
    }, RENEW_MS).unref();
  }

  /** For a sandbox that goes on for `orphanMs` when its watcher has gone. */
  arriveDurably(orphanMs: number): void {
    this.arrive();
    this.durable.add(orphanMs);
  }

  /** With `stays`, that sandbox goes on. */
  departDurably(stays: boolean): void {
    if (!stays) this.durable.remove();
    this.depart(stays);
  }

  /** With `unfinished` the mark stays, so that the next watcher looks here. */
  depart(unfinished = false): void {
    if (--this.#own > 0) return;
    clearInterval(this.#renewal);
    this.#renewal = undefined;
    if (!unfinished) this.forgetTheDead();
  }

  forgetTheDead(): void {
    this.durable.clearIfUnused();
    for (const { name } of entriesOf(this.#folder)) {
      const dead = name === ownName() ? this.#own === 0 : !isLive(this.#folder, name);
      if (dead) rmSync(join(this.#folder, name), { force: true });
    }
  }
}
