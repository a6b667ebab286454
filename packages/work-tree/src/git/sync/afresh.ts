import { InsideRefs } from "./inside-refs.ts";
import { ALTERNATES } from "./lent-files.ts";
import { type Agreed, nothingAgreed, type Pair, readAgreed } from "./pair.ts";

const FOLDERS = [".", "objects", "objects/info", "refs", "refs/heads", "refs/tags", "info", "hooks"];
const MADE_ANEW = ["HEAD", "index", "config", "config.lock", "commondir", "reftable"];

function isIntact({ inside }: Pair): boolean {
  const hasFiles = ["packed-refs", ALTERNATES].every((path) => inside.stat(path)?.isFile());
  return hasFiles && inside.stat("refs")?.isDirectory() === true && new InsideRefs(inside).get("HEAD") !== undefined;
}

/**
 * What the two sides last agreed on. A folder that is new, emptied or made anew says nothing about the user's
 * branches, least of all that they are deleted, so it starts with nothing agreed.
 */
export function agreedOrAfresh(pair: Pair): Agreed {
  const { inside } = pair;
  const agreed = isIntact(pair) && readAgreed(pair);
  if (agreed) return agreed;
  for (const name of FOLDERS) inside.makeFolder(name);
  for (const name of MADE_ANEW) inside.remove(name);
  if (!inside.stat("packed-refs")?.isFile()) inside.write("packed-refs", { bytes: "" });
  return nothingAgreed();
}
