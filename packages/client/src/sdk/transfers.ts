import { createReadStream, lstatSync, readlinkSync, statSync } from "node:fs";
import { basename, isAbsolute, join, posix, relative } from "node:path";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";
import { entryOf, type Location, openFile, packFolder, saveFile, unpackInto } from "@postern/system";
import { errorFor, rethrow } from "./errors.ts";
import type { FileRequests } from "./file-requests.ts";
import type { DownloadOptions, FileInfo, FileOptions } from "./types/files.ts";

const DEFAULT_MAX_BYTES = 1024 * 1024 * 1024;
const DEFAULT_MAX_ENTRIES = 500_000;
const MAX_LINKS = 40;

const IN_THE_WAY = "is a file or a link where a folder is needed: move it, or choose another path";
const LOCAL_FAULTS: Record<string, [code: string, fault: string]> = {
  ENOENT: ["no_such_file", "does not exist: check the path"],
  EISDIR: ["not_a_file", "is a folder where a file is needed: move it, or choose another path"],
  ENOTDIR: ["not_a_folder", IN_THE_WAY],
  EEXIST: ["not_a_folder", IN_THE_WAY],
  EACCES: ["permission_denied", "is closed to this user: change its permissions"],
  ENOSPC: ["disk_full", "is on a full disk: free some space"],
};

/** Words a failure on this side in terms of the local path. */
function failLocally(error: unknown, local: string): never {
  if (error instanceof PosternError) rethrow(error);
  const [code, fault] = LOCAL_FAULTS[codeOf(error) ?? ""] ?? ["file_error", `could not be copied: ${messageOf(error)}`];
  throw errorFor(code, `the local path ${quote(join(local, entryOf(error) ?? ""))} ${fault}`, { cause: error });
}

/**
 * Where a local path leads, one name at a time as the system would go. A link in the work tree is refused: a sandbox may
 * have aimed it outside, at the real `.git` or at a hidden file. The names in the work tree are kept apart, so that a
 * link which appears later is not followed either.
 */
function locate(local: string, workspace: string): Location {
  const inside = (path: string) => `${path}/`.startsWith(`${workspace}/`);
  const steps = local.split("/");
  let place = isAbsolute(local) ? "/" : process.cwd();
  let [links, entered] = [0, inside(place)];
  for (let step = steps.shift(); step !== undefined; step = steps.shift()) {
    const next = join(place, step);
    if (!lstatSync(next, { throwIfNoEntry: false })?.isSymbolicLink()) place = next;
    else if (inside(place)) {
      const fault = "goes through a link in the work tree, which a sandbox may have made: give the real path";
      throw errorFor("path_refused", `the local path ${quote(local)} ${fault}`);
    } else if (++links > MAX_LINKS) {
      throw errorFor("path_refused", `the local path ${quote(local)} has a loop of links: give the real path`);
    } else {
      const target = readlinkSync(next);
      steps.unshift(...target.split("/"));
      if (isAbsolute(target)) place = "/";
    }
    entered ||= inside(place);
  }
  if (!inside(place)) return { root: entered ? place : local, names: [] };
  return { root: workspace, names: relative(workspace, place).split("/").filter(Boolean), hostile: true };
}

async function* contentOf(location: Location): AsyncGenerator<Buffer> {
  yield* createReadStream("", { fd: openFile(location), highWaterMark: 1024 * 1024 });
}

async function isFolder(requests: FileRequests, path: string, options: FileOptions): Promise<boolean> {
  const { exists } = await requests.ask<{ exists: boolean }>("exists", path, options);
  return exists && (await requests.ask<FileInfo>("stat", path, options)).type === "directory";
}

export async function upload(requests: FileRequests, local: string, path: string, options: FileOptions) {
  try {
    const source = locate(local, requests.scope.launcher.host.workspace);
    const stats = statSync(local);
    if (stats.isDirectory()) return await requests.feed("unpack", path, options, packFolder(source));
    const into = path.endsWith("/") || (await isFolder(requests, path, options));
    const file = into ? posix.join(path, basename(local)) : path;
    await requests.feed("write", file, { ...options, mode: stats.mode & 0o777 }, contentOf(source));
  } catch (error) {
    failLocally(error, local);
  }
}

/** The sandbox's word for a size is not enough. */
async function* atMost(maxBytes: number, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let total = 0;
  for await (const chunk of chunks) {
    total += chunk.length;
    if (total > maxBytes) throw errorFor("too_large", `the file has more than maxBytes (${maxBytes}): raise maxBytes`);
    yield chunk;
  }
}

/** Refuses a source that is a git folder's config or hooks. What lands here is checked too, whatever the sandbox says. */
async function refuseGitControl(requests: FileRequests, path: string, options: FileOptions): Promise<void> {
  const names = posix.normalize(path).split("/");
  for (const [depth, name] of names.entries()) {
    if (!/^(config(\.worktree)?|hooks)$/.test(name)) continue;
    const has = (other: string) =>
      requests.ask<{ exists: boolean }>("exists", [...names.slice(0, depth), other].join("/"), options);
    if (!(await has("HEAD")).exists || !(await has("refs")).exists) continue;
    throw errorFor(
      "path_refused",
      `${quote(path)} is a git folder's config or hooks, which never come out as files: read it instead`,
    );
  }
}

export async function download(
  requests: FileRequests,
  path: string,
  local: string,
  given: DownloadOptions,
): Promise<{ omitted: string[] }> {
  const { maxBytes = DEFAULT_MAX_BYTES, maxEntries = DEFAULT_MAX_ENTRIES, ...options } = given;
  try {
    const target = locate(local, requests.scope.launcher.host.workspace);
    await refuseGitControl(requests, path, options);
    const { type, mode, modifiedMs } = await requests.ask<FileInfo>("stat", path, options);
    if (type === "directory") {
      const omitted = new Set<string>();
      const omit = (entry: string) => void omitted.add(entry);
      await unpackInto(target, requests.stream("pack", path, options), { maxBytes, maxEntries, omit });
      return { omitted: [...omitted] };
    }
    const into = local.endsWith("/") || statSync(local, { throwIfNoEntry: false })?.isDirectory();
    const file = into ? { ...target, names: [...target.names, posix.basename(path)] } : target;
    const content = atMost(maxBytes, requests.stream("read", path, options));
    await saveFile(file, { mode, mtime: new Date(modifiedMs) }, content);
    return { omitted: [] };
  } catch (error) {
    failLocally(error, local);
  }
}
