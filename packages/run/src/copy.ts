import { lstatSync, statSync } from "node:fs";
import { basename, join, posix } from "node:path";
import { type Files, filesAt, holderOf, Launcher, LEASE_MS } from "@postern/client";
import { firstFew, PosternError, quote } from "@postern/protocol";
import { findRun } from "./runs/find-runs.ts";
import type { Notice } from "./runs/waiting.ts";

export interface CopyOptions {
  /** With this, a name is a sandbox on that mailbox rather than a run on this machine. */
  mailbox?: string | undefined;
  maxBytes?: number | undefined;
  maxEntries?: number | undefined;
  signal: AbortSignal;
  notice: Notice;
}

interface Side {
  /** Absent for a path on this machine. */
  name?: string | undefined;
  path: string;
}

/** As in `scp`, a colon after a slash is part of a local path. */
function parseSide(word: string): Side {
  const [, name, path] = /^([^/:]+):(.*)$/s.exec(word) ?? [];
  return name ? { name, path: path || "." } : { path: word };
}

/** The name that a source gets inside a folder. That of "dir/." is ".", so only its contents arrive. */
function nameOf(source: string): string {
  const name = basename(source);
  return name === ".." ? "." : name;
}

async function copyIn(files: Files, local: string, path: string, { signal }: CopyOptions): Promise<void> {
  const isFolder = statSync(local, { throwIfNoEntry: false })?.isDirectory();
  const nested = isFolder && (await files.exists(path, { signal }));
  await files.upload(local, nested ? posix.join(path, nameOf(local)) : path, { signal });
}

async function copyOut(files: Files, path: string, local: string, options: CopyOptions): Promise<void> {
  const { maxBytes, maxEntries, signal } = options;
  const nested = statSync(local, { throwIfNoEntry: false })?.isDirectory() && nameOf(path) !== ".";
  const target =
    nested && (await files.stat(path, { signal })).type === "directory" ? join(local, nameOf(path)) : local;
  // An earlier copy may have brought this link, and the user did not name it.
  if (target !== local && lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink()) {
    throw new PosternError("path_refused", `${quote(target)} is a link: remove it, or name where it leads`);
  }
  const { omitted } = await files.download(path, target, { maxBytes, maxEntries, signal });
  if (omitted.length === 0) return;
  const listed = firstFew(omitted.map(quote), 4);
  options.notice(`a git folder's config and hooks never come out, so these were left: ${listed}`);
}

/** Copies a file or a folder into a live sandbox or out of one, by the rules of `docker cp`. */
export async function copy(source: string, destination: string, options: CopyOptions): Promise<void> {
  const [from, to] = [parseSide(source), parseSide(destination)];
  if (!from.path || !to.path) throw new PosternError("invalid_request", 'a path is empty: write "." for this folder');
  const name = from.name ?? to.name;
  if (name === undefined || (from.name && to.name)) {
    const wayOut = 'write one of them as NAME:PATH, and start a local path that has a colon with "./"';
    throw new PosternError("invalid_request", `exactly one of the two paths must be in a sandbox: ${wayOut}`);
  }
  const { mailbox, notice, signal } = options;
  const run = mailbox === undefined ? await findRun(name, notice, signal) : undefined;
  const launcher = await Launcher.open(run?.mailbox ?? mailbox);
  try {
    // The local runner has none, since they would be this machine's own folders.
    const roots = launcher.host.features.includes("file-roots") ? ["/"] : [];
    const sandbox = run?.request ?? holderOf(name, launcher.host.session);
    const files = filesAt(launcher, { sandbox, whoami: "cp", leaseMs: LEASE_MS }, roots);
    await (from.name ? copyOut : copyIn)(files, from.path, to.path, options);
  } finally {
    launcher.close();
  }
}
