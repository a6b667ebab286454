import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { PosternError } from "@postern/protocol";

const findPackage = (name: string, from: string): string | undefined =>
  createRequire(join(from, "-"))
    .resolve.paths(name)
    ?.map((folder) => join(folder, name))
    .find((folder) => existsSync(folder));

/** An application that has bundled this code still needs the installed package, for the guest. */
function bundleFolder(): string {
  const own = typeof __dirname === "string" ? __dirname : dirname(resolve(process.argv[1] ?? "-"));
  const installed = existsSync(join(own, "guest.cjs")) ? undefined : findPackage("postern", own);
  return installed ? join(installed, "dist") : own;
}

/** The folder of Postern's build, which has every chunk, and the guest, directly in it. */
export const BUNDLE_DIR = bundleFolder();

/** Differs for any two builds, whose guests may not speak the same protocol. */
export const buildId = (): string => readFileSync(join(BUNDLE_DIR, "build-id"), "utf8");

/** The part of the build that runs in a container. */
export const bundleFiles = (): string[] =>
  readdirSync(BUNDLE_DIR)
    .filter((name) => /\.c?js$|^package\.json$|^build-id$/.test(name))
    .map((name) => join(BUNDLE_DIR, name));

function packageFolder(name: string, from: string): string {
  const found = findPackage(name, from);
  if (found) return found;
  throw new PosternError("unsupported", `${name} is not installed: install postern with its optional dependencies`);
}

/** The guest's two native addons for this machine: beside the bundle in an image, otherwise in their packages. */
export function nativeAddons(
  from = BUNDLE_DIR,
  { platform, arch }: { platform: string; arch: string } = process,
): { koffi: string; pty: string } {
  const bundled = { koffi: join(from, "native/koffi.node"), pty: join(from, "native/pty.node") };
  if (existsSync(bundled.koffi)) return bundled;
  const binary = (wrapper: string, name: string) => packageFolder(name, realpathSync(packageFolder(wrapper, from)));
  return {
    koffi: join(binary("koffi", `@koromix/koffi-${platform}-${arch}`), `${platform}_${arch}/koffi.node`),
    pty: join(binary("@lydell/node-pty", `@lydell/node-pty-${platform}-${arch}`), "pty.node"),
  };
}
