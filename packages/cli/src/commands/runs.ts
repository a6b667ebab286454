import { clip, shellLine } from "@postern/protocol";
import { allRuns, type CopyOptions, changePorts, copy, folderToStop, stopRun } from "@postern/run";
import { print, say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";
import { shortAge, shortPath, table } from "../table.ts";

// The commands that find a run from any folder, and do not attach to it.

export async function ls(flags: { json?: boolean }): Promise<number> {
  const runs = allRuns();
  if (flags.json) {
    const described = runs.map(({ name, state, exit, workspace, argv, startedAt }) => {
      return { name, state, exit, workspace, argv, startedAt: new Date(startedAt) };
    });
    await print(JSON.stringify(described));
    return 0;
  }
  const rows = runs.map(({ name, state, exit, workspace, argv, startedAt }) => [
    name,
    state === "ended" ? `exit ${exit}` : state,
    shortAge(startedAt),
    shortPath(workspace),
    clip(shellLine(argv), 80),
  ]);
  await print(table([["NAME", "STATE", "AGE", "WORK TREE", "COMMAND"], ...rows]));
  return 0;
}

export async function stop(names: string[], flags: { time: number }): Promise<number> {
  const folders = [...new Set(names)].map(folderToStop);
  await Promise.all(folders.map((folder) => stopRun(folder, flags.time * 1000, say)));
  return 0;
}

export async function port(name: string, mapping: string | undefined, flags: { remove?: boolean }): Promise<number> {
  const published = await changePorts(name, mapping, flags.remove === true, say);
  if (!flags.remove) for (const { hostPort, port } of published) await print(`localhost:${hostPort} -> ${port}`);
  return 0;
}

export const cp = (source: string, destination: string, flags: Omit<CopyOptions, "signal" | "notice">) =>
  untilStopped((signal) =>
    copy(source, destination, { ...flags, signal, notice: say }).catch((error) =>
      Promise.reject(signal.reason ?? error),
    ),
  );
