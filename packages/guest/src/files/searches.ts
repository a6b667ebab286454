import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { debugFailure, PosternError } from "@postern/protocol";
import type { Report, SearchTask } from "./search-worker.ts";

/** Each thread costs about 10 MB of the sandbox's memory. */
const MAX_THREADS = 4;
/** A thread takes longer to start than most searches do, so the last one is kept for a while. */
const KEEP_MS = 60_000;
const MOST_UNREADABLE = 100;

interface Found {
  matches: unknown[];
  truncated: boolean;
  reason?: "limit" | "time";
  unreadable?: string[];
}

/** Runs each search in a thread, the only place where a pattern that never ends can be stopped. */
export class Searches {
  readonly #script = readFileSync(`${__dirname}/search-worker.cjs`, "utf8");
  readonly #waiting = new Set<() => void>();
  #threads = 0;
  #spare: { worker: Worker; idle: NodeJS.Timeout } | undefined;

  async run(task: SearchTask, stopped: AbortSignal): Promise<Found> {
    while (this.#threads >= MAX_THREADS && !stopped.aborted) {
      await new Promise<void>((wake) => {
        this.#waiting.add(wake);
        stopped.onabort = () => wake();
      });
    }
    stopped.throwIfAborted();
    this.#threads++;
    try {
      return await this.#inThread(task, stopped);
    } finally {
      this.#threads--;
      for (const wake of this.#waiting) wake();
      this.#waiting.clear();
    }
  }

  #start(): Worker {
    // Without streams of its own, a worker would be joined to the guest's stdout, which carries frames.
    const options = { eval: true, execArgv: [], stdout: true, stderr: true };
    return new Worker(this.#script, options).on("error", debugFailure("a search"));
  }

  #takeSpare(): Worker | undefined {
    const spare = this.#spare;
    this.#spare = undefined;
    clearTimeout(spare?.idle);
    return spare?.worker;
  }

  #inThread(task: SearchTask, stopped: AbortSignal): Promise<Found> {
    const worker = this.#takeSpare() ?? this.#start();
    const matches: unknown[] = [];
    const unreadable: string[] = [];
    const over = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    let isFree = false;
    return new Promise<Found>((resolve, reject) => {
      const end = (reason?: "limit" | "time") =>
        resolve({ matches, truncated: reason !== undefined, reason, ...(unreadable.length > 0 && { unreadable }) });
      stopped.onabort = () => reject(stopped.reason);
      once(worker, "exit", over).then(() => reject(new Error("the search ended without an answer")), reject);
      worker.on("message", (report: Report) => {
        isFree = report.type === "done" || report.type === "failed";
        if (report.type === "begun") timer = setTimeout(() => end("time"), task.request.budgetMs);
        else if (report.type === "failed") reject(new PosternError(report.code, report.message));
        else if (report.type === "done") end(report.more ? "limit" : undefined);
        else if (report.type === "match") matches.push(report.match);
        else if (unreadable.length < MOST_UNREADABLE) unreadable.push(report.path);
      });
      worker.postMessage(task);
    }).finally(() => {
      clearTimeout(timer);
      over.abort();
      worker.removeAllListeners("message");
      if (!isFree || this.#spare) return void worker.terminate();
      this.#spare = { worker, idle: setTimeout(() => this.#takeSpare()?.terminate(), KEEP_MS) };
    });
  }
}
