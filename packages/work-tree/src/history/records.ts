import { existsSync, rmdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, debugFailure, PosternError, quote, tolerate } from "@postern/protocol";
import { folderLabel } from "@postern/settings";
import {
  fateOf,
  makeOwnFolder,
  namesIn,
  type ProcessIdentity,
  readStoredIfWhole,
  type StoredFormat,
  shareOwner,
  userFolder,
  withLock,
  writeStored,
} from "@postern/system";
import * as z from "zod/mini";
import { ChangeLog } from "./change-log.ts";
import type { History } from "./git-history.ts";
import type { SnapshotPair } from "./snapshots.ts";

/** Each kind has a share of its own, so that a flood of one pushes out none of another. */
const KEPT = { agent: 20, run: 20, request: 200 };
const KEPT_MS = 14 * 24 * 60 * 60 * 1000;
/** What the records of format 1 share. */
const SNAPSHOT_FOLDERS = ["objects", "git"];

/** What one run, or one request and those that overlapped it, changed on the user's disk. */
export interface RecordedRun {
  id: string;
  kind: keyof typeof KEPT;
  name?: string | undefined;
  /** The agent or the program, without arguments, which may hold secrets. */
  command: string;
  workspace: string;
  /** The folder that was changed: the work tree, or the private checkout of `branch`. */
  tree: string;
  branch?: string | undefined;
  /** The folder of the copy that it worked in. */
  copy?: string | undefined;
  /** The private git folder that has the checkout of `branch`. */
  checkout?: string | undefined;
  /** In the journal. */
  session?: string | undefined;
  process?: ProcessIdentity | undefined;
  startedAt: number;
  endedAt?: number | undefined;
  histories: History[];
  /** Its process died, and another recorded the end. */
  killed?: boolean | undefined;
  /** It was asked to keep no record. This one only stops `undo` from taking an earlier run for the last. */
  unrecorded?: boolean | undefined;
  /** Its closing lines. */
  summary?: string[] | undefined;
  /** For a record of format 1, which has whole snapshots in place of a list of changes. */
  snapshots?: SnapshotPair | undefined;
}

const FORMAT: StoredFormat<RecordedRun> = {
  what: "the record of a run",
  version: 2,
  schema: z.looseObject({
    id: z.string().check(z.regex(/^\w+$/)),
    kind: z.enum(["agent", "run", "request"]),
    command: z.string(),
    workspace: z.string(),
    tree: z.string(),
    startedAt: z.number(),
    histories: z.array(z.custom<History>()),
  }),
  migrations: {
    1: ({ before, after, gitDir, position, history, ...rest }) => ({
      ...rest,
      kind: "agent",
      histories: history ? [{ gitDir, ...history }] : [],
      snapshots: { before, after, gitDir, position },
    }),
  },
};

export const recordsFolder = (): string => join(userFolder("STATE"), "snapshots");

export const lastActive = (run: RecordedRun): number => run.endedAt ?? run.startedAt;

/** One work tree's recorded runs, and the work that waits for the user. It holds secrets, so only they can enter it. */
export class Records {
  readonly path: string;

  static of(workspace: string): Records {
    return new Records(join(recordsFolder(), folderLabel(workspace)));
  }

  static all(): Records[] {
    const paths = namesIn(recordsFolder()).map((name) => join(recordsFolder(), name));
    return paths
      .filter((path) => statSync(path, { throwIfNoEntry: false })?.isDirectory())
      .map((path) => new Records(path));
  }

  constructor(path: string) {
    this.path = path;
  }

  /** `undo` and `apply` work in here, one at a time. */
  async locked<T>(work: () => T | Promise<T>): Promise<T> {
    try {
      makeOwnFolder(this.path);
      return await withLock(join(this.path, "locks"), work);
    } catch (error) {
      if (!["ENOSPC", "EDQUOT"].includes(codeOf(error) ?? "")) throw error;
      throw new PosternError(
        "denied",
        `the disk with ${quote(this.path)} is full: free some space, and run this again`,
      );
    }
  }

  /** The one that was active last comes first. */
  runs(): RecordedRun[] {
    const ids = namesIn(join(this.path, "runs")).flatMap((name) => /^(\w+)\.json$/.exec(name)?.[1] ?? []);
    return ids.flatMap((id) => this.read(id) ?? []).sort((one, other) => lastActive(other) - lastActive(one));
  }

  read(id: string): RecordedRun | undefined {
    return readStoredIfWhole(FORMAT, `${this.folderOf(id)}.json`);
  }

  save(run: RecordedRun): void {
    makeOwnFolder(join(this.path, "runs"));
    writeStored(FORMAT, `${this.folderOf(run.id)}.json`, run, { fsync: false });
    shareOwner(`${this.folderOf(run.id)}.json`);
  }

  folderOf(id: string): string {
    return join(this.path, "runs", id);
  }

  changesOf({ id, snapshots }: Pick<RecordedRun, "id" | "snapshots">): ChangeLog {
    return new ChangeLog(this.folderOf(id), snapshots && join(this.path, "objects"));
  }

  /** Has a file for each copy or checkout, and repository, with refs that are held. */
  get heldFolder(): string {
    return join(this.path, "held");
  }

  /** What one copy has held or kept aside. */
  waitingIn(name: string): ChangeLog {
    return new ChangeLog(join(this.path, "waiting", name));
  }

  /** What every copy has. */
  waiting(): ChangeLog[] {
    return namesIn(join(this.path, "waiting")).map((name) => this.waitingIn(name));
  }

  /** Deletes these runs with their contents. Work that waits stays. Returns whether nothing is left. */
  forget(runs: RecordedRun[]): boolean {
    const remove = (path: string) => rmSync(path, { recursive: true, force: true });
    for (const { id } of runs)
      for (const ending of ["", ".index", ".held", ".json"]) remove(this.folderOf(id) + ending);
    const shared = SNAPSHOT_FOLDERS.map((name) => join(this.path, name)).filter(existsSync);
    if (shared.length > 0 && !this.runs().some(({ snapshots }) => snapshots)) shared.forEach(remove);
    try {
      for (const name of ["runs", "waiting", "held", "locks"])
        if (existsSync(join(this.path, name))) rmdirSync(join(this.path, name));
      remove(this.path);
      return true;
    } catch (error) {
      return tolerate("ENOTEMPTY", "ENOENT")(error) ?? false;
    }
  }

  /** Forgets the runs that are too old, or too many. */
  expire(): void {
    const places = { agent: 0, run: 0, request: 0 };
    const isOld = (run: RecordedRun) => Date.now() - lastActive(run) > KEPT_MS;
    const expired = this.runs().filter(
      (run) => (++places[run.kind] > KEPT[run.kind] || isOld(run)) && (run.endedAt || (isOld(run) && !run.copy)),
    );
    if (expired.length > 0) this.forget(expired);
  }
}

/** In every work tree, so that one that is never used again does not keep its secrets for good. */
export function expireRecords(): void {
  for (const records of Records.all()) {
    try {
      records.expire();
    } catch (error) {
      debugFailure("expiring records")(error);
    }
  }
}

const isGoing = (run: RecordedRun): boolean => !run.endedAt && fateOf(run.process) !== "dead";

/** The records of each work tree that has a run, for `postern prune`. */
export const listRecords = () =>
  Records.all().flatMap((records) => {
    const { path } = records;
    const runs = records.runs();
    if (!runs[0]) return [];
    return {
      path,
      workspace: runs[0].workspace,
      runs: runs.length,
      /** What `removeRecords` takes away. */
      folders: ["runs", ...SNAPSHOT_FOLDERS].map((name) => join(path, name)).filter(existsSync),
      lastUsed: lastActive(runs[0]),
      inUse: runs.some(isGoing),
    };
  });

/** Removes a work tree's recorded runs, unless one is still going. Returns whether it did. */
export function removeRecords(path: string): boolean {
  const records = new Records(path);
  const runs = records.runs();
  if (runs.some(isGoing)) return false;
  records.forget(runs);
  return true;
}
