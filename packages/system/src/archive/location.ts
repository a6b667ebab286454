import { OpenFolder } from "../open-folder.ts";

/** Each level of a tree holds a descriptor while it is worked on. */
export const MAX_DEPTH = 200;

/** A path in two parts. Only `root`, which the user chose, may lead through links. A string is all root. */
export interface Location {
  root: string;
  names: string[];
  /** A sandbox may be changing what lies under `root` meanwhile. */
  hostile?: boolean | undefined;
}

export const locationOf = (path: string | Location): Location =>
  typeof path === "string" ? { root: path, names: [] } : path;

/** `prepare` gets the place of each of the names before it is entered. */
export const openLocation = (
  { root, names, hostile = false }: Location,
  prepare?: (place: string) => void,
): OpenFolder =>
  OpenFolder.open(root, { hostile }).descend(names, (parent, name) => {
    if (prepare) parent.at(name, prepare);
    return parent.enter(name);
  });
