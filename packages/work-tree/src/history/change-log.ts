import { rmSync } from "node:fs";
import { join } from "node:path";
import { type Entry, versionOf } from "../files/entry.ts";
import type { TreePath } from "../files/tree-path.ts";
import { LineLog } from "./line-log.ts";
import { Objects } from "./objects.ts";

const FORMAT = { what: "a list of changes", version: 1 };

/** One path before and after a sandbox. A side is absent where the path was. */
export interface Change {
  path: TreePath;
  before?: (Entry & { leftOut?: string | undefined }) | undefined;
  after?: (Entry & { leftOut?: string | undefined }) | undefined;
  /** For a change that has not come home: why it waits. */
  waits?: Waiting | undefined;
}

export interface Waiting {
  /** `dropped`: the user has given it up, and its copy has yet to hear of that. */
  state: "held" | "conflict" | "dropped";
  reason: string;
  /** The record of the run that made it. */
  run?: string | undefined;
  /** The file's stamp in the copy. */
  stamp?: number | undefined;
}

/** A folder whose mode nothing records. */
export const FOLDER: Entry = { kind: "folder", mode: 0o755, size: 0 };

export const isSame = (one: Entry | undefined, other: Entry | undefined): boolean =>
  versionOf(one) === versionOf(other);

/** Each folder comes just before what is in it. The changes of one path keep their order. */
export function inTreeOrder(changes: Change[]): Change[] {
  const sortable = changes.map((change) => ({ key: change.path.replaceAll("/", "\0"), change }));
  return sortable.sort((one, other) => +(one.key > other.key) - +(one.key < other.key)).map(({ change }) => change);
}

/** Changes by their paths, with the contents that they need. A path has several if the user changed it in between. */
export class ChangeLog {
  readonly folder: string;
  readonly objects: Objects;
  readonly #log: LineLog<[TreePath, ...Omit<Change, "path">[]]>;
  readonly #changes = new Map<TreePath, Change[]>();

  constructor(folder: string, objects = join(folder, "objects")) {
    this.folder = folder;
    this.objects = new Objects(objects);
    this.#log = new LineLog(FORMAT, join(folder, "changes.jsonl"));
    this.reload();
  }

  get isEmpty(): boolean {
    return this.#changes.size === 0;
  }

  /** No other process has added to it since it was read. */
  get isCurrent(): boolean {
    return this.#log.isCurrent;
  }

  /** Reads what another process has added. Returns whether there was any. */
  reload(): boolean {
    if (this.isCurrent) return false;
    this.#changes.clear();
    for (const [path, ...changes] of this.#log.read()) {
      if (changes.length === 0) this.#changes.delete(path);
      else
        this.#changes.set(
          path,
          changes.map((change) => ({ ...change, path })),
        );
    }
    return true;
  }

  /** The oldest first. */
  of(path: TreePath): Change[] {
    return this.#changes.get(path) ?? [];
  }

  all(): Change[] {
    return inTreeOrder([...this.#changes.values()].flat());
  }

  set(path: TreePath, changes: Change[]): void {
    this.#log.append([path, ...changes.map(({ path: _, ...change }) => change)]);
    if (changes.length === 0) this.#changes.delete(path);
    else this.#changes.set(path, changes);
  }

  /** Joins a change to the one that it goes on from, so that only the first and the last version are kept. */
  add(change: Change): void {
    const earlier = this.of(change.path);
    const last = earlier.at(-1);
    // The same start twice means that the first change never took place.
    const joins = last && (isSame(last.after, change.before) || isSame(last.before, change.before));
    const joined = joins ? { ...change, before: last.before } : change;
    this.set(change.path, [
      ...earlier.slice(0, joins ? -1 : undefined),
      ...(isSame(joined.before, joined.after) ? [] : [joined]),
    ]);
  }

  /** Deletes the contents that no change needs, and the whole folder when there is no change. */
  tidy(): void {
    this.close();
    this.reload();
    if (this.isEmpty) rmSync(this.folder, { recursive: true, force: true });
    else this.objects.keepOnly(this.all().flatMap(({ before, after }) => [before?.id, after?.id]));
  }

  close(): void {
    this.#log.close();
  }
}
