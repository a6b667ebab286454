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

/** A size that is not known yet is that of `path`, and is only worked out if it is shown. */
export type Unsized = Omit<Leftover, "bytes"> & { bytes?: number };

/** Removes a folder that a sandbox has written, with any read-only ones in it, such as Go's module cache. */
export function removeFolder(path: string): void {
  using parent = new UntrustedFolder(dirname(path), { encoding: "latin1" });
  parent.removeTree(Buffer.from(basename(path)).toString("latin1"));
}

/** The room that a folder takes. `du` follows no link, and counts holes and hard links rightly. */
export async function diskUsage(path: string): Promise<number> {
  const { stdout } = await runProgram("du", ["-skx", "--", path]);
  return (Number.parseInt(stdout, 10) || 0) * 1024;
}
