import { closeSync, type Dirent, fstatSync, openSync, readdirSync, readFileSync } from "node:fs";
import { relative } from "node:path";
import { debugFailure } from "@postern/protocol";
import ignore, { type Ignore } from "ignore";
import { READ_FLAGS } from "./contents.ts";
import { isGone } from "./failures.ts";

const MAX_RULES_BYTES = 8 * 1024 * 1024;

/** One ignore file, and the folder that its patterns start from. */
interface Layer {
  folder: string;
  rules: Ignore;
}

const newRules = () => ignore({ ignorecase: false, allowRelativePaths: true });

function layerFrom(folder: string, name: string): Layer[] {
  let fd: number | undefined;
  try {
    fd = openSync(`${folder}/${name}`, READ_FLAGS);
    const stats = fstatSync(fd);
    if (!stats.isFile() || stats.size > MAX_RULES_BYTES) return [];
    return [{ folder, rules: newRules().add(readFileSync(fd, "utf8")) }];
  } catch (error) {
    return debugFailure("reading an ignore file")(error) ?? [];
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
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

export interface Walk {
  /** Ignore files count from here down. */
  root: string;
  start: string;
  includeIgnored: boolean;
  /** Whether a folder, relative to `start`, is worth entering. */
  enters(folder: string): boolean;
  /** Is told of each folder beneath `start` that cannot be listed. */
  unreadable?(place: string): void;
}

/** The files and links beneath `start`, relative to it, each folder's in sorted order. It follows no link. */
export function walk({ includeIgnored, enters, unreadable, ...places }: Walk): Generator<string> {
  // Names are joined with a slash, so "/" itself is "".
  const [root, start] = [places.root.replace(/^\/$/, ""), places.start.replace(/^\/$/, "")];
  const enter = includeIgnored ? () => [] : entering;

  function* filesIn(folder: string, layers: Layer[]): Generator<string> {
    let entries: Dirent[] = [];
    try {
      entries = readdirSync(`${folder}/`, { withFileTypes: true });
    } catch (error) {
      if (folder === start) throw error;
      if (!isGone(error)) unreadable?.(folder);
    }
    for (const entry of entries.sort((one, other) => (one.name < other.name ? -1 : 1))) {
      const place = `${folder}/${entry.name}`;
      const path = place.slice(start.length + 1);
      if (entry.name === ".git") continue;
      if (entry.isDirectory()) {
        if (enters(path) && !isIgnored(layers, `${place}/`)) yield* filesIn(place, enter(layers, place));
      } else if ((entry.isFile() || entry.isSymbolicLink()) && !isIgnored(layers, place)) yield path;
    }
  }

  let place = root;
  let layers = enter([], root);
  for (const name of relative(places.root, places.start).split("/").filter(Boolean)) {
    place += `/${name}`;
    layers = enter(layers, place);
  }
  return filesIn(start, layers);
}
