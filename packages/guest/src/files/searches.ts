import { Worker } from "node:worker_threads";
import { PosternError, SEARCH_ARGUMENT } from "@postern/protocol";
import type { Report, SearchTask } from "./search-worker.ts";

/** Each thread costs about 10 MB of the sandbox's memory. */
const MAX_THREADS = 4;
const MOST_UNREADABLE = 100;

interface Found {
  matches: unknown[];
  truncated: boolean;
  reason?: "limit" | "time";
  unreadable?: string[];
}

/** Runs each search in a thread, the only place where a pattern that never ends can be stopped. */
export class Searches {
  readonly #bundle: () => string;
  readonly #waiting = new Set<() => void>();
  #threads = 0;

  constructor(bundle: () => string) {
    this.#bundle = bundle;
  }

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

  #inThread(task: SearchTask, stopped: AbortSignal): Promise<Found> {
    // Without streams of its own, a worker would be joined to the guest's stdout, which carries frames.
    const options = { eval: true, argv: [SEARCH_ARGUMENT], execArgv: [], workerData: task, stdout: true, stderr: true };
    const worker = new Worker(this.#bundle(), options);
    const { limit, budgetMs } = task.request;
    const matches: unknown[] = [];
    const unreadable: string[] = [];
    const found = () => ({ matches, ...(unreadable.length > 0 && { unreadable }) });
    let timer: NodeJS.Timeout | undefined;
    return new Promise<Found>((resolve, reject) => {
      const cut = (reason: "limit" | "time") => resolve({ ...found(), truncated: true, reason });
      stopped.onabort = () => reject(stopped.reason);
      worker.on("error", reject).on("exit", () => reject(new Error("the search ended without an answer")));
      worker.on("message", (report: Report) => {
        if (report.type === "begun") timer = setTimeout(() => cut("time"), budgetMs);
        else if (report.type === "failed") reject(new PosternError(report.code, report.message));
        else if (report.type === "done") resolve({ ...found(), truncated: false });
        else if (report.type === "unreadable") {
          if (unreadable.length < MOST_UNREADABLE) unreadable.push(report.path);
        } else if (matches.length < limit) matches.push(report.match);
        else cut("limit");
      });
    }).finally(() => {
      clearTimeout(timer);
      void worker.removeAllListeners("message").terminate();
    });
  }
}
