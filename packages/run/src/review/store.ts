import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fateOf, type ProcessIdentity } from "@postern/host";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { userFolder } from "@postern/settings";
import { type GitPosition, type History, Objects } from "@postern/work-tree";
import { withLock } from "./lock.ts";

export const VERSION = 1;

/** A run that was recorded. It has a snapshot from before it, and one from after it once it has ended. */
export interface RecordedRun {
  version: number;
  id: string;
  name?: string | undefined;
  /** The agent or the program, without arguments, which may hold secrets. */
  command: string;
  workspace: string;
  /** The folder that was recorded: the work tree, or the private checkout of `branch`. */
  tree: string;
  branch?: string | undefined;
  /** In the journal. */
  session?: string;
  process?: ProcessIdentity | undefined;
  startedAt: number;
  before: string;
  /** Found before the run, so never one that the run made. */
  gitDir?: string | undefined;
  position?: GitPosition | undefined;
  endedAt?: number;
  after?: string;
  history?: History | undefined;
  /** Its process died, and another recorded the end. */
  killed?: boolean;
  /** Its closing lines. */
  summary?: string[];
}

export const snapshotsFolder = (): string => join(userFolder("STATE"), "snapshots");

export const isRunning = (run: RecordedRun): boolean => !run.after && fateOf(run.process) === "alive";
export const lastActive = (run: RecordedRun): number => run.endedAt ?? run.startedAt;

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
  locked<T>(work: () => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    mkdirSync(userFolder("STATE"), { recursive: true });
    return withLock(join(this.path, "locks"), work, signal);
  }

  /** The one that was active last comes first. */
  runs(): RecordedRun[] {
    const names = existsSync(this.#runs) ? readdirSync(this.#runs).filter((name) => name.endsWith(".json")) : [];
    return names.flatMap((name) => this.#read(name) ?? []).sort((one, other) => lastActive(other) - lastActive(one));
  }

  save(run: RecordedRun): void {
    const file = this.fileOf(run, "json");
    writeFileSync(`${file}.new`, JSON.stringify(run), { mode: 0o600 });
    renameSync(`${file}.new`, file);
  }

  forget(run: Pick<RecordedRun, "id">): void {
    for (const ending of ["index", "json"] as const) rmSync(this.fileOf(run, ending), { force: true });
  }

  /** A run's record, or the copy of git's index that it has until it ends. */
  fileOf({ id }: Pick<RecordedRun, "id">, ending: "json" | "index"): string {
    mkdirSync(this.#runs, { recursive: true, mode: 0o700 });
    return join(this.#runs, `${id}.${ending}`);
  }

  #read(name: string): RecordedRun | undefined {
    const file = join(this.#runs, name);
    let run: RecordedRun;
    try {
      run = JSON.parse(readFileSync(file, "utf8"));
    } catch (error) {
      // It has just expired, or a power cut left it empty.
      if (codeOf(error) === "ENOENT" || error instanceof SyntaxError) return undefined;
      throw error;
    }
    if (run.version === VERSION) return run;
    throw new PosternError("unsupported", `${quote(file)} is from a newer Postern: upgrade, or delete that file`);
  }
}
