import { openSync } from "node:fs";
import { basename, dirname } from "node:path";
import { type Attributes, Destination } from "./destination.ts";
import { type Location, openLocation } from "./location.ts";
import { openPlain } from "./pack.ts";

function split(location: Location): [folder: Location, name: string] {
  const { root, names } = location;
  const name = names.at(-1);
  return name === undefined
    ? [{ root: dirname(root), names }, basename(root)]
    : [{ ...location, names: names.slice(0, -1) }, name];
}

/** A descriptor for reading, which the caller closes. */
export function openFile(location: Location): number {
  if (location.names.length === 0) return openSync(location.root, "r");
  const [parent, name] = split(location);
  const folder = openLocation(parent);
  try {
    return folder.at(name, openPlain);
  } finally {
    folder.close();
  }
}

/** Saves a file whole or not at all, and in place of a link rather than through it. */
export async function saveFile(location: Location, attributes: Attributes, content: AsyncIterable<Uint8Array>) {
  const [parent, name] = split(location);
  const destination = new Destination(parent);
  try {
    await destination.file([name], attributes, content);
  } finally {
    destination.close();
  }
}
