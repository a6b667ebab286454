import { debugFailure, type Result, requestFile, type Stream, type TerminalSize } from "@postern/protocol";
import { MAX_OUTPUT_BYTES } from "@postern/settings";
import type { Folder } from "@postern/system";
import type { Summary } from "./summary.ts";

/** Follows one request from its claim to its answer. */
export interface Observation {
  /** What the command wrote, before any filtering. `chunk` may be reused after the call. */
  output?(chunk: Buffer, stream: Stream): void;
  /** This much output is not passed on: the middle of what an earlier watcher left. */
  skip?(bytes: number): void;
  /** How much of its stdin has been passed on so far. */
  fed?(bytes: number): void;
  resize?(size: TerminalSize): void;
  /** Called before `.exit` appears. */
  end(result: Result): void;
}

export interface Circumstances {
  /** The session that the request belongs to; at a start that may be the one being cleared. */
  session: string;
  /** An earlier watcher claimed the request, and may have observed some or all of it. */
  recovered: boolean;
}

/** Is told of every request, refusals included. It must not block, and what it throws is only reported. */
export interface Observer {
  begin(summary: Summary, circumstances: Circumstances): Observation;
  /** Makes what it has kept of ended requests outlast a power cut. Their claims are closed only after this. */
  sync?(): void;
  close?(): Promise<void>;
}

/** Several observers as one, kept from disturbing each other or a request. */
export function combine(observers: Observer[], report: (error: unknown) => void): Required<Observer> {
  function each<T, R>(items: T[], call: (item: T) => R): R[] {
    return items.flatMap((item) => {
      try {
        return [call(item)];
      } catch (error) {
        report(error);
        return [];
      }
    });
  }
  return {
    begin(summary, circumstances) {
      const observations = each(observers, (observer) => observer.begin(summary, circumstances));
      return {
        output: (chunk, stream) => void each(observations, (one) => one.output?.(chunk, stream)),
        skip: (bytes) => void each(observations, (one) => one.skip?.(bytes)),
        fed: (bytes) => void each(observations, (one) => one.fed?.(bytes)),
        resize: (size) => void each(observations, (one) => one.resize?.(size)),
        end: (result) => void each(observations, (one) => one.end(result)),
      };
    },
    sync: () => void each(observers, (observer) => observer.sync?.()),
    close: async () => void (await Promise.all(each(observers, (observer) => observer.close?.().catch(report)))),
  };
}

const END_BYTES = MAX_OUTPUT_BYTES / 2;
const STREAMS = [
  ["out", "stdout"],
  ["err", "stderr"],
] as const;

/** Shows an observation the two ends of the output that an earlier watcher left in the mailbox. */
export function replay(folder: Folder, n: number, observation: Observation): void {
  for (const [part, stream] of STREAMS) {
    const name = requestFile(n, part);
    try {
      const head = folder.read(name, END_BYTES);
      if (!head) continue;
      observation.output?.(head.bytes, stream);
      const tailAt = Math.max(head.bytes.length, head.size - END_BYTES);
      if (tailAt > head.bytes.length) observation.skip?.(tailAt - head.bytes.length);
      const tail = folder.read(name, END_BYTES, tailAt);
      if (tail) observation.output?.(tail.bytes, stream);
    } catch (error) {
      // A launcher has put something else at the name.
      debugFailure(`replaying ${name}`)(error);
    }
  }
}
