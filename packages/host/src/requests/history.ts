import { setTimeout as sleep } from "node:timers/promises";
import { DISPOSABLE_PARTS, PosternError, parseRequestFile, type RequestPart, requestFile } from "@postern/protocol";
import { isPlain } from "@postern/system";
import type { Claims, HeldMailbox } from "../claims/claims.ts";
import { summarise } from "../journal/summary.ts";
import type { Pipeline } from "./pipeline.ts";
import { validRequest } from "./request-reader.ts";

/** How long an answer that `done` may have overtaken stays for its launcher. */
const READING_MS = 1000;
const LOOK_EVERY_MS = 20;
const CHECKS_A_LISTING = 32;
const REMOVALS_A_ROUND = 100;
/** With `.exit` gone first, the request would look unanswered. */
const ALL_PARTS: RequestPart[] = ["json", "summary", "exit", ...DISPOSABLE_PARTS];

export interface HistoryParts extends HeldMailbox {
  claims: Claims;
  pipeline: Pipeline;
  /** Looks at a number again. */
  take(n: number): void;
}

/** The files of used numbers: removes those that are not needed, and frees numbers for launchers that count from 0. */
export class History {
  readonly #parts: HistoryParts;
  /** When each request was first seen to be collected, in order of time. */
  readonly #collectedAt = new Map<number, number>();
  #following = 0;
  #turn = 0;

  constructor(parts: HistoryParts) {
    this.#parts = parts;
  }

  /** The numbers that a launcher that counts from 0 would use next. */
  get likely(): number[] {
    return this.#following > 0 ? [0, this.#following] : [0];
  }

  /** Called for each request that was read. */
  taken(n: number): void {
    this.#following = this.#parts.claimsFile.wasUsed(n + 1) ? n + 1 : 0;
  }

  /** If a new request has come under a used number, ends the old one and takes its answer away. */
  check(n: number): void {
    const { folder, claimsFile, claims, pipeline, limits, take } = this.#parts;
    if (!claimsFile.used.has(n)) return;
    const job = pipeline.jobs.get(n);
    if (job && !job.stopped.aborted && job.isReplaced()) {
      void job.answered.promise.then(() => take(n));
      job.stop(new PosternError("aborted", `a new request replaced ${requestFile(n, "json")}`));
    }
    if (claimsFile.open.has(n)) return;
    const stats = this.#stat(n, "json");
    if (stats?.isDirectory()) this.#takeMovedIn(n);
    if (!isPlain(stats) || stats?.size === 0) return;
    if (this.#stat(n, "summary")) this.#makeWay(n);
    else if (this.#stat(n, "exit")) {
      // It was answered without a seal.
      const request = validRequest(folder, n, limits);
      claims.seal({ summary: summarise(n, request), request });
      if (!isPlain(this.#stat(n, "exit"))) this.#unseal(n);
    }
  }

  /** Takes the used numbers that have a `req-N.json`. Checks a few of them, so that history costs nothing. */
  checkSome(numbers: number[]): void {
    if (this.#turn >= numbers.length) this.#turn = 0;
    for (const n of numbers.slice(this.#turn, this.#turn + CHECKS_A_LISTING)) this.#parts.take(n);
    this.#turn += CHECKS_A_LISTING;
  }

  /** Its launcher has removed the output and the result. */
  collected(n: number): void {
    if (!this.#collectedAt.has(n)) this.#collectedAt.set(n, performance.now());
  }

  /** Removes what is left of some requests that were collected long enough ago. */
  expire(): void {
    let left = REMOVALS_A_ROUND;
    for (const [n, time] of this.#collectedAt) {
      if (left-- === 0 || performance.now() - time < this.#parts.settings.historyMs) return;
      this.#remove(n, ALL_PARTS);
    }
  }

  /** As soon as `done` is seen, since its writer may be starting again: removes the answers that nobody waits for. */
  dropRead(except: number | undefined): void {
    for (const n of this.#answered()) if (n !== except && !this.#isReserved(n)) this.#drop(n);
  }

  /**
   * Before `done` is taken away: leaves no `.exit` that can be read. A launcher that reserved its number may come for
   * its result much later. It only looks whether the name is there, so for it `.exit` becomes a link to nowhere.
   */
  async dropRest(): Promise<void> {
    const { folder, claimsFile } = this.#parts;
    const unread = (n: number) => folder.stat(requestFile(n, "result")) !== undefined;
    const late = this.#answered();
    for (let waited = 0; waited < READING_MS && late.some(unread); waited += LOOK_EVERY_MS) await sleep(LOOK_EVERY_MS);
    for (const n of this.#answered()) {
      if (this.#isReserved(n)) {
        folder.hollow(requestFile(n, "exit"));
        this.#unseal(n);
      } else this.#drop(n);
    }
    claimsFile.freeAllBut([...this.#numbersWith("json"), ...claimsFile.open.keys()]);
  }

  #numbersWith(wanted: "json" | "exit"): number[] {
    const files = this.#parts.folder.list().flatMap((name) => parseRequestFile(name) ?? []);
    return files.flatMap(({ n, part }) => (part === wanted ? n : []));
  }

  #answered(): number[] {
    const { folder, claimsFile } = this.#parts;
    const numbers = this.#numbersWith("exit").filter((n) => !claimsFile.open.has(n));
    for (const n of numbers) this.check(n);
    return numbers.filter((n) => isPlain(folder.stat(requestFile(n, "exit"))));
  }

  /** The CLI and SDK remove this file once they have the result. */
  #isReserved(n: number): boolean {
    return this.#parts.folder.stat(requestFile(n, "ctl")) !== undefined;
  }

  /** An empty file keeps the number taken, and lets a launcher that counts from 0 put a request there. */
  #unseal(n: number): void {
    this.#parts.folder.publish(requestFile(n, "json"), "");
  }

  /** Root's `mv` does not fail at a seal, but moves the new request into it. */
  #takeMovedIn(n: number): void {
    const { folder } = this.#parts;
    const name = requestFile(n, "json");
    const [moved] = folder.list(name);
    if (moved === undefined) return;
    const draft = `.tmp-moved-${n}`;
    this.#makeWay(n);
    folder.chmod(name, 0o700);
    folder.remove(draft);
    folder.rename(`${name}/${moved}`, draft);
    folder.remove(name);
    folder.rename(draft, name);
  }

  /** Takes the old answer away, so that `req-N.json` reads as new. */
  #makeWay(n: number): void {
    const answeredAt = this.#stat(n, "exit")?.mtimeMs ?? 0;
    // Input that was written after the answer is the new request's.
    const oldInput = (["in", "ctl"] as const).filter((part) => (this.#stat(n, part)?.mtimeMs ?? 0) <= answeredAt);
    this.#remove(n, ["exit", "result", "out", "err", "progress", ...oldInput, "summary"]);
    this.#parts.claimsFile.free(n);
  }

  #drop(n: number): void {
    this.#remove(n, ALL_PARTS);
    this.#parts.claimsFile.free(n);
  }

  #remove(n: number, parts: RequestPart[]): void {
    this.#collectedAt.delete(n);
    for (const part of parts) this.#parts.folder.remove(requestFile(n, part));
  }

  #stat(n: number, part: RequestPart) {
    return this.#parts.folder.stat(requestFile(n, part));
  }
}
