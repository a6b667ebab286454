import { debugFailure } from "@postern/protocol";
import { runProgram } from "@postern/system";
import { type TreePath, textOf, toTreePath } from "./tree-path.ts";

const MOST_OUTPUT_BYTES = 4 * 1024 * 1024;

/** As a pattern of `find` that matches only that path. */
const literal = (path: string): string => path.replace(/[\\*?[]/g, "\\$&");

/**
 * Every path in a tree whose change time is after `since`, which no process can set. `find` looks at each name several
 * times as fast as Node, and on another core. Undefined when it cannot say, or the paths are too many to be worth it.
 */
export async function changedSince(root: string, since: number, skipped: TreePath[]): Promise<TreePath[] | undefined> {
  const pruned = skipped.flatMap((path) => ["-o", "-path", literal(`${root}/${textOf(path)}`)]);
  const args = [
    root,
    "(",
    "-name",
    ".git",
    ...pruned,
    ")",
    "-prune",
    "-o",
    "-newerct",
    `@${(since / 1000).toFixed(3)}`,
    "-print0",
  ];
  // It starts nothing, so no folders need vetting for its PATH.
  const { failure, bytes } = await runProgram("find", args, {
    env: { LC_ALL: "C", PATH: "/dev/null" },
    maxBytes: MOST_OUTPUT_BYTES,
  });
  if (failure) return debugFailure("finding what has changed")(failure);
  const start = toTreePath(root).length + 1;
  return bytes
    .toString("latin1")
    .split("\0")
    .slice(0, -1)
    .map((path) => path.slice(start));
}
