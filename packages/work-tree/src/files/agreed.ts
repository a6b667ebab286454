import { join } from "node:path";
import { LineLog } from "../history/line-log.ts";
import { UNKNOWN_STAMP } from "./entry.ts";
import type { Intent } from "./side.ts";
import { childOf, nameOf, parentOf, type TreePath } from "./tree-path.ts";
import { isFolder, type Version } from "./verdict.ts";

const FORMAT = { what: "the list of a copy's files", version: 1 };
const NAMES_A_LINE = 1000;
/** The log is written afresh when it has this many lines of changes more than half its names. */
const SPARE_LINES = 200;

/**
 * One path as both sides had it when they last agreed, with the stamps by which each is known unread. A folder outside
 * the dependencies has its inodes for stamps.
 */
export interface Agreed {
  user: Version;
  copy: Version;
  userStamp: number;
  copyStamp: number;
  /** `masked`: the copy lacks the user's secrets. `omitted`: the folder is too large, and each side has its own. */
  note?: "masked" | "omitted" | undefined;
  children?: Map<string, Agreed> | undefined;
}

type Row = [
  name: string,
  user?: Version,
  userStamp?: number,
  copyStamp?: number,
  copy?: Version,
  note?: Agreed["note"],
];
export type SideName = "user" | "copy";
type Line = [folder: TreePath, ...Row[]] | { side?: SideName; intent?: Intent };

function rowOf(name: string, agreed: Agreed | undefined): Row {
  if (!agreed) return [name];
  const { user, copy, userStamp, copyStamp, note } = agreed;
  if (note) return [name, user, userStamp, copyStamp, copy, note];
  return user === copy ? [name, user, userStamp, copyStamp] : [name, user, userStamp, copyStamp, copy];
}

/** What the user's folder and a copy last agreed on. It is a log, so a kill loses no step. */
export class AgreedTree {
  readonly top: Agreed = { user: "folder", copy: "folder", userStamp: 0, copyStamp: 0, children: new Map() };
  /** The replacement that a killed process left half done. */
  readonly unfinished: { side: SideName; intent: Intent } | undefined;
  /** The paths that have had a note since it was opened. */
  readonly noted = new Set<TreePath>();
  readonly #log: LineLog<Line>;
  #rows = 0;
  #lines = 0;
  #intentEnded = false;
  #unwritten: [TreePath, ...Row[]] | undefined;

  constructor(folder: string) {
    this.#log = new LineLog(FORMAT, join(folder, "agreed.jsonl"));
    for (const line of this.#log.read()) {
      this.#lines++;
      if (!Array.isArray(line)) {
        this.unfinished = line.side && line.intent && { side: line.side, intent: line.intent };
        continue;
      }
      const parent = this.get(line[0]);
      for (const [name, user, userStamp = UNKNOWN_STAMP, copyStamp = UNKNOWN_STAMP, copy, note] of line.slice(
        1,
      ) as Row[]) {
        if (note) this.noted.add(childOf(line[0], name));
        this.#put(parent, name, user === undefined ? user : { user, copy: copy ?? user, userStamp, copyStamp, note });
      }
    }
  }

  get(path: TreePath): Agreed | undefined {
    return path ? this.get(parentOf(path))?.children?.get(nameOf(path)) : this.top;
  }

  /** A folder that stays one keeps its children. The change is stored by the next `flush` at the latest. */
  set(path: TreePath, agreed: Agreed | undefined): void {
    const [folder, name] = [parentOf(path), nameOf(path)];
    this.#put(this.get(folder), name, agreed);
    if (agreed?.note) this.noted.add(path);
    if (this.#unwritten?.[0] !== folder || this.#unwritten.length > NAMES_A_LINE) this.flush();
    this.#unwritten ??= [folder];
    this.#unwritten.push(rowOf(name, agreed));
  }

  /** The user's files that the copy lacks `whole`, or has without their secrets. */
  masked(): { path: TreePath; whole: boolean }[] {
    return [...this.noted].flatMap((path) => {
      const node = this.get(path);
      return node?.note === "masked" ? { path, whole: !node.copy } : [];
    });
  }

  /** The folders beneath one, and then that one. */
  folders(path = "", node = this.top, found: TreePath[] = []): TreePath[] {
    node.children?.forEach((child, name) => {
      if (child.children) this.folders(childOf(path, name), child, found);
    });
    found.push(path);
    return found;
  }

  /** An intent ends the one before it. The last one's end is stored by `compact`: to recover a finished one does nothing. */
  journal(side: SideName, intent: Intent | undefined): void {
    this.#intentEnded = !intent;
    if (!intent) return;
    this.flush();
    this.#append({ side, intent });
  }

  flush(): void {
    if (this.#unwritten) this.#append(this.#unwritten);
    this.#unwritten = undefined;
  }

  /** Forgets everything, so that no absence on either side reads as a deletion. */
  clear(): void {
    this.top.children?.clear();
    this.#unwritten = undefined;
    this.#rewrite();
  }

  /** Drops the lines that later ones have outdated, once they are many. */
  compact(): void {
    this.flush();
    if (this.#intentEnded) this.#append({});
    this.#intentEnded = false;
    if (this.#lines > SPARE_LINES + this.#rows / 2) this.#rewrite();
  }

  close(): void {
    this.#log.close();
  }

  #put(parent: Agreed | undefined, name: string, agreed: Agreed | undefined): void {
    const before = parent?.children?.get(name);
    this.#rows += Number(agreed !== undefined) - Number(before !== undefined);
    if (!agreed) return void parent?.children?.delete(name);
    if (isFolder(agreed.user) && !agreed.note) agreed.children = before?.children ?? new Map();
    parent?.children?.set(name, agreed);
  }

  #append(line: Line): void {
    this.#log.append(line);
    this.#lines++;
  }

  #rewrite(): void {
    [this.#rows, this.#lines] = [0, 0];
    this.#log.rewrite(this.#linesOf("", this.top));
  }

  *#linesOf(path: TreePath, { children = new Map() }: Agreed): Generator<Line> {
    const rows = [...children].map(([name, agreed]) => rowOf(name, agreed));
    this.#rows += rows.length;
    for (; rows.length > 0; this.#lines++) yield [path, ...rows.splice(0, NAMES_A_LINE)];
    for (const [name, child] of children) if (child.children) yield* this.#linesOf(childOf(path, name), child);
  }
}
