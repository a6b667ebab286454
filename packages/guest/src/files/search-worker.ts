// The program of a search's thread. It is a bundle of its own.
import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { parentPort } from "node:worker_threads";
import { codeOf, type FileAction, messageOf, PosternError, quote } from "@postern/protocol";
import picomatch from "picomatch";
import { fileFailure, systemError } from "./failures.ts";
import { lineSearch } from "./lines.ts";
import { shownPath, type Tree, walk } from "./walk.ts";

export interface SearchTask {
  request: FileAction<"find" | "grep">;
  tree: Tree;
}

export type Report =
  | { type: "begun" }
  | { type: "done"; more: boolean }
  | { type: "unreadable"; path: string }
  | { type: "match"; match: unknown }
  | { type: "failed"; code: string; message: string };

function compile<T>(field: string, source: string, make: () => T): T {
  try {
    return make();
  } catch (error) {
    const fault = messageOf(error).split(": ").at(-1);
    throw new PosternError("invalid_request", `${field} ${quote(source)} is not valid (${fault}): mend or escape it`);
  }
}

function globTest(glob: string, nocase: boolean): (path: string) => boolean {
  if (glob.startsWith("/") || glob.split("/").includes("..")) {
    throw new PosternError("invalid_request", `glob ${quote(glob)} must be relative to path: put the folder in path`);
  }
  return compile("glob", glob, () => picomatch(glob, { dot: true, posix: true, flags: nocase ? "is" : "s" }));
}

/** A glob without a slash matches names at any depth. A leading `!` still negates all of it. */
const atAnyDepth = (glob: string): string => (glob.includes("/") ? glob : glob.replace(/^(?:!(?!\())?/, "$&**/"));

/** Spares the walk the folders that a glob's fixed start rules out. */
function folderTest(glob: string): (folder: string) => boolean {
  const fixed = /^(?:\w[\w.-]*\/)*/.exec(glob.includes("|") ? "" : glob)?.[0] ?? "";
  return (folder) => fixed.startsWith(`${folder}/`) || `${folder}/`.startsWith(fixed);
}

function* matchesOf({ request, tree }: SearchTask, skipped: (path: string) => void): Generator<unknown> {
  const { start } = tree;
  const unreadable = (place: string) => skipped(shownPath(tree, place));
  const { glob = "**", ignoreCase } = request;
  const fits = globTest(request.action === "grep" ? atAnyDepth(glob) : glob, ignoreCase && request.action === "find");
  const linesOf =
    request.action === "grep" &&
    lineSearch(compile("pattern", request.pattern, () => expression(request.pattern, ignoreCase ? "i" : "")));
  const stats = lstatSync(start);
  if (!stats.isDirectory() && !linesOf) throw systemError("ENOTDIR");
  const base = join(stats.isDirectory() ? start : dirname(start), "/");
  const files = stats.isDirectory()
    ? walk({ ...tree, unreadable, enters: ignoreCase ? () => true : folderTest(glob) })
    : [basename(start)];
  for (const file of files) {
    if (!fits(file)) continue;
    const place = base + file;
    const path = shownPath(tree, place);
    try {
      if (!linesOf) yield path;
      else for (const line of linesOf(place)) yield { path, ...line };
    } catch (error) {
      if (!stats.isDirectory() || !codeOf(error)) throw error;
      unreadable(place);
    }
  }
}

/** Unicode mode where the pattern allows it: that mode refuses the needless escapes that people write. */
function expression(source: string, flags: string): RegExp {
  try {
    return new RegExp(source, `${flags}u`);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return new RegExp(source, flags);
  }
}

function search(task: SearchTask, report: (message: Report) => void): void {
  report({ type: "begun" });
  try {
    let count = 0;
    for (const match of matchesOf(task, (path) => report({ type: "unreadable", path }))) {
      if (++count > task.request.limit) break;
      report({ type: "match", match });
    }
    report({ type: "done", more: count > task.request.limit });
  } catch (error) {
    const { code, message } = fileFailure(error, task.request.path);
    report({ type: "failed", code, message });
  }
}

parentPort?.on("message", (task) => search(task, (report) => parentPort?.postMessage(report)));
