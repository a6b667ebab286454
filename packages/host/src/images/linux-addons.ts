import { cpSync } from "node:fs";
import { join } from "node:path";
import { PosternError } from "@postern/protocol";
import { BUNDLE_DIR, nativeAddons } from "../runtime/installation.ts";
import { withStaging } from "./build.ts";
import { npmInstall } from "./npm.ts";

/** The build writes this, with the two addons' versions. */
const MANIFEST = join(BUNDLE_DIR, "docker/package.json");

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
