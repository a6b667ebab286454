import { clip } from "@postern/protocol";
import type { Notice } from "./copies/messages.ts";

/** They go in a result, which a launcher reads only up to 64 KiB. */
const MOST_NOTICES = 10;
const MOST_CHARACTERS = 1000;

/** `fails`: work of a sandbox's is not where the user expects it. */
export type Notify = (message: string, fails?: boolean) => void;

/** Passes each message on only the first time. */
export function eachOnce(notify: Notify): Notify {
  const told = new Set<string>();
  return (message, fails) => {
    if (!told.has(message)) notify(message, fails);
    told.add(message);
  };
}

interface NoticeListener {
  /** What has been said since the last call. */
  take(): Notice[];
  stop(): void;
}

/** The messages about one work tree, for launchers. Each goes to the sandboxes at work, or else to the next one. */
export class Notices {
  readonly #lists = new Set<Notice[]>();
  readonly #untold: Notice[] = [];

  add({ text, fails = false }: Notice): void {
    const isHeard = this.#lists.size > 0;
    for (const list of isHeard ? this.#lists : [this.#untold]) {
      // The next sandbox is told, but the failure is not its own.
      if (list.push({ text: clip(text, MOST_CHARACTERS), fails: fails && isHeard }) <= MOST_NOTICES) continue;
      const harmless = list.findIndex((notice) => !notice.fails);
      list.splice(Math.max(0, harmless), 1);
    }
  }

  listen(): NoticeListener {
    const list = this.#untold.splice(0);
    this.#lists.add(list);
    return { take: () => list.splice(0), stop: () => void this.#lists.delete(list) };
  }
}
