import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { decodeText, PosternError, quote } from "@postern/protocol";
import { holdsCredential, PathChecker } from "@postern/system";
import { load } from "../files.ts";

/** Where the user's home is, for a proxy in a container that has their files at their own paths. */
const HOME_VARIABLE = "POSTERN_USER_HOME";

/** What goes in the `Authorization` header. */
export interface Login {
  prefix: string;
  value: string;
}

/** A place that a package manager fetches from. */
export interface Source {
  /** With no login and no query. */
  url: string;
  login?: Login | undefined;
  /** The URL beneath which the login goes, if that is not `url`. */
  scope?: string;
  /** Paths beneath `url` where a POST only asks something. */
  posts?: string[];
}

/** One package manager's way to its packages. Only `sources` holds secrets. */
export interface Registries {
  sources: Source[];
  /** Rules for the tool's public hosts, which have no login and no private address. */
  open?: string[];
  /** They point the tool in a sandbox at the sources. */
  variables?: Record<string, string>;
  /** The same, with what no variable can say, by path in a home. */
  files?: Record<string, string>;
}

export const basic = (user: string, password: string): Login => ({
  prefix: "Basic ",
  value: Buffer.from(`${user}:${password}`).toString("base64"),
});

/** Reads a user's own variables and files for their package managers, and remembers which it has read. */
export class UserSettings {
  readonly env: NodeJS.ProcessEnv;
  readonly home: string;
  readonly filesRead = new Set<string>();
  readonly variablesRead = new Set<string>();
  /** What a container needs to be told, to find the same files. */
  readonly places: Record<string, string>;
  /** The settings whose URLs cannot be shown to a sandbox. */
  readonly unusable: string[] = [];

  constructor(env: NodeJS.ProcessEnv) {
    this.env = env;
    this.home = env[HOME_VARIABLE] || env.HOME || homedir();
    this.places = { [HOME_VARIABLE]: this.home };
  }

  variable(name: string): string | undefined {
    const value = this.env[name] || undefined;
    if (value) this.variablesRead.add(name);
    return value;
  }

  /** The path in a variable, or else the usual one in the home. A relative one would be in the work tree. */
  path(variable: string, inHome: string): string {
    const given = this.variable(variable);
    return given && isAbsolute(given) ? given : join(this.home, inHome);
  }

  /** Undefined for a file that is not there. Throws for one that a sandbox has a say in, or that cannot be parsed. */
  async read<T>(path: string | undefined, parse: (text: string) => T): Promise<T | undefined> {
    if (!path || !isAbsolute(path) || path === "/dev/null" || !existsSync(path)) return undefined;
    const subject = `the settings file ${quote(path)}`;
    if (new PathChecker().entrance(path)) {
      const message = `${subject} lies where a sandbox can write: move it, or allow the registry's host instead`;
      throw new PosternError("invalid_config", message);
    }
    this.filesRead.add(path);
    return load(subject, path, (bytes) => {
      try {
        return parse(decodeText(bytes));
      } catch {
        // A parser's message may quote the file.
        throw new Error("has a fault in its syntax or encoding: mend it");
      }
    });
  }

  /** None for a URL that is not the web's, and for one with a token in its path, which `unusable` then names. */
  source(address: string, setting: string): Source[] {
    if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) return [];
    const { origin, pathname, username, password } = new URL(address);
    if (holdsCredential(pathname, this.env) || /\$%7B|\*|\/(?=\w*\d)\w{20}/.test(pathname)) {
      this.unusable.push(setting);
      return [];
    }
    const { unescape: decoded } = process.getBuiltinModule("querystring");
    const login = username || password ? basic(decoded(username), decoded(password)) : undefined;
    return [{ url: origin + pathname, login }];
  }

  /** The sources, of which each that has no login gets its host's from `.netrc`. */
  async withNetrc(sources: Source[]): Promise<Source[]> {
    if (sources.every(({ login }) => login)) return sources;
    const entries = await this.read(this.path("NETRC", ".netrc"), (text) =>
      text.replace(/^\s*#.*/gm, "").split(/(?<=^|\s)(?=machine\s|default\s)/),
    );
    const field = (entry: string, name: string) =>
      new RegExp(`(?:^|\\s)${name}\\s+(?:"([^"]*)"|(\\S+))`).exec(entry)?.slice(1).join("");
    return sources.map((source) => {
      const { host, hostname } = new URL(source.url);
      const entry = entries?.find((one) => [host, hostname].includes(field(one, "machine") ?? "")) ?? "";
      const password = field(entry, "password");
      return source.login || !password ? source : { ...source, login: basic(field(entry, "login") ?? "", password) };
    });
  }
}
