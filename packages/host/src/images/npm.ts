import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { clip, printable, tolerate } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";

export const NPM_QUIET = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"];

/** The variables that the user's own .npmrc refers to, as in `_authToken=${REGISTRY_TOKEN}`. */
function namedInNpmrc(): RegExp[] {
  try {
    const text = readFileSync(join(homedir(), ".npmrc"), "utf8");
    return [...text.matchAll(/\$\{(\w+)\??\}/g)].map(([, name]) => new RegExp(`^${name}$`));
  } catch (error) {
    return tolerate("ENOENT", "ENOTDIR", "EACCES")(error) ?? [];
  }
}

/**
 * Has this machine's npm download packages for Linux, and run none of their scripts. Gives what it said if it failed.
 * `folder` must be Postern's own, since npm reads the .npmrc there.
 */
export async function npmInstall(args: string[], folder: string, signal: AbortSignal): Promise<string | undefined> {
  const inherit = [VARIABLES.npm, VARIABLES.network, ...namedInNpmrc()];
  const all = ["install", "--ignore-scripts", "--os=linux", ...NPM_QUIET, ...args];
  const { failure, stderr } = await runProgram("npm", all, { cwd: folder, inherit, signal });
  signal.throwIfAborted();
  return failure && printable(clip((stderr || failure).split("\n", 3).join("; "), 400));
}
