import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { DEFAULT_PATH, type Hello, HOME_DIR, layVariables, type Spawn, type Variables } from "@postern/protocol";
import { fitLocale } from "./locales.ts";
import { quietNode, toolVariables } from "./tools.ts";

const USUAL_TERMINAL = "xterm-256color";
const TERMINFO_FOLDERS = ["/etc/terminfo", "/lib/terminfo", "/usr/lib/terminfo", "/usr/share/terminfo"];

/** `TERM` if the image or the home describes it, and otherwise the best xterm that it does. */
function knownTerminal({ TERM = "", HOME = "", TERMINFO = "", TERMINFO_DIRS = "" }: Variables): string {
  if (TERM === "" || TERM === "dumb") return TERM;
  const folders = [TERMINFO, join(HOME, ".terminfo"), ...TERMINFO_DIRS.split(":"), ...TERMINFO_FOLDERS].filter(Boolean);
  const isKnown = (name: string) => folders.some((folder) => existsSync(join(folder, name.charAt(0), name)));
  return [TERM, USUAL_TERMINAL, "xterm"].find(isKnown) ?? TERM;
}

/** The user's editor and pager, if the sandbox has them. */
function fitPrograms(wanted: Variables, searched: string): Variables {
  const has = (program = "") => searched.split(":").some((folder) => existsSync(resolve(folder, program)));
  const programs = Object.entries(wanted).filter(([name]) => ["EDITOR", "VISUAL", "PAGER"].includes(name));
  return Object.fromEntries(programs.filter(([, command]) => has(command.split(" ")[0])));
}

/** What a login would set, and what a read-only system calls for. */
const containerVariables = ({ preferences = {} }: Hello, image: Variables): Variables => ({
  USER: "user",
  LOGNAME: "user",
  SHELL: image.SHELL ?? (existsSync("/bin/bash") ? "/bin/bash" : "/bin/sh"),
  // Debian's pip refuses even --user without this. The system's packages are read-only anyway.
  PIP_BREAK_SYSTEM_PACKAGES: "1",
  // The image's npm cannot be updated, and its weekly check would only be reported as a refusal.
  NPM_CONFIG_UPDATE_NOTIFIER: "false",
  ...fitLocale(preferences, image),
  ...(preferences.TZ && { TZ: preferences.TZ }),
});

/** From the bottom: the image's variables, what makes it feel like the user's machine, and the host's settings. */
function inherited({ terminal, plain }: Spawn, hello: Hello, image: Variables, container: Variables): Variables {
  const tools = toolVariables(image, hello.home);
  return {
    ...layVariables(
      {
        ...image,
        ...tools,
        ...container,
        ...fitPrograms(hello.preferences ?? {}, tools.PATH ?? ""),
      },
      hello.env,
    ),
    HOME: hello.home,
    ...((terminal || plain) && { TERM: USUAL_TERMINAL }),
    ...(plain && { PAGER: "cat", GIT_PAGER: "cat" }),
  };
}

/** Gives each command's variables. Without `inherit` they are the request's own, with `HOME` and `PATH` where it has none. */
export function environmentsOf(hello: Hello): (spawn: Spawn) => Variables {
  // These rest on the image alone, which no command can change.
  const image: Variables = { PATH: DEFAULT_PATH, ...(process.env as Variables), ...hello.imageEnv };
  const container = hello.contained ? containerVariables(hello, image) : {};
  return (spawn) => {
    const env = spawn.inherit
      ? layVariables(inherited(spawn, hello, image, container), spawn.env)
      : { HOME: hello.home, PATH: process.env.PATH ?? DEFAULT_PATH, ...spawn.env };
    if (spawn.inherit) Object.assign(env, quietNode(env));
    if (env.HOME === HOME_DIR) env.HOME = hello.home;
    return spawn.inherit && spawn.terminal && hello.contained ? { ...env, TERM: knownTerminal(env) } : env;
  };
}
