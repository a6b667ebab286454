import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { clip, PosternError, printable, quote } from "@postern/protocol";
import { runProgram } from "@postern/system";
import { BUNDLE_DIR, nativeAddons } from "./installation.ts";

const TRIAL_MS = 120_000;

/** The libraries that these programs load, the loader among them. Static programs and scripts have none. */
export async function sharedLibraries(programs: string[]): Promise<string[]> {
  const { stdout } = await runProgram("ldd", programs, { inherit: [/^LD_LIBRARY_PATH$/], timeout: 60_000 });
  const paths = [...stdout.matchAll(/^\s+(?:\S+ => )?(\/.+) \(0x/gm)].map((match) => match[1] as string);
  return [...new Set(paths)];
}

/** One library of each name, the earliest: a process loads a name once, and its addons get the program's copy. */
export const firstOfEachName = (paths: string[]): string[] =>
  paths.filter((path, at) => paths.findIndex((other) => basename(other) === basename(path)) === at);
const UNUSED_FOR_MS = 30 * 24 * 60 * 60 * 1000;
const GUEST_SCRIPTS = ["guest.cjs", "start-guest.cjs", "ssh-proxy.cjs", "probe.cjs"];

function refuse(node: string, fault: string): never {
  const wayOut = "use an official Linux build of Node, on glibc 2.28 or later (2.34 on Arm)";
  throw new PosternError("unsupported", `${quote(node)} cannot serve as the guest's Node (${fault}): ${wayOut}`);
}

function prune(cache: string): void {
  for (const name of fs.readdirSync(cache).filter((entry) => entry.startsWith("runtime-"))) {
    const stats = fs.statSync(join(cache, name), { throwIfNoEntry: false });
    if (stats && Date.now() - stats.mtimeMs > UNUSED_FOR_MS) fs.rmSync(join(cache, name), { recursive: true });
  }
}

/**
 * The copy must start with its own loader, and take both addons. That fails on an old glibc, or on a mix of two. It then
 * compiles the guest.
 */
async function tryOut(folder: string, node: string): Promise<void> {
  const script = `for (const name of ["koffi", "pty"]) process.dlopen({ exports: {} }, "./native/" + name + ".node");
    require("./start-guest.cjs").writeCode()`;
  const args = ["--library-path", "lib", "./postern-guest", "--eval", script];
  const tried = await runProgram(join(folder, "lib/ld.so"), args, { cwd: folder, from: {}, timeout: TRIAL_MS });
  if (!tried.failure) return;
  const said = /^.*\berror\b.*$/im.exec(tried.stderr)?.[0] ?? tried.failure;
  refuse(node, `its copy does not run: ${printable(clip(said, 300))}`);
}

/** Copies Node, its libraries, the addons and the guest into `folder`, which must exist. */
async function fillRuntime(folder: string, node: string): Promise<void> {
  const shareable = (process.config.variables as Record<string, unknown>).node_builtin_shareable_builtins;
  const split = Array.isArray(shareable) && !shareable.some((path) => String(path).includes("undici"));
  if (node === process.execPath && split) refuse(node, "it loads parts of itself from other files");
  const { koffi, pty } = nativeAddons();
  const libraries = firstOfEachName(await sharedLibraries([node, koffi, pty]));
  const loader = libraries.find((path) => basename(path).startsWith("ld-linux"));
  if (!loader) refuse(node, "it is not linked against glibc");
  const files = [
    [node, "postern-guest"],
    [koffi, "native/koffi.node"],
    [pty, "native/pty.node"],
    ...libraries.map((path) => [path, path === loader ? "lib/ld.so" : `lib/${basename(path)}`]),
    ...GUEST_SCRIPTS.map((name) => [join(BUNDLE_DIR, name), name]),
  ] as [string, string][];
  for (const part of ["lib", "native"]) {
    fs.mkdirSync(join(folder, part), { recursive: true });
    fs.chmodSync(join(folder, part), 0o755);
  }
  for (const [source, name] of files) {
    fs.copyFileSync(source, join(folder, name), fs.constants.COPYFILE_FICLONE);
    fs.chmodSync(join(folder, name), 0o755);
  }
  await tryOut(folder, node);
}

/** Makes `folder` appear whole, from what `fill` puts in the folder that it gets. Of several watchers, the first wins. */
export async function placeRuntime(folder: string, fill: (staging: string) => Promise<string>): Promise<void> {
  fs.mkdirSync(dirname(folder), { recursive: true });
  prune(dirname(folder));
  const staging = fs.mkdtempSync(`${folder}.`);
  try {
    fs.chmodSync(staging, 0o755);
    fs.renameSync(await fill(staging), folder);
  } catch (error) {
    if (!fs.existsSync(join(folder, "guest.cjs"))) throw error;
  } finally {
    fs.rmSync(staging, { recursive: true, force: true });
  }
}

export const assembleRuntime = (folder: string, node: string): Promise<void> =>
  placeRuntime(folder, (staging) => fillRuntime(staging, node).then(() => staging));
