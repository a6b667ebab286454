import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { fateOf, readStoredIfWhole, userFolder, withLock, writeStored } from "@postern/system";
import { type Change, GitPosition, History, Objects } from "@postern/work-tree";
import * as z from "zod";

/** How long a run counts as going when its process cannot be asked, and it has not renewed its record. */
const SILENCE_MS = 30_000;

/** A run that was recorded. It has a snapshot from before it, and one from after it once it has ended. */
const RecordedRun = z.object({
  id: z.string(),
  name: z.string().optional(),
  /** The agent or the program, without arguments, which may hold secrets. */
  command: z.string(),
  workspace: z.string(),
  /** The folder that was recorded: the work tree, or the private checkout of `branch`. */
  tree: z.string(),
  branch: z.string().optional(),
  /** In the journal. */
  session: z.string().optional(),
  process: z.object({ pid: z.number(), world: z.string(), started: z.string() }).optional(),
  startedAt: z.number(),
  before: z.string(),
  /** Found before the run, so never one that the run made. */
  gitDir: z.string().optional(),
  position: GitPosition.optional(),
  endedAt: z.number().optional(),
  after: z.string().optional(),
  history: History.optional(),
  /** Its process died, and another recorded the end. */
  killed: z.boolean().optional(),
  /** Its closing lines. */
  summary: z.array(z.string()).optional(),
});
export type RecordedRun = z.infer<typeof RecordedRun>;

const RECORD = { what: "the record of a run's snapshots", version: 1, schema: RecordedRun };

/** What a run did, or has done so far. */
export interface Outcome {
  run: RecordedRun;
  store: Store;
  changes: Change[];
  history: History | undefined;
  /** The runs that worked on the same tree meanwhile, whose changes cannot be told from this one's. */
  alongside: RecordedRun[];
}

export const snapshotsFolder = (): string => join(userFolder("STATE"), "snapshots");

export function isRunning(run: RecordedRun): boolean {
  const fate = run.after ? "dead" : fateOf(run.process);
  if (fate !== "unknown") return fate === "alive";
  const renewed = statSync(Store.of(run.workspace).fileOf(run, "json"), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Date.now() - renewed < SILENCE_MS;
}

export const lastActive = (run: RecordedRun): number => run.endedAt ?? run.startedAt;

/** How a wait for the store's lock is ended, and announced. */
export interface Waiting {
  signal?: AbortSignal | undefined;
  notice?: ((message: string) => void) | undefined;
}

/** The recorded runs of one work tree, and the files that they share. It holds secrets, so only the user can enter it. */
export class Store {
  readonly path: string;
  readonly #runs: string;

  static of(workspace: string): Store {
    const name = basename(workspace).replace(/[^\w.-]/g, "_");
    const hash = createHash("sha256").update(workspace).digest("hex");
    return new Store(join(snapshotsFolder(), `${name.slice(0, 40)}-${hash.slice(0, 12)}`));
  }

  static all(): Store[] {
    const parent = snapshotsFolder();
    const entries = existsSync(parent) ? readdirSync(parent, { withFileTypes: true }) : [];
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => new Store(join(parent, name)));
  }

  constructor(path: string) {
    this.path = path;
    this.#runs = join(path, "runs");
  }

  get objects(): Objects {
    return new Objects(join(this.path, "objects"));
  }

  /** Whatever writes to the store, or to the tree from it, does so in here. */
  locked<T>(work: () => T | Promise<T>, waiting?: Waiting): Promise<T> {
    mkdirSync(userFolder("STATE"), { recursive: true });
    return withLock(join(this.path, "locks"), work, waiting);
  }

  /** The one that was active last comes first. */
  runs(): RecordedRun[] {
    const names = existsSync(this.#runs) ? readdirSync(this.#runs).filter((name) => name.endsWith(".json")) : [];
    return names
      .flatMap((name) => readStoredIfWhole(RECORD, join(this.#runs, name)) ?? [])
      .sort((one, other) => lastActive(other) - lastActive(one));
  }

  save(run: RecordedRun): void {
    writeStored(RECORD, this.fileOf(run, "json"), run, { fsync: false });
  }

  forget(run: Pick<RecordedRun, "id">): void {
    for (const ending of ["index", "json"] as const) rmSync(this.fileOf(run, ending), { force: true });
  }

  /** A run's record, or the copy of git's index that it has until it ends. */
  fileOf({ id }: Pick<RecordedRun, "id">, ending: "json" | "index"): string {
    mkdirSync(this.#runs, { recursive: true, mode: 0o700 });
    return join(this.#runs, `${id}.${ending}`);
  }
}
