import { mkdirSync, rmSync, utimes, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { codeOf } from "@postern/protocol";
import { digest, entriesOf, statOf } from "../trusted-files.ts";
import { DurableMark, isDurableMark, timeLeft } from "./durable-mark.ts";

const RENEW_MS = 5000;
/** How long a mark counts when its process cannot be asked, and when it can: Ctrl-Z may have stopped that one. */
const SILENCE_MS = 30_000;
const STOPPED_MS = 7 * 24 * 60 * 60 * 1000;

const ownName = (): string => `${digest(hostname())}-${process.pid}`;

function isLive(folder: string, name: string): boolean {
  if (isDurableMark(name)) return timeLeft(join(folder, name)) > -SILENCE_MS;
  const [machine, pid] = name.split("-");
  const age = Date.now() - (statOf(join(folder, name))?.mtimeMs ?? 0);
  if (machine !== digest(hostname())) return age < SILENCE_MS;
  try {
    return process.kill(Number(pid), 0) && age < STOPPED_MS;
  } catch (error) {
    return codeOf(error) === "EPERM" && age < SILENCE_MS;
  }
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

  get anyAtWork(): boolean {
    return this.#own > 0 || this.othersAtWork || isLive(this.#folder, this.durable.name);
  }

  arrive(): void {
    const mark = join(this.#folder, ownName());
    mkdirSync(this.#folder, { recursive: true });
    if (this.#own === 0) writeFileSync(mark, "");
    this.#own++;
    this.#renewal ??= setInterval(() => {
      utimes(mark, new Date(), new Date(), () => {});
      this.durable.renew();
    }, RENEW_MS).unref();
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
