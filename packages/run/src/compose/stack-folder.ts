import { closeSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { defaultPlaces, folderLabel } from "@postern/settings";
import { isWithin, openOutputFile, realPath, userFolder } from "@postern/system";
import { Records } from "@postern/work-tree";
import { FIRST_LINE, type StackPlan } from "./stack-file.ts";

const FILE = "compose.yaml";
/** Compose takes any of these for the project's file. */
const RIVALS = [FILE, "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

const refuse = (message: string) => new PosternError("invalid_config", message);

/** Differs between work trees and between the two forms, since Compose replaces a stack that has the same name. */
export function projectName(workspace: string, service: boolean): string {
  const tree = basename(dirname(defaultPlaces(workspace).state));
  return `postern-${tree.toLowerCase().replaceAll(".", "_")}${service ? "-service" : ""}`;
}

/** The real path of the stack's folder. Refuses one that a sandbox can write, or that has another Compose file. */
export function stackFolder(out: string | undefined, project: string, writable: string[]): string {
  const given = resolve(out ?? join(userFolder("STATE"), "stacks", project));
  const folder = realPath(given);
  const holder = writable.find((path) => isWithin(path, given) || isWithin(path, folder));
  if (holder) {
    throw refuse(
      `${quote(given)} is inside ${quote(holder)}, where a sandbox could add a compose.override.yaml and so take over the host: pass --out with a folder elsewhere`,
    );
  }
  const rival = RIVALS.map((name) => join(folder, name)).find(
    (path) => existsSync(path) && !(basename(path) === FILE && readFileSync(path, "utf8").includes(FIRST_LINE)),
  );
  if (rival) throw refuse(`${quote(rival)} was not written by Postern: move it, or pass --out with another folder`);
  return folder;
}

/** Made here, since the engine would make them for root. `folder` is the stack's, which has a record root of its own. */
export function provideKeptFolders(workspace: string, folder: string): StackPlan["kept"] {
  function provide(path: string, mode: number): string {
    try {
      mkdirSync(path, { recursive: true, mode });
      return realPath(path);
    } catch (error) {
      throw refuse(
        `${quote(path)} cannot be made (${codeOf(error)}): set XDG_STATE_HOME to a folder that can be written`,
      );
    }
  }
  return {
    stack: provide(join(userFolder("STATE"), folderLabel(folder)), 0o755),
    records: provide(dirname(Records.of(workspace).path), 0o700),
    journal: provide(join(defaultPlaces(workspace).state, "journal"), 0o700),
  };
}

function write(path: string, text: string, append: boolean): void {
  const fd = openOutputFile(path, "the stack's file", { append });
  try {
    writeFileSync(fd, text);
  } finally {
    closeSync(fd);
  }
}

/** Compose 1 takes a project's name only from `.env`. A name that is there stays, and the user's other lines too. */
function nameProject(path: string, project: string): void {
  const text = existsSync(path) ? readFileSync(path, "utf8") : "";
  if (/^\s*(export\s+)?COMPOSE_PROJECT_NAME\s*=/m.test(text)) return;
  write(path, `${/[^\n]$/.test(text) ? "\n" : ""}COMPOSE_PROJECT_NAME=${project}\n`, true);
}

/** Returns the file's path. Only its owner can read it, since the config's `env` may hold secrets. */
export function writeStackFolder(folder: string, project: string, text: string): string {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    nameProject(join(folder, ".env"), project);
    write(join(folder, FILE), text, false);
    return join(folder, FILE);
  } catch (error) {
    if (error instanceof PosternError) throw error;
    throw refuse(`${quote(folder)} cannot be written (${codeOf(error)}): pass --out with a folder that can`);
  }
}
