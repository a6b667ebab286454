import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { DEFAULT_PATH, PosternError } from "@postern/protocol";
import { runProgram } from "@postern/system";
import type { Engine } from "../engine/engine.ts";
import { sharedLibraries } from "../runtime/assemble-runtime.ts";
import { importFolder, withStaging } from "./build.ts";

// A watcher in this image needs ldd, to put its runtime together.
const PROGRAMS = ["bash", "git", "curl", "ssh", "ssh-add", "env", "ldd", "busybox"];
// Ordinary work needs these, and busybox lacks them or has poor ones.
const TOOLS = ["less", "tput", "nohup", "flock", "install", "comm", "join", "split"];
// Copied only when there is no busybox to provide them.
const BASICS =
  `sh awk basename cat chmod cp cut date dirname echo false find grep head id ln ls mkdir mktemp mv printf pwd
  readlink rm rmdir sed sleep sort stty tail tar tee test touch tr true uname vi wc whoami xargs`.split(/\s+/);
// Loaded by name at run time, or by programs that were built for an older C library.
const UNLISTED_LIBRARIES = ["librt.so.1", "libdl.so.2", "libpthread.so.0", "libutil.so.1", "libnss_files.so.2"];
const DATA = [
  "/usr/share/git-core",
  "/usr/lib/git-core",
  "/usr/libexec/git-core",
  "/usr/lib/terminfo",
  "/usr/lib/locale/C.utf8",
  "/etc/ssl/certs/ca-certificates.crt",
];

const locate = (name: string): string | undefined =>
  DEFAULT_PATH.split(":")
    .reverse()
    .map((folder) => join(folder, name))
    .find((path) => fs.existsSync(path));

/** A root filesystem being put together in a folder. */
class Root {
  readonly folder: string;
  readonly #signal: AbortSignal;

  constructor(folder: string, signal: AbortSignal) {
    this.#signal = signal;
    this.folder = folder;
    for (const name of ["bin", "sbin", "lib", "lib64"]) {
      fs.mkdirSync(join(this.folder, "usr", name), { recursive: true });
      fs.symlinkSync(`usr/${name}`, join(this.folder, name));
    }
    for (const name of ["etc", "tmp", "root"]) fs.mkdirSync(join(this.folder, name));
    fs.chmodSync(join(this.folder, "tmp"), 0o1777);
    fs.writeFileSync(join(this.folder, "etc/passwd"), "root:x:0:0:root:/root:/bin/sh\n");
    fs.writeFileSync(join(this.folder, "etc/group"), "root:x:0:\n");
  }

  async copy(source: string, target = source): Promise<void> {
    if (!fs.existsSync(source) || this.#has(target)) return;
    const options = { recursive: true, verbatimSymlinks: true, filter: () => !this.#signal.aborted };
    await fs.promises.cp(fs.realpathSync(source), join(this.folder, target), options);
    this.#signal.throwIfAborted();
  }

  link(name: string, to: string): void {
    if (!this.#has(`usr/bin/${name}`)) fs.symlinkSync(to, join(this.folder, "usr/bin", name));
  }

  #has(path: string): boolean {
    return fs.lstatSync(join(this.folder, path), { throwIfNoEntry: false }) !== undefined;
  }
}

async function fill(root: Root): Promise<void> {
  const busybox = locate("busybox");
  const programs = [...PROGRAMS, ...TOOLS, ...(busybox ? [] : BASICS)].flatMap((name) => locate(name) ?? []);
  for (const path of programs) await root.copy(path, `/usr/bin/${basename(path)}`);
  await root.copy(process.execPath, "/usr/bin/node");
  // The guest reads Node's version here.
  const header = "include/node/node_version.h";
  await root.copy(join(dirname(process.execPath), "..", header), `/usr/${header}`);
  const nodeLibraries = join(dirname(process.execPath), "../lib");
  const npm = join(nodeLibraries, "node_modules/npm");
  await root.copy(npm, "/usr/lib/node_modules/npm");
  for (const name of fs.existsSync(npm) ? ["npm", "npx"] : [])
    root.link(name, `../lib/node_modules/npm/bin/${name}-cli.js`);
  for (const path of DATA) await root.copy(path);
  if (busybox) {
    const { failure, stdout } = await runProgram(busybox, ["--list"]);
    if (failure) throw new PosternError("engine_unavailable", `${failure}: mend it, or pass --image`);
    for (const applet of stdout.split("\n")) root.link(applet, "busybox");
  }
  // Debian's git calls its editor and its pager by these names.
  root.link("editor", "vi");
  root.link("pager", "less");

  const gitHelpers = DATA.map((folder) => join(folder, "git-remote-http")).filter((path) => fs.existsSync(path));
  const libraries = await sharedLibraries([process.execPath, ...programs, ...gitHelpers]);
  const libc = libraries.find((path) => basename(path).startsWith("libc.so")) ?? "/lib/libc.so";
  for (const path of [...libraries, ...UNLISTED_LIBRARIES.map((name) => join(dirname(libc), name))]) {
    // A Node that brings libraries of its own looks for them in its own `../lib`.
    await root.copy(path, join(path, "..") === nodeLibraries ? `/usr/lib/${basename(path)}` : path);
  }
}

/** Imports an image of this machine's own Node, npm, bash, git, curl, ssh and busybox, for when none can be pulled. */
export async function importMachineImage(engine: Engine, name: string, comment = ""): Promise<void> {
  if (process.platform !== "linux") {
    throw new PosternError("engine_unavailable", `image ${name} can be built offline only on Linux: pass --image`);
  }
  engine.notice(`building image ${name} from this machine's own programs`);
  await withStaging(async (folder) => {
    await fill(new Root(folder, engine.signal));
    await importFolder(engine, folder, name, comment);
  });
}
