import * as fs from "node:fs";
import { basename, join } from "node:path";
import { clip, PosternError, printable, quote } from "@postern/protocol";
import { runProgram } from "@postern/system";
import { bundleFiles, nativeAddons } from "./installation.ts";

const TRIAL_MS = 120_000;
const SHELL = "/bin/sh";

/** How a sandbox ends when the kernel kills its guest for want of memory, or its first process, which no command can. */
export const OUT_OF_MEMORY_EXIT = 137;

/**
 * The first process of a sandbox that has no engine to give it one. A shell reaps orphans while it waits, which Node does
 * not. The guest's stream comes as descriptor 3, since runc would copy stdin and stdout through itself. The shell keeps no
 * copy of it, since a command may trace this process, unlike the guest. The control group is gone once the OCI runtime
 * exits, so its count of kills is read here.
 */
const INIT_SCRIPT = `unset PWD SHLVL; "$@" <&3 >&3 3>&- & exec <&- >&- 3>&-; wait $!; ended=$?
[ $ended = ${OUT_OF_MEMORY_EXIT} ] || exit $ended
for counts in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  [ -r $counts ] && while read -r name count; do
    [ $name = oom_kill ] && [ $count != 0 ] && exit $ended
  done <$counts
done
exit 1
`;

/** The libraries that these programs load, the loader among them. Static programs and scripts have none. */
export async function sharedLibraries(programs: string[]): Promise<string[]> {
  const { stdout } = await runProgram("ldd", programs, { inherit: [/^LD_LIBRARY_PATH$/], timeout: 60_000 });
  const paths = [...stdout.matchAll(/^\s+(?:\S+ => )?(\/.+) \(0x/gm)].map((match) => match[1] as string);
  return [...new Set(paths)];
}

/** One library of each name, the earliest: a process loads a name once, and its addons get the program's copy. */
export const firstOfEachName = (paths: string[]): string[] =>
  paths.filter((path, at) => paths.findIndex((other) => basename(other) === basename(path)) === at);

function refuse(node: string, fault: string): never {
  const wayOut = "use an official Linux build of Node, on glibc 2.28 or later (2.34 on Arm)";
  throw new PosternError("unsupported", `${quote(node)} cannot serve as the guest's Node (${fault}): ${wayOut}`);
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

/** Copies Node, a shell, their libraries, the addons and the guest into `folder`, which must exist, and gives that. */
export async function assembleRuntime(folder: string, node: string): Promise<string> {
  const shareable = (process.config.variables as Record<string, unknown>).node_builtin_shareable_builtins;
  const split = Array.isArray(shareable) && !shareable.some((path) => String(path).includes("undici"));
  if (node === process.execPath && split) refuse(node, "it loads parts of itself from other files");
  const { koffi, pty } = nativeAddons();
  const libraries = firstOfEachName(await sharedLibraries([node, koffi, pty, SHELL]));
  const loader = libraries.find((path) => basename(path).startsWith("ld-linux"));
  if (!loader) refuse(node, "it is not linked against glibc");
  const files = [
    [node, "postern-guest"],
    [SHELL, "sh"],
    [koffi, "native/koffi.node"],
    [pty, "native/pty.node"],
    ...libraries.map((path) => [path, path === loader ? "lib/ld.so" : `lib/${basename(path)}`]),
    // Only the guest's scripts have this ending.
    ...bundleFiles().flatMap((path) => (path.endsWith(".cjs") ? [[path, basename(path)]] : [])),
  ] as [string, string][];
  for (const part of [".", "lib", "native"]) {
    fs.mkdirSync(join(folder, part), { recursive: true });
    fs.chmodSync(join(folder, part), 0o755);
  }
  for (const [source, name] of files) {
    fs.copyFileSync(source, join(folder, name), fs.constants.COPYFILE_FICLONE);
    fs.chmodSync(join(folder, name), 0o755);
  }
  fs.writeFileSync(join(folder, "init"), INIT_SCRIPT);
  fs.chmodSync(join(folder, "init"), 0o644);
  await tryOut(folder, node);
  return folder;
}
