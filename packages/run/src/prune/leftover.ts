import { basename, dirname } from "node:path";
import { runProgram, UntrustedFolder } from "@postern/system";

/** Something that Postern keeps between runs, and that nothing is using now. */
export interface Leftover {
  kind: "home" | "copy" | "checkout" | "git folder" | "snapshots" | "output" | "image";
  name: string;
  /** Where it lies, which tells apart two of a kind that have one name. An engine's image has none. */
  path?: string;
  bytes: number;
  /** Milliseconds since 1970. */
  lastUsed: number;
  /** What of the user's it may hold, to end the question that comes before its removal. Absent if nothing. */
  holds?: string | undefined;
  remove(): unknown;
}

/** A size that is not known yet is that of `folders` or else of `path`, and is only worked out if it is shown. */
export type Unsized = Omit<Leftover, "bytes"> & { bytes?: number; folders?: string[] };

/** Removes a folder that a sandbox has written, with any read-only ones in it, such as Go's module cache. */
export function removeFolder(path: string): void {
  using parent = new UntrustedFolder(dirname(path), { encoding: "latin1" });
  parent.removeTree(Buffer.from(basename(path)).toString("latin1"));
}

/** The room that folders take together. `du` follows no link, and counts holes and hard links rightly. */
export async function diskUsage(folders: string[]): Promise<number> {
  // Given none, `du` would size the current folder.
  if (folders.length === 0) return 0;
  const { stdout } = await runProgram("du", ["-cskx", "--", ...folders]);
  return (Number.parseInt(stdout.trimEnd().split("\n").at(-1) as string, 10) || 0) * 1024;
}
