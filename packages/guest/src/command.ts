import { accessSync, constants, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import {
  codeOf,
  debugFailure,
  type Hello,
  HOME_DIR,
  PosternError,
  quote,
  type Spawn,
  type Variables,
  WORK_DIR,
} from "@postern/protocol";
import { isWithin } from "@postern/system";
import { startOf } from "./small-files.ts";

export interface Command {
  /** Where `file` was found. */
  path: string;
  file: string;
  args: string[];
  /** Each is NAME=VALUE. */
  env: string[];
  cwd: string;
}

export type Places = Pick<Hello, "work" | "home" | "workPath">;

/** Where a path that a launcher wrote is for this guest. A relative one starts at the work tree. */
export function realPlace(path: string, { work, home, workPath = WORK_DIR }: Places): string {
  if (!path.startsWith("/")) return resolve(work, path);
  const whole = resolve(path);
  const within = (folder: string) => isWithin(folder, whole);
  // On the local runner a launcher may also use the real names, which `pwd` shows it.
  if (within(work) || within(home)) return whole;
  for (const top of [WORK_DIR, workPath]) if (within(top)) return work + whole.slice(top.length);
  if (within(HOME_DIR)) return home + whole.slice(HOME_DIR.length);
  return whole;
}

function inspect(path: string): "missing" | "unreachable" | "forbidden" | "folder" | "program" {
  let isFolder: boolean;
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return "missing";
    isFolder = stats.isDirectory();
  } catch (error) {
    return codeOf(error) === "EACCES" ? "unreachable" : "missing";
  }
  try {
    accessSync(path, constants.X_OK);
    return isFolder ? "folder" : "program";
  } catch (error) {
    return debugFailure("checking a program")(error) ?? "forbidden";
  }
}

/** The outermost folder on the way to an unreachable path that this user cannot enter. */
const closedFolder = (path: string): string => (inspect(path) === "unreachable" ? closedFolder(dirname(path)) : path);

/** Why a sandbox would not see a program that its image has at one of these paths, and the way out. */
function whyUnseen(paths: string[], hello: Hello): string | undefined {
  if (!hello.contained) return undefined;
  const wayOut = "have the image install it elsewhere, such as under /usr/local";
  const reasons = paths.flatMap((path) => {
    const has = `if the image has it in ${quote(dirname(path))}`;
    if (isWithin(HOME_DIR, path)) return `${has}, the sandbox's own home covers that: ${wayOut}`;
    if (inspect(path) !== "unreachable") return [];
    const closed = quote(closedFolder(path));
    return `${has}, ${closed} is closed to the sandbox's user: ${wayOut}, or open that folder there with chmod a+rx`;
  });
  return reasons.length > 0 ? reasons.join("; and ") : undefined;
}

const onImagePath = (file: string, { imageEnv }: Hello): string[] =>
  (imageEnv?.PATH ?? process.env.PATH ?? "").split(":").map((folder) => resolve("/", folder, file));

/** For a command that ended as a shell does when it cannot find a program. */
export function missingProgramHint(hello: Hello): string | undefined {
  const unseen = whyUnseen(onImagePath("program", hello), hello);
  return unseen && `exit 127 means that a program was not found; ${unseen}`;
}

function findProgram(file: string, searched: string, cwd: string, hello: Hello): string {
  const folders = file.includes("/") ? [""] : searched.split(":");
  let exists = false;
  for (const folder of folders) {
    const path = resolve(cwd, folder, file);
    const kind = inspect(path);
    if (kind === "program") return path;
    exists ||= kind === "forbidden" || kind === "folder";
  }
  if (exists) throw new PosternError("spawn_failed", `${quote(file)} is not executable: chmod +x it, or run a program`);
  const unseen = whyUnseen(file.includes("/") ? [resolve(cwd, file)] : onImagePath(file, hello), hello);
  const advice = unseen ? `; ${unseen}` : ": check the name, PATH and image";
  throw new PosternError("not_found", `${quote(file)} was not found in the sandbox${advice}`);
}

/** A failed exec does not name the interpreter, and on a terminal it looks like exit 1. */
function checkInterpreter(file: string, path: string, hello: Hello): void {
  // A program need not be readable, and then has no first line.
  const interpreter = /^#![ \t]*(\/[^ \t\n\0]+)/.exec(startOf(path, 256))?.[1];
  if (!interpreter || inspect(interpreter) === "program") return;
  const unseen = whyUnseen([interpreter], hello);
  const fault = unseen ? `was not found; ${unseen}` : "is not in the image";
  throw new PosternError(
    "spawn_failed",
    `${quote(file)} could not start: its interpreter ${quote(interpreter)} ${fault}`,
  );
}

/** The process that a request asks for. Throws `not_found` or `spawn_failed`. */
export function commandFor(spawn: Spawn, env: Variables, hello: Hello): Command {
  const cwd = realPlace(spawn.cwd, hello);
  if (inspect(cwd) !== "folder") {
    throw new PosternError("spawn_failed", `cwd ${quote(spawn.cwd)} is no folder that the sandbox can enter`);
  }
  const [named = "", ...args] = spawn.argv;
  const file = !hello.contained && named.startsWith("/") ? realPlace(named, hello) : named;
  const path = findProgram(file, env.PATH ?? "", cwd, hello);
  checkInterpreter(file, path, hello);
  return { path, file, args, cwd, env: Object.entries(env).map(([name, value]) => `${name}=${value}`) };
}
