import { join } from "node:path";
import { messageOf } from "@postern/protocol";
import { type Location, look } from "../repository/locate.ts";
import { findSuspects } from "../repository/suspects.ts";
import { type GitContext, storeOf } from "./places.ts";

/** A watcher may end many sandboxes a second, and each search looks at every folder of the work tree. */
const GATHER_MS = 1000;
/** A file's time can lag this far behind the clock. */
const LAG_MS = 10;
const MOST_LINES = 10;

/** A sandbox's time in the work tree, and the files that its covers were mounted on. */
interface Stay {
  since: number;
  covered: Map<string, number | undefined>;
}

/** Names, after sandboxes have ended, what they may have left for the user's git to run. */
export class SuspectWatch {
  readonly #context: GitContext;
  readonly #known: () => Location[];
  #ended: Stay[] = [];
  #timer: NodeJS.Timeout | undefined;
  #search: Promise<void> = Promise.resolve();

  constructor(context: GitContext, known: () => Location[]) {
    this.#context = context;
    this.#known = known;
  }

  /** Returns what to call when the sandbox has ended. */
  begin(covers: string[], since = Date.now()): () => void {
    const paths = covers.map((path) => join(this.#context.workspace, path));
    const stay = { since: since - LAG_MS, covered: new Map(paths.map((path) => [path, look(path)?.ino])) };
    return () => {
      this.#ended.push(stay);
      this.#timer ??= setTimeout(() => void this.flush(), GATHER_MS).unref();
    };
  }

  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#search = this.#search.then(() => this.#report(this.#ended.splice(0)));
    return this.#search;
  }

  async #report(stays: Stay[]): Promise<void> {
    if (stays.length === 0) return;
    const { workspace, root, notice } = this.#context;
    const since = Math.min(...stays.map((stay) => stay.since));
    const wasCovered = (path: string) =>
      stays.every(({ covered }) => covered.has(path) && covered.get(path) === look(path)?.ino);
    try {
      const memoryFile = join(storeOf(root, workspace), "folders.json");
      const lines = await findSuspects({ workspace, memoryFile, known: this.#known(), since, wasCovered });
      for (const line of lines.slice(0, MOST_LINES)) notice(line);
      if (lines.length > MOST_LINES)
        notice(`and ${lines.length - MOST_LINES} more like these: look for them with \`find . -iname .git\``);
    } catch (error) {
      notice(`the work tree could not be searched for repositories that a sandbox made: ${messageOf(error)}`);
    }
  }
}
