import { realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { tolerate } from "@postern/protocol";

/** Code, in which `@` means nothing, or else an import, which ends before a sentence's punctuation. */
const CODE_OR_IMPORT = /^ *(```|~~~)[\s\S]*?^ *\1|`[^`\n]*`|(?<=^|\s)@((?:\\ |\S)*[^\s.,;:!?)])/gm;

/** A file on this machine, and its path in a sandbox's home. */
export interface Placed {
  source: string;
  path: string;
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch (error) {
    return tolerate("ENOENT", "ENOTDIR", "EACCES", "ELOOP", "ENAMETOOLONG", "ERR_INVALID_ARG_VALUE")(error) ?? false;
  }
}

/**
 * The files that instructions bring in with `@PATH`. Each keeps its place in the home. One from elsewhere goes into
 * the agent's `folder`, and the text then names it there.
 */
export function importsIn(text: string, { source, path }: Placed, folder: string): { text: string; imports: Placed[] } {
  const imports: Placed[] = [];
  const rewritten = text.replace(CODE_OR_IMPORT, (whole, _fence, written?: string) => {
    if (!written) return whole;
    const named = written.replaceAll("\\ ", " ");
    const inHome = named.startsWith("~/");
    const bases = inHome ? [homedir()] : [dirname(source), dirname(realpathSync(source))];
    const found = bases.map((base) => resolve(base, inHome ? named.slice(2) : named)).find(isFile);
    if (!found) return whole;
    const usual = inHome ? relative(homedir(), found) : join(dirname(path), named);
    const stays = !isAbsolute(named) && !usual.startsWith("../");
    const place = stays ? usual : join(folder, "imported", realpathSync(found));
    imports.push({ source: found, path: place });
    return stays ? whole : `@./${relative(dirname(path), place).replaceAll(" ", "\\ ")}`;
  });
  return { text: rewritten, imports };
}
