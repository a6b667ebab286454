import { RunFolder } from "./run-folder.ts";

/** Removes a run's containers, then its files. Throws, leaving the files, when the engine does not answer. */
export async function clearAway(run: RunFolder): Promise<void> {
  const { label, session } = run.ledger?.holder ?? {};
  if (label && session && run.record?.engine) {
    const [{ Containers }, { Engine }] = await Promise.all([
      import("@postern/host/runners/docker/containers"),
      import("@postern/host/runners/docker/engine"),
    ]);
    await new Containers(new Engine(), label).sweep();
  }
  run.remove();
}

/** Clears away the runs whose process is dead. One on another engine is left for a day, to a run on that engine. */
export async function sweepAbandoned(engine: string | undefined): Promise<void> {
  await Promise.allSettled(
    RunFolder.all().map(async (run) => {
      if (!run.abandoned) return;
      if (!run.record?.engine || run.record.engine === engine) await clearAway(run);
      else if (run.stale) run.remove();
    }),
  );
}
