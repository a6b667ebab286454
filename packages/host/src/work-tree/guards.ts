import { lstatSync, type Stats } from "node:fs";
import { dirname, join, relative } from "node:path";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import type { Profile, Settings } from "@postern/settings";
import { hiddenPaths, isWithin, plainHidden, realPath, waypoints } from "@postern/settings";
import type { Cover } from "@postern/work-tree";
import type { Guard } from "../policy/host-facts.ts";
import { ignoresCase, otherSpellings } from "./spellings.ts";

/** Each spelling is a mount. */
const MOST_SPELLINGS = 256;

function look(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    return debugFailure("looking at a guarded path")(error);
  }
}

const parentsOf = (path: string): string[] =>
  dirname(path) === "." ? [] : [...parentsOf(dirname(path)), dirname(path)];

const passesALink = (path: string): boolean => Boolean(look(path)?.isSymbolicLink()) || realPath(path) !== path;

function refuseLinks(path: string, wayOut: string): void {
  if (!passesALink(path)) return;
  const message = `${quote(path)} is or passes through a link, which a sandbox could swap: ${wayOut}`;
  throw new PosternError("invalid_config", message);
}

function guardOn(tree: string, path: string, kind: Guard["kind"], rest: Partial<Guard> = {}): Guard | [] {
  const stats = look(join(tree, path));
  if (!stats || (rest.optional && passesALink(join(tree, path)))) return [];
  if (passesALink(join(tree, path))) {
    throw new PosternError("denied", `${quote(path)} in the work tree has become a link: remove the link`);
  }
  return { path, kind, folder: stats.isDirectory(), inode: stats.ino, ...rest };
}

/** A mount lies on one spelling of a name, so where case is ignored each of the others needs its own. */
function inEverySpelling(tree: string, guard: Guard): Guard {
  if (!ignoresCase(tree, guard.path)) return guard;
  const spellings = guard.optional ? [] : otherSpellings(guard.path, MOST_SPELLINGS);
  if (spellings) return { ...guard, spellings };
  const fault = `${quote(guard.path)} cannot be kept from a sandbox in every spelling, and this disk ignores letter case`;
  throw new PosternError("denied", `${fault}: give it a path of up to 8 letters, or move it out of the work tree`);
}

export interface GuardsParts {
  settings: Settings;
  profiles: Profile[];
  /** The folder of Postern's own package. */
  installation: string;
  notice(message: string): void;
}

/** The mounts that keep parts of the work tree from a sandbox. */
export class Guards {
  readonly #workspace: string;
  /** Postern's config file and its own installation, where they lie in the work tree. */
  readonly #readOnly: string[];
  readonly #profiles: Profile[];

  constructor(workspace: string, { settings, profiles, installation, notice }: GuardsParts) {
    this.#workspace = workspace;
    this.#profiles = profiles;
    const config = waypoints(settings.configFile ?? "/").filter((path) => isWithin(workspace, path));
    for (const path of config) refuseLinks(path, "give --config the file's real path");
    this.#readOnly = config.slice(-1).map((path) => relative(workspace, path));
    // The host loads its own code as it goes.
    const own = realPath(installation);
    if (isWithin(workspace, own) && relative(workspace, own).split("/").includes("node_modules")) {
      this.#readOnly.push(relative(workspace, own));
      const effect = `${quote(relative(workspace, own))} is read-only inside and \`npm ci\` fails there`;
      notice(`Postern itself is installed in this work tree, so ${effect}: install it globally instead`);
    }
    for (const path of profiles.flatMap(({ hide }) => plainHidden(hide))) {
      refuseLinks(join(workspace, path), "hide what the link points to instead");
    }
  }

  /** Throws `denied` for a glob that no sandbox could start with. */
  async check(): Promise<void> {
    for (const { hide } of this.#profiles) await hiddenPaths(this.#workspace, hide);
  }

  /** The guards for one sandbox in `tree`, parents first. Throws `denied` when one could only be mounted through a link. */
  async forProfile(profile: Profile, tree: string, covers: Cover[]): Promise<Guard[]> {
    const hidden = (await hiddenPaths(tree, profile.hide)).flatMap((path) => guardOn(tree, path, "hide"));
    const config = tree === this.#workspace ? this.#readOnly : [];
    const covered = [
      ...config.flatMap((path) => (look(join(tree, path)) ? guardOn(tree, path, "readOnly") : this.#missing(path))),
      ...covers.flatMap(({ path, source, writable, vital }) =>
        guardOn(tree, path, writable ? "replace" : "readOnly", { source, optional: !vital }),
      ),
    ].filter(({ source }) => source || !profile.readOnlyWorkspace);
    const all = [...hidden, ...covered];
    const isUnder = (guards: Guard[], path: string) => guards.some((other) => isWithin(other.path, path));
    const pins = (profile.readOnlyWorkspace ? [] : all)
      .toSorted((one, other) => Number(one.optional ?? false) - Number(other.optional ?? false))
      .flatMap(({ path, optional }) =>
        parentsOf(path).flatMap((parent) => (isUnder(all, parent) ? [] : guardOn(tree, parent, "pin", { optional }))),
      );
    const byPath = new Map<string, Guard>();
    for (const guard of [...all, ...pins]) {
      if (!byPath.has(guard.path) && !isUnder(hidden, dirname(guard.path))) byPath.set(guard.path, guard);
    }
    return [...byPath.values()]
      .map((guard) => inEverySpelling(tree, guard))
      .sort((one, other) => one.path.length - other.path.length);
  }

  /** With its folder gone too, nothing of the user's would read it. */
  #missing(path: string): [] {
    if (!look(join(this.#workspace, dirname(path)))) return [];
    throw new PosternError("denied", `${quote(path)} has gone from the work tree: restart the watcher to guard anew`);
  }
}

/** A guarded path that the host has replaced since. The kernel drops a sandbox's mount when that happens. */
export const replacedGuard = (tree: string, guards: Guard[]): string | undefined =>
  guards.find(({ path, inode, optional }) => !optional && look(join(tree, path))?.ino !== inode)?.path;
