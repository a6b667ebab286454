import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { DEFAULT_PATH, debugFailure, PosternError, quote, tolerate } from "@postern/protocol";
import { type Profile, shortHash } from "@postern/settings";
import { findProgram, runProgram, startProgram } from "@postern/system";
import { type Cgroups, isHybrid } from "./cgroups.ts";

type Started = ReturnType<typeof startProgram>;

/** crun starts sooner, and lets an ordinary user keep their number. */
const RUNTIMES = ["crun", "runc"];
const DELETE_MS = 20_000;

/** For how it reaches the user's systemd. */
const ENVIRONMENT = { inherit: [/^DBUS_SESSION_BUS_ADDRESS$/], env: { PATH: DEFAULT_PATH } };

/** Waits for the end of its stdin, and then removes every container that has a bundle in a folder. */
const REMOVE_ALL = `read -r _; folder=$1; shift
for bundle in "$folder"/*/; do [ -d "$bundle" ] && "$@" delete --force "$(basename "$bundle")"; done
rm -rf "$folder"`;

/** The kernel's switches against user namespaces: the value that restricts them, and what to do. */
const RESTRICTIONS = [
  ["kernel.unprivileged_userns_clone", "0", "run `sudo sysctl kernel.unprivileged_userns_clone=1`"],
  ["user.max_user_namespaces", "0", "run `sudo sysctl user.max_user_namespaces=15000`"],
  [
    "kernel.apparmor_restrict_unprivileged_userns",
    "1",
    "use the distribution's own runc or crun, whose AppArmor profile allows them, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
  ],
] as const;

function readSysctl(name: string): string | undefined {
  const file = `/proc/sys/${name.replaceAll(".", "/")}`;
  return existsSync(file) ? readFileSync(file, "utf8").trim() : undefined;
}

/** The cause and the way out of a start that failed with these words, where they are known. */
export function adviceFor(said: string, isRoot: boolean, sysctl = readSysctl): string | undefined {
  if (/hybrid mode/.test(said)) return "crun refuses a machine with both versions of control groups: use runc";
  const isOfNamespaces = /namespace|unshare|clone|nsexec/i.test(said);
  // AppArmor lets a user namespace be made, and refuses what is then done in it.
  const mayBeRestricted = !isRoot && (isOfNamespaces || /not permitted|permission denied/i.test(said));
  const found = mayBeRestricted && RESTRICTIONS.find(([name, value]) => sysctl(name) === value);
  if (found) return `this system restricts user namespaces (${found[0]} is ${found[1]}): ${found[2]}`;
  return isOfNamespaces ? "inside a container that may make no namespaces, use --runner docker" : undefined;
}

function locate(name: string): string | undefined {
  try {
    return findProgram(name);
  } catch (error) {
    return tolerate("ENOENT")(error);
  }
}

/** The program that the profiles name as their `runtime`, or else the first that is installed and can work here. */
export function findRuntime(profiles: Profile[]): string {
  const named = [...new Set(profiles.flatMap(({ runtime }) => runtime ?? []))];
  if (named.length > 1 || named.some((name) => !RUNTIMES.includes(basename(name)))) {
    const fault = `the native runner uses either runc or crun for all its sandboxes, and runtime is ${named.map(quote).join(" and ")}`;
    throw new PosternError("unsupported", `${fault}: name one of them, or use --runner docker`);
  }
  const wanted = named.length > 0 ? named : isHybrid() ? ["runc"] : RUNTIMES;
  for (const name of wanted) {
    // Debian has runc where an ordinary user's PATH does not look.
    const found = locate(name) ?? locate(join("/usr/sbin", name));
    if (found) return found;
  }
  throw new PosternError("engine_unavailable", `the native runner needs ${wanted.join(" or ")}: install that package`);
}

/** Runs containers on runc or crun, and sees to it that none outlasts this process. */
export class OciRuntime {
  readonly #program: string;
  readonly #flags: string[];
  readonly #label: string;
  /** Holds a bundle, named by its id, for each container that may exist. */
  readonly #bundles: string;
  #guard: Started | undefined;

  constructor(program: string, cgroups: Cgroups | undefined, state: string, label: string) {
    const folder = join(state, basename(program));
    this.#program = program;
    this.#flags = ["--root", join(folder, "containers"), ...(cgroups?.slice ? ["--systemd-cgroup"] : [])];
    this.#label = shortHash(label);
    this.#bundles = join(folder, "bundles", `${this.#label}-${this.newId()}`);
    mkdirSync(this.#bundles, { recursive: true, mode: 0o700 });
  }

  newId(): string {
    return randomBytes(8).toString("hex");
  }

  /** Removes what an earlier owner of the label left, if its guard was killed with it. */
  async removeAbandoned(): Promise<void> {
    const parent = dirname(this.#bundles);
    for (const folder of readdirSync(parent).map((name) => join(parent, name))) {
      if (folder === this.#bundles || !basename(folder).startsWith(this.#label)) continue;
      await runProgram("/bin/sh", this.#removingAll(folder), { ...ENVIRONMENT, timeout: DELETE_MS });
    }
  }

  /** The runtime's process, which ends with the container. That has its stderr and descriptor 3. */
  run(id: string, config: object): Started {
    const bundle = join(this.#bundles, id);
    mkdirSync(bundle, { recursive: true });
    writeFileSync(join(bundle, "config.json"), JSON.stringify(config));
    // Ctrl-C in the watcher's terminal is for the watcher.
    const apart = { ...ENVIRONMENT, detached: true };
    const args = [...this.#flags, "run", "--preserve-fds", "1", "--bundle", bundle, id];
    const child = startProgram(this.#program, args, { ...apart, stdio: ["ignore", "ignore", "pipe", "pipe"] });
    // A guest leaves when its stream closes, but a command could have stopped it.
    this.#guard ??= startProgram("/bin/sh", this.#removingAll(this.#bundles), {
      ...apart,
      stdio: ["pipe", "ignore", "ignore"],
    }).on("error", debugFailure("starting the sandboxes' guard"));
    return child;
  }

  /** Kills a container, and with it the runtime's process, which then removes it. */
  async kill(id: string): Promise<void> {
    await this.#order("kill", id, "KILL");
  }

  /** For a container whose runtime was killed. Gives whether it is sure to run no more. */
  delete(id: string): Promise<boolean> {
    return this.#order("delete", "--force", id);
  }

  /** For a container that is gone. */
  forget(id: string): void {
    rmSync(join(this.#bundles, id), { recursive: true, force: true });
  }

  /** The guard gets what is left. */
  close(): void {
    if (!existsSync(this.#bundles) || readdirSync(this.#bundles).length === 0) {
      this.#guard?.kill();
      rmSync(this.#bundles, { recursive: true, force: true });
    }
    this.#guard?.stdin?.destroy();
    this.#guard?.unref();
  }

  async #order(...args: string[]): Promise<boolean> {
    const options = { ...ENVIRONMENT, timeout: DELETE_MS };
    return !(await runProgram(this.#program, [...this.#flags, ...args], options)).failure;
  }

  #removingAll(folder: string): string[] {
    return ["-c", REMOVE_ALL, "postern-guard", folder, this.#program, ...this.#flags];
  }
}
