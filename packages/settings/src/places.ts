import { createHash } from "node:crypto";
import { accessSync, constants, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { codeOf, HOME_PREFIX, PosternError, quote } from "@postern/protocol";
import { findTop, isWithin, realPath, userFolder } from "@postern/system";
import type { Settings } from "./schema.ts";

/** The watcher's folders: absolute, free of links, and apart from each other. */
export interface Places {
  mailbox: string;
  workspace: string;
  root: string;
  state: string;
  egress?: string;
}

export interface Owner {
  uid: number;
  gid: number;
}

export const overlap = (one: string, other: string): boolean => isWithin(one, other) || isWithin(other, one);

/** Every real place that following `path` passes through, its end included. */
export function waypoints(path: string): string[] {
  if (path === "/") return [];
  return [...waypoints(dirname(path)), join(realPath(dirname(path)), basename(path)), realPath(path)];
}

export const shortHash = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 12);

/** A file name for what is kept about a folder: its own name, and a hash of its real path. */
export const folderLabel = (real: string): string =>
  `${basename(real)
    .replace(/[^\w.-]/g, "_")
    .slice(0, 40)}-${shortHash(real)}`;

/** Where a work tree's homes and state go unless the settings say otherwise. */
export function defaultPlaces(workspace: string): Pick<Places, "root" | "state"> {
  const base = join(userFolder("STATE"), folderLabel(realPath(workspace)));
  return { root: join(base, "root"), state: join(base, "state") };
}

/** Refuses folders that overlap, or that are reached through one another. Each is named as the message should. */
export function checkApart(folders: [name: string, path: string][]): void {
  for (const [name, path] of folders) {
    const passed = waypoints(path);
    for (const [otherName, other] of folders) {
      if (name === otherName) continue;
      const real = realPath(other);
      const overlaps = overlap(realPath(path), real);
      if (!overlaps && !passed.some((place) => place !== real && isWithin(real, place))) continue;
      const fault = overlaps ? "overlaps" : "is reached through a link in";
      throw new PosternError(
        "invalid_config",
        `${name} ${quote(path)} ${fault} ${otherName} ${quote(other)}: keep them apart, since whoever writes one could redirect the other`,
      );
    }
  }
}

function makeFolder(name: string, path: string, mode: number): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    mkdirSync(path, { recursive: true, mode });
    accessSync(path, name === "egress" ? constants.X_OK : constants.W_OK);
  } catch (error) {
    const fault = codeOf(error) === "EEXIST" ? "is not a folder" : `cannot be written (${codeOf(error)})`;
    throw new PosternError("invalid_config", `${name} ${quote(path)} ${fault}: choose another --${name}`);
  }
}

function required(name: "mailbox" | "workspace", settings: Settings): string {
  const path = settings[name];
  if (path) return path;
  throw new PosternError(
    "invalid_config",
    `${name} is not set: pass --${name} DIR or set POSTERN_${name.toUpperCase()}`,
  );
}

/** Whether the launcher serves its proxy in the mailbox. That is then no place of its own, and is never mounted. */
export const proxyIsInMailbox = ({ egress, mailbox }: Settings): boolean =>
  egress !== undefined && mailbox !== undefined && realPath(egress) === realPath(mailbox);

/** Checks the folders that the settings name, then creates the missing ones, apart from the work tree. */
export function preparePlaces(settings: Settings): Places {
  const mailbox = required("mailbox", settings);
  const workspace = required("workspace", settings);
  if (!statSync(workspace, { throwIfNoEntry: false })?.isDirectory()) {
    throw new PosternError("invalid_config", `workspace ${quote(workspace)} is not a folder: create it first`);
  }
  const { root = defaultPlaces(workspace).root, state = defaultPlaces(workspace).state } = settings;
  const egress = proxyIsInMailbox(settings) ? undefined : settings.egress;
  if (settings.egress && !egress && settings.runner === "local") {
    const message =
      "the local runner cannot show a command the mailbox's socket alone: give --egress a folder of its own";
    throw new PosternError("unsupported", message);
  }
  const given: Places = { mailbox, workspace, root, state, ...(egress && { egress }) };
  checkApart(Object.entries(given));
  makeFolder("mailbox", mailbox, 0o700);
  makeFolder("state", state, 0o700);
  makeFolder("root", root, 0o755);
  if (egress) makeFolder("egress", egress, 0o755);
  return Object.fromEntries(Object.entries(given).map(([name, path]) => [name, realPath(path)])) as unknown as Places;
}

/** The user that sandboxes run as: the work tree's owner. */
export function ownerOf(workspace: string): Owner {
  const { uid, gid } = statSync(workspace);
  return { uid, gid };
}

/**
 * The top of the git repository that holds `folder`, or else the folder itself, free of links. A repository that holds
 * the user's home, as one of dotfiles does, is no project: all their folders would share one sandbox's home.
 */
export function projectFolder(folder: string): string {
  const real = realPath(folder);
  const top = existsSync(real) ? findTop(real) : undefined;
  return top === undefined || isWithin(top, realPath(homedir())) ? real : top;
}

function hasUsedHome(root: string): boolean {
  const homes = join(root, HOME_PREFIX);
  const found = existsSync(homes) ? readdirSync(homes, { withFileTypes: true }) : [];
  return found.some((home) => home.isDirectory() && readdirSync(join(homes, home.name)).length > 0);
}

/** The record root for a run in `workspace`: its project's, unless the folder has homes of its own with files in them. */
export function projectRoot(workspace: string): string {
  const [own, shared] = [defaultPlaces(workspace).root, defaultPlaces(projectFolder(workspace)).root];
  return own !== shared && hasUsedHome(own) ? own : shared;
}
