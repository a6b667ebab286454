import { cpSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { clip, PosternError, printable, tolerate } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";
import { BUNDLE_DIR, nativeAddons } from "../runtime/installation.ts";
import { withStaging } from "./build.ts";

/** The build writes this, with the two addons' versions. */
const MANIFEST = join(BUNDLE_DIR, "docker/package.json");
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

async function fetchAddons(scratch: string, arch: string, signal: AbortSignal) {
  cpSync(MANIFEST, join(scratch, "package.json"));
  const said = await npmInstall(["--libc=glibc", `--cpu=${arch}`], scratch, signal);
  if (!said) return nativeAddons(scratch, { platform: "linux", arch });
  const message = `npm could not fetch the addons for Linux (${said}): try again where it can reach its registry`;
  throw new PosternError("engine_unavailable", message);
}

/** Puts the addons for Linux on `arch` in a copy of the bundle. On another kind of machine npm fetches them now. */
export const addLinuxAddons = (bundle: string, arch: string, signal: AbortSignal): Promise<void> =>
  withStaging(async (scratch) => {
    const installed = process.platform === "linux" && process.arch === arch;
    const addons = installed ? nativeAddons() : await fetchAddons(scratch, arch, signal);
    for (const [name, path] of Object.entries(addons)) cpSync(path, join(bundle, `native/${name}.node`));
  });
