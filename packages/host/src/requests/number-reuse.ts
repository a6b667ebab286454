import { setTimeout as sleep } from "node:timers/promises";
import { DISPOSABLE_PARTS, PosternError, parseRequestFile, requestFile } from "@postern/protocol";
import { type Folder, isPlain } from "@postern/system";
import type { ClaimsFile } from "../claims/claims-file.ts";
import type { Pipeline } from "./pipeline.ts";
import type { RequestCleanup } from "./request-cleanup.ts";

/** How long an answer that `done` may have overtaken stays for its launcher. */
const READING_MS = 1000;
const LOOK_EVERY_MS = 20;
const CHECKS_A_SWEEP = 32;

export interface NumberReuseParts {
  folder: Folder;
  claimsFile: ClaimsFile;
  pipeline: Pipeline;
  cleanup: RequestCleanup;
  /** Looks at a number again. */
  take(n: number): void;
}

/** Serves launchers that count from 0 at each start: takes old answers away, and frees their numbers. */
export class NumberReuse {
  readonly #parts: NumberReuseParts;
  #following = 0;
  #turn = 0;

  constructor(parts: NumberReuseParts) {
    this.#parts = parts;
  }

  /** The numbers that such a launcher would use next. */
  get likely(): number[] {
    return this.#following > 0 ? [0, this.#following] : [0];
  }

  /** Called for each request that was read. */
  taken(n: number): void {
    this.#following = this.#parts.claimsFile.wasUsed(n + 1) ? n + 1 : 0;
  }

  /** If `req-N.json` was replaced, ends the old request and takes its answer away, so that the file reads as new. */
  check(n: number): void {
    const { folder, claimsFile, pipeline, take } = this.#parts;
    if (!claimsFile.used.has(n) || !pipeline.reader.versions.isReplaced(n)) return;
    const job = pipeline.jobs.get(n);
    if (job) {
      if (!job.stopped.aborted) void job.answered.promise.then(() => take(n));
      job.stop(new PosternError("aborted", `a new request replaced ${requestFile(n, "json")}`));
    } else if (!claimsFile.open.has(n)) {
      const answeredAt = folder.stat(requestFile(n, "exit"))?.mtimeMs ?? 0;
      // Input that was written after the answer is the new request's.
      const isNew = (part: "in" | "ctl") => (folder.stat(requestFile(n, part))?.mtimeMs ?? 0) > answeredAt;
      const input = (["in", "ctl"] as const).filter((part) => !isNew(part));
      this.#remove(n, ["exit", "result", "out", "err", "progress", ...input]);
      claimsFile.free(n);
    }
  }

  /** Takes the used numbers that have a request's file. Checks a few of them, so that history costs nothing. */
  survey(numbers: number[]): void {
    this.#parts.pipeline.reader.versions.keepOnly(new Set(numbers));
    if (this.#turn >= numbers.length) this.#turn = 0;
    for (const n of numbers.slice(this.#turn, this.#turn + CHECKS_A_SWEEP)) this.#parts.take(n);
    this.#turn += CHECKS_A_SWEEP;
  }

  /** As soon as `done` is seen, since its writer may be starting again: removes the answers that nobody waits for. */
  dropRead(except: number | undefined): void {
    for (const n of this.#answered()) if (n !== except && !this.#isReserved(n)) this.#drop(n);
  }

  /**
   * Before `done` is taken away: leaves no `.exit` that can be read. A launcher that reserved its number may come for
   * its result much later. It only looks whether the name is there, so for it a link to nowhere stands in.
   */
  async dropRest(): Promise<void> {
    const { folder, claimsFile } = this.#parts;
    const unread = (n: number) => folder.stat(requestFile(n, "result")) !== undefined;
    const late = this.#answered();
    for (let waited = 0; waited < READING_MS && late.some(unread); waited += LOOK_EVERY_MS) await sleep(LOOK_EVERY_MS);
    for (const n of this.#answered()) {
      if (this.#isReserved(n)) folder.hollow(requestFile(n, "exit"));
      else this.#drop(n);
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

  #drop(n: number): void {
    // With `.exit` gone first, the request would look unanswered.
    this.#remove(n, ["json", "exit", ...DISPOSABLE_PARTS]);
    this.#parts.claimsFile.free(n);
  }

  #remove(n: number, parts: typeof DISPOSABLE_PARTS): void {
    const { folder, pipeline, cleanup } = this.#parts;
    for (const part of parts) folder.remove(requestFile(n, part));
    pipeline.reader.versions.forget(n);
    cleanup.forget(n);
  }
}
