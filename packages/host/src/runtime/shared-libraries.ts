import { basename } from "node:path";
import { runProgram } from "@postern/system";

/** The libraries that these programs load, the loader among them. Static programs and scripts have none. */
export async function sharedLibraries(programs: string[]): Promise<string[]> {
  const { stdout } = await runProgram("ldd", programs, { inherit: [/^LD_LIBRARY_PATH$/], timeout: 60_000 });
  const paths = [...stdout.matchAll(/^\s+(?:\S+ => )?(\/.+) \(0x/gm)].map((match) => match[1] as string);
  return [...new Set(paths)];
}

/** One library of each name, the earliest: a process loads a name once, and its addons get the program's copy. */
export const firstOfEachName = (paths: string[]): string[] =>
  paths.filter((path, at) => paths.findIndex((other) => basename(other) === basename(path)) === at);
