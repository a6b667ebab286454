import type { Settings } from "@postern/host/settings/schema";
import { RunFolder } from "./run-folder.ts";

/** Throws when the engine does not answer. */
export async function removeContainers({ record }: RunFolder): Promise<void> {
  if (!record?.engine) return;
  const [{ Containers }, { Engine }] = await Promise.all([
    import("@postern/host/runners/docker/containers"),
    import("@postern/host/runners/docker/engine"),
  ]);
  await new Containers(new Engine(), record.label).sweep();
}

async function clearAway(run: RunFolder, settings: Settings): Promise<void> {
  await removeContainers(run);
  try {
    if (run.record) await (await import("./last-entry.ts")).journalKilledRun(run.record.state, run.mailbox, settings);
  } finally {
    run.remove();
  }
}

/** Clears away the runs whose process is dead. One on another engine is left for a day, to a run on that engine. */
export async function sweepAbandoned(engine: string | undefined, settings: Settings): Promise<void> {
  await Promise.allSettled(
    RunFolder.all().map(async (run) => {
      if (!run.abandoned) return;
      if (!run.record?.engine || run.record.engine === engine) await clearAway(run, settings);
      else if (run.stale) run.remove();
    }),
  );
}
