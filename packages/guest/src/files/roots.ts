import { readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { HOME_DIR, tolerate } from "@postern/protocol";
import { isWithin } from "@postern/system";
import { type Places, realPlace } from "../command.ts";
import { pathFault, systemError } from "./failures.ts";
import type { Tree } from "./walk.ts";

const MAX_LINKS = 40;
const WAY_OUT = "stay inside the work tree, the home or a folder from tempDir, or open the sandbox with fileRoots";

function linkTarget(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch (error) {
    return tolerate("EINVAL", "ENOENT", "ENOTDIR", "EACCES")(error);
  }
}

/** Like realpath, for a path that need not exist: a dangling link counts as where it points. */
function withoutLinks(path: string, budget = { links: MAX_LINKS }): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    tolerate("ENOENT", "ENOTDIR", "EACCES")(error);
  }
  const parent = withoutLinks(dirname(path), budget);
  const place = join(parent, basename(path));
  const target = linkTarget(place);
  if (target === undefined) return place;
  if (budget.links-- === 0) throw systemError("ELOOP");
  return withoutLinks(resolve(parent, target), budget);
}

/** The folders that file operations may touch, and the one way from a launcher's path to a place in them. */
export class Roots {
  readonly #places: Places;
  /** As they were named, and as they really are. The first that holds a place is its root. */
  readonly #all: string[];

  constructor(places: Places, others: string[]) {
    this.#places = { ...places, work: realpathSync.native(places.work), home: realpathSync.native(places.home) };
    const named = others.map((path) => this.#placeOf(path));
    this.#all = [this.#places.work, this.#places.home, ...named.flatMap((place) => [withoutLinks(place), place])];
  }

  #rootOf(place: string): string | undefined {
    return this.#all.find((root) => isWithin(root, place));
  }

  /** Where `path` leads once every link is followed. Throws `path_refused` when that is outside. */
  follow(path: string): string {
    const place = withoutLinks(this.#named(path));
    if (!this.#rootOf(place)) throw pathFault("path_refused", path, `leads outside through a link: ${WAY_OUT}`);
    return place;
  }

  /** What `path` holds, if it is itself a link. */
  linkTarget(path: string): string | undefined {
    return linkTarget(this.#named(path));
  }

  /** What a search or a watch of `path` looks at. */
  tree({ path, includeIgnored }: { path: string; includeIgnored: boolean }): Tree {
    const start = this.follow(path);
    return { start, root: this.#rootOf(start) ?? start, work: this.#places.work, includeIgnored };
  }

  /** Like `follow`, for a file that is to be written. */
  file(path: string): string {
    if (path.endsWith("/")) throw pathFault("not_a_file", path, 'ends in "/": name a file');
    return this.follow(path);
  }

  /** The entry that `path` names, which may be a link, to be removed or renamed. */
  entry(path: string): string {
    const named = this.#named(path);
    const place = join(withoutLinks(dirname(named)), basename(named));
    if ([this.#places.work, this.#places.home].some((folder) => isWithin(place, folder))) {
      throw pathFault("path_refused", path, "is, or holds, the work tree or the home itself: name something in it");
    }
    if (place !== named && !this.#unlimited) {
      throw pathFault("path_refused", path, "leads through a link: give the real path, or name the link itself");
    }
    return place;
  }

  get #unlimited(): boolean {
    return this.#all.includes("/");
  }

  #placeOf(path: string): string {
    return realPlace(path, this.#places);
  }

  #named(path: string): string {
    if (path.split("/").includes("..") && !this.#unlimited) {
      throw pathFault("path_refused", path, `has "..": ${WAY_OUT}`);
    }
    if (/^~(\/|$)/.test(path)) {
      throw pathFault("path_refused", path, `starts with "~", which only a shell expands: use ${HOME_DIR}, or "./~"`);
    }
    const place = this.#placeOf(path);
    if (!this.#rootOf(place)) throw pathFault("path_refused", path, `is outside: ${WAY_OUT}`);
    return place;
  }
}
