import { type CopyOptions, changePorts, copy, folderToStop, stopRun } from "@postern/run";
import { print, say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";

// The commands that find a run from any folder, and do not attach to it.

export async function stop(names: string[], flags: { time: number }): Promise<void> {
  const folders = [...new Set(names)].map(folderToStop);
  await Promise.all(folders.map((folder) => stopRun(folder, flags.time * 1000, say)));
}

export async function port(name: string, mapping: string | undefined, flags: { remove?: boolean; forward?: string }) {
  const { ports, forwards } = await changePorts(name, { ...flags, publish: mapping }, say);
  if (flags.remove) return;
  for (const { hostPort, port } of ports) await print(`localhost:${hostPort} -> ${port}`);
  for (const { host, hostPort, port } of forwards) await print(`${host}:${hostPort} <- ${port}`);
}

export const cp = (source: string, destination: string, flags: Omit<CopyOptions, "signal" | "notice">) =>
  untilStopped((signal) =>
    copy(source, destination, { ...flags, signal, notice: say }).catch((error) =>
      Promise.reject(signal.reason ?? error),
    ),
  );
