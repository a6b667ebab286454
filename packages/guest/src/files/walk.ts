import { type Dirent, readdirSync } from "node:fs";
import { relative } from "node:path";
import { codeOf } from "@postern/protocol";
import { GONE } from "@postern/system";
import ignore, { type Ignore } from "ignore";
import { smallText } from "../small-files.ts";
import { READ_FLAGS } from "./contents.ts";

/** One ignore file, and the folder that its patterns start from. */
interface Layer {
  folder: string;
  rules: Ignore;
}

const newRules = () => ignore({ ignorecase: false, allowRelativePaths: true });

function layerFrom(folder: string, name: string): Layer[] {
  const text = smallText(`${folder}/${name}`, READ_FLAGS);
  return text ? [{ folder, rules: newRules().add(text) }] : [];
}

/** As in git, the deepest file that has an opinion decides. A folder's place ends in a slash. */
function isIgnored(layers: Layer[], place: string): boolean {
  for (const { folder, rules } of layers) {
    const { ignored, unignored } = rules.test(place.slice(folder.length + 1));
    if (ignored || unignored) return ignored;
  }
  return false;
}

/** The rules inside `place`, deepest first. A layer that ignores the folder itself must not hide all that is in it. */
function entering(layers: Layer[], place: string): Layer[] {
  const outer = layers.map(({ folder, rules }) => {
    const path = `${place.slice(folder.length + 1)}/`;
    if (!rules.ignores(path)) return { folder, rules };
    return {
      folder,
      rules: newRules()
        .add(rules)
        .add(`!/${path.replace(/[\\*?[\]]/g, "\\$&")}`),
    };
  });
  return [...layerFrom(place, ".gitignore"), ...layerFrom(place, ".git/info/exclude"), ...outer];
}

/** What a search or a watch looks at. */
export interface Tree {
  /** Where the request's path leads. */
  start: string;
  /** The root that holds it. Ignore files count from here down. */
  root: string;
  work: string;
  includeIgnored: boolean;
}

/** A place as launchers are told it: relative to the work tree, or else absolute. */
export const shownPath = ({ work }: Tree, place: string): string =>
  place.startsWith(`${work}/`) ? place.slice(work.length + 1) : place;

/** A folder, with the ignore rules that hold in it. */
export class FilteredFolder {
  /** Names are joined with a slash, so "/" itself is "". */
  readonly place: string;
  /** Undefined when nothing is ignored. */
  readonly #layers: Layer[] | undefined;

  static at({ root, start, includeIgnored }: Tree): FilteredFolder {
    const top = new FilteredFolder(root.replace(/^\/$/, ""), includeIgnored ? undefined : []);
    const names = relative(root, `${start}/`).split("/").filter(Boolean);
    return names.reduce((folder, name) => folder.enter(name), top);
  }

  private constructor(place: string, outer: Layer[] | undefined) {
    this.place = place;
    this.#layers = outer && entering(outer, place);
  }

  enter(name: string): FilteredFolder {
    return new FilteredFolder(`${this.place}/${name}`, this.#layers);
  }

  /** The files, links and folders that are not ignored, in sorted order. */
  entries(): Dirent[] {
    const counts = (entry: Dirent) =>
      entry.name !== ".git" &&
      (entry.isFile() || entry.isDirectory() || entry.isSymbolicLink()) &&
      !isIgnored(this.#layers ?? [], `${this.place}/${entry.name}${entry.isDirectory() ? "/" : ""}`);
    const entries = readdirSync(`${this.place}/`, { withFileTypes: true }).filter(counts);
    return entries.sort((one, other) => (one.name < other.name ? -1 : 1));
  }
}

export interface Walk extends Tree {
  /** Whether a folder, relative to `start`, is worth entering. */
  enters(folder: string): boolean;
  /** Is told of each folder beneath `start` that cannot be listed. */
  unreadable?(place: string): void;
}

/** The files and links beneath `start`, relative to it, each folder's in sorted order. It follows no link. */
export function walk({ enters, unreadable, ...tree }: Walk): Generator<string> {
  function* filesIn(folder: FilteredFolder, prefix: string): Generator<string> {
    let entries: Dirent[] = [];
    try {
      entries = folder.entries();
    } catch (error) {
      if (!prefix) throw error;
      if (!GONE.includes(codeOf(error) ?? "")) unreadable?.(folder.place);
    }
    for (const entry of entries) {
      const path = prefix + entry.name;
      if (!entry.isDirectory()) yield path;
      else if (enters(path)) yield* filesIn(folder.enter(entry.name), `${path}/`);
    }
  }
  return filesIn(FilteredFolder.at(tree), "");
}
