// A root of this machine's own programs. It starts empty and is given what is listed here, so all else is absent.
import * as fs from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { DEFAULT_PATH, tolerate } from "@postern/protocol";
import { isCredentialsFile, isLoginFile, isWithin, PathChecker } from "@postern/system";
import type { Root } from "./roots.ts";

export const HOST_IMAGE = "host";

const words = (text: string) => text.split(/\s+/);

/** Taken as any other installation is, since a machine's owner keeps settings, data and projects here too. */
const SYSTEM_PREFIXES = ["/usr", "/usr/local"];
const SYSTEM = words("/bin /sbin /lib /lib32 /lib64 /nix/store");
/** What programs need of /etc, none of which is a place for a password or a key. */
const ETC = words(`alternatives ld.so.cache os-release debian_version protocols services mime.types terminfo inputrc
  fonts crypto-policies maven/m2.conf maven/logging ssl/openssl.cnf ssl/cert.pem ssl/ca-bundle.pem
  ssl/certs/ca-certificates.crt ssl/certs/java/cacerts pki/tls/openssl.cnf pki/tls/cert.pem pki/tls/certs/ca-bundle.crt
  pki/java/cacerts`);
const ETC_BY_VERSION = /^java(-\d+-openjdk)?$/;
/** No toolchain is here, or a drive of Windows is. */
const NO_TOOLCHAIN = /^\/([^/]*$|(etc|proc|sys|dev)\/|mnt\/[a-z]\/)/;

const PROGRAM_FOLDER = /^(s?bin|shims)$/;
/** The parts of an installation, beside its programs. Its settings, logins and caches go by other names. */
const INSTALLED =
  /^(s?bin|shims|lib(32|64|exec)?|include|share|boot|plugins|versions?|installs|tools|\w+env\.d|pyvenv\.cfg|Cellar|opt|[\w-]+-linux-gnu)$/;
/** Go and a JDK, which have these, need all of their folder. */
const WHOLE_INSTALLATION = ["pkg/tool", "lib/jvm.cfg"];
/** A folder with one of these is somebody's home, as that of the user who ran sudo is. */
const OF_A_HOME = words(".profile .bashrc .zshrc .ssh");
const PLACE_VARIABLE = /_(HOME|ROOT|DIR)$|^GOROOT$/;

/** This machine's own would name services that a sandbox cannot reach. */
const NSSWITCH = "passwd: files\ngroup: files\nhosts: files dns\n";

/** The outcome, or undefined for a path that this user cannot follow. */
function ifReachable<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    return tolerate("ENOENT", "ENOTDIR", "EACCES", "ELOOP")(error);
  }
}

const realOf = (path: string) => (fs.existsSync(path) ? fs.realpathSync.native(path) : undefined);
const entriesOf = (folder: string) => ifReachable(() => fs.readdirSync(folder, { withFileTypes: true })) ?? [];

function isProgram(path: string): boolean {
  const stats = ifReachable(() => fs.statSync(path));
  return Boolean(stats?.isFile() && stats.mode & 0o111);
}

/** Chooses paths of this machine, each to be at its own place, with the links that lead there. */
class Selection {
  readonly paths = new Set<string>();
  readonly links = new Map<string, string>();
  /** The tops of the installations that it has parts of. */
  readonly prefixes = new Set<string>();
  readonly #home: string;
  /** Where programs keep the user's data, keyrings among it. */
  readonly #data: string[];
  readonly #closed: string[];
  readonly #searched = new Set<string>();
  readonly #checker = new PathChecker();

  constructor(home: string, data: string[], closed: string[]) {
    this.#home = realOf(home) ?? home;
    this.#data = data.flatMap((path) => realOf(path) ?? []);
    this.#closed = closed.flatMap((path) => realOf(path) ?? []);
  }

  has(real: string): boolean {
    for (const path of this.paths) if (isWithin(path, real)) return true;
    return false;
  }

  /** Takes all of a path but what is closed. */
  add(path: string): void {
    const real = this.#allowed(path);
    if (!real) return;
    this.#addLinks(path);
    if (this.has(real) || real === this.#home) return;
    if (![this.#home, ...this.#closed].some((closed) => isWithin(real, closed))) this.paths.add(real);
    else for (const entry of entriesOf(real)) this.#addEntry(real, entry);
  }

  /** Takes a folder of programs, what is installed with them, and the programs that its links lead to. */
  addPrograms(path: string): string | undefined {
    const folder = this.#allowed(path);
    if (!folder || NO_TOOLCHAIN.test(folder) || this.#isHome(folder)) return undefined;
    this.#addLinks(path);
    if (this.#searched.has(folder)) return folder;
    this.#searched.add(folder);
    const entries = entriesOf(folder);
    if (!this.has(folder)) this.#addToolchain(folder, entries);
    for (const entry of entries) if (entry.isSymbolicLink()) this.#addLinked(join(folder, entry.name));
    return folder;
  }

  addInstallation(prefix: string): void {
    this.prefixes.add(prefix);
    if (WHOLE_INSTALLATION.some((part) => fs.existsSync(join(prefix, part)))) this.add(prefix);
    else for (const entry of entriesOf(prefix)) if (INSTALLED.test(entry.name)) this.#addEntry(prefix, entry);
  }

  #isHome(folder: string): boolean {
    const isMarked = OF_A_HOME.some((name) => fs.existsSync(join(folder, name)));
    return isMarked || isWithin(folder, this.#home) || dirname(folder) === "/home";
  }

  /** These hold all kinds of a user's things, under the names that an installation's parts have. */
  #isPersonal(prefix: string): boolean {
    const holdsData = this.#data.some((data) => data === prefix || dirname(data) === prefix);
    return holdsData || basename(prefix) === ".local" || this.#isHome(prefix);
  }

  /** The real path, unless that is missing or closed, or a sandbox has a say in where it leads. */
  #allowed(path: string): string | undefined {
    const real = realOf(path);
    const isClosed = !real || this.#closed.some((closed) => isWithin(closed, real)) || this.#checker.entrance(path);
    return isClosed ? undefined : real;
  }

  #addToolchain(folder: string, entries: fs.Dirent[]): void {
    if (PROGRAM_FOLDER.test(basename(folder))) {
      const isPersonal = this.#isPersonal(dirname(folder));
      for (const { name } of entries.filter((entry) => !entry.isSymbolicLink())) {
        const mayBePrivate = isPersonal || isLoginFile(name) || isCredentialsFile(name);
        const path = join(folder, name);
        if (name.startsWith(".") || (mayBePrivate && !isProgram(path))) this.#closed.push(path);
      }
      this.add(folder);
      if (!isPersonal) this.addInstallation(dirname(folder));
    } else {
      // A folder of another name may hold anything beside its programs.
      const programs = entries.filter(({ name }) => !name.startsWith(".") && isProgram(join(folder, name)));
      for (const entry of programs) this.#addEntry(folder, entry);
      if (!this.#isPersonal(folder)) this.addInstallation(folder);
    }
  }

  #addEntry(folder: string, entry: fs.Dirent): void {
    const path = join(folder, entry.name);
    if (entry.isSymbolicLink()) this.links.set(path, fs.readlinkSync(path));
    else this.add(path);
  }

  #addLinks(path: string): void {
    if (path === "/" || fs.realpathSync.native(path) === path) return;
    this.#addLinks(dirname(path));
    const place = join(fs.realpathSync.native(dirname(path)), basename(path));
    if (this.links.has(place) || !fs.lstatSync(place).isSymbolicLink()) return;
    const target = fs.readlinkSync(place);
    this.links.set(place, target);
    const next = resolve(dirname(place), target);
    if (fs.existsSync(next)) this.#addLinks(next);
  }

  #addLinked(link: string): void {
    const real = ifReachable(() => fs.realpathSync.native(link));
    if (!real || this.has(real) || !isProgram(real) || !this.#allowed(link)) return;
    const packages = /^.*?\/node_modules(?=\/)/.exec(real)?.[0];
    if (packages) this.add(packages);
    else if (PROGRAM_FOLDER.test(basename(dirname(real)))) this.addPrograms(dirname(real));
    this.add(link);
  }
}

/** The programs of rustup only start those of a toolchain, which it keeps in a folder of its own. */
function addRustup(selection: Selection, folders: string[], rustup: string): Record<string, string> {
  if (!folders.some((folder) => fs.existsSync(join(folder, "rustup")))) return {};
  selection.add(rustup);
  return { RUSTUP_HOME: rustup };
}

function makeFolder(path: string): void {
  if (fs.existsSync(path)) return;
  makeFolder(dirname(path));
  fs.mkdirSync(path);
  fs.chmodSync(path, 0o755);
}

/** The system's programs and the toolchains on the user's PATH, without anything in `closed`. */
export function hostRoot(env: NodeJS.ProcessEnv, home: string, closed: string[]): Root {
  const versioned = entriesOf("/etc").flatMap(({ name }) => (ETC_BY_VERSION.test(name) ? name : []));
  const passwords = versioned.map((name) => `/etc/${name}/management/jmxremote.password`);
  const data = [".local/share", env.XDG_DATA_HOME || []].flat().map((path) => resolve(home, path));
  const selection = new Selection(home, data, [...closed, ...passwords]);
  for (const prefix of SYSTEM_PREFIXES) selection.addInstallation(realOf(prefix) ?? prefix);
  for (const path of [...SYSTEM, ...[...ETC, ...versioned].map((name) => `/etc/${name}`)]) selection.add(path);
  const searched = `${env.PATH ?? ""}:${DEFAULT_PATH}`.split(":").filter((path) => isAbsolute(path));
  const folders = [...new Set(searched.flatMap((path) => selection.addPrograms(resolve(path)) ?? []))];
  const rustup = addRustup(selection, folders, resolve(home, env.RUSTUP_HOME || ".rustup"));
  const places = Object.entries(env).flatMap(([name, value = ""]) => {
    const real = PLACE_VARIABLE.test(name) && isAbsolute(value) && realOf(value);
    return real && (selection.prefixes.has(real) || selection.has(real)) ? [[name, real]] : [];
  });
  const links = [...selection.links].filter(([path]) => !selection.has(path));
  return {
    id: JSON.stringify([links, NSSWITCH]),
    env: { ...Object.fromEntries(places), ...rustup, PATH: folders.join(":") },
    mounts: [...selection.paths]
      .filter((path) => !selection.has(dirname(path)))
      .map((path) => ({ source: path, target: path, readOnly: true })),
    async fill(rootfs) {
      for (const path of ["/etc/nsswitch.conf", ...links.map(([path]) => path)]) makeFolder(dirname(rootfs + path));
      fs.writeFileSync(`${rootfs}/etc/nsswitch.conf`, NSSWITCH);
      fs.chmodSync(`${rootfs}/etc/nsswitch.conf`, 0o644);
      for (const [path, target] of links) fs.symlinkSync(target, rootfs + path);
    },
  };
}
