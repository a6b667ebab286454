import { setTimeout as sleep } from "node:timers/promises";
import { journalAbandoned, removeContainers, TemporaryFolders } from "@postern/host";
import { EXIT_POSTERN } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import type { RunFolder } from "./run-folder.ts";

/** Removes what a dead run left, and journals its request. With `settleMs`, its containers are looked for twice. */
export async function clearAway(run: RunFolder, settings: Settings, notice: (line: string) => void, settleMs = 0) {
  const { record, mailbox } = run;
  if (!run.adopt()) return;
  if (record?.engine) await removeContainers(record.label);
  if (record?.engine && settleMs > 0) await sleep(settleMs).then(() => removeContainers(record.label));
  try {
    if (record?.root) await new TemporaryFolders(record.root, record.label).sweep();
    if (record) await journalAbandoned({ state: record.state, mailbox }, settings, notice);
    if (record?.workspace) await (await import("./review/recording.ts")).finishKilledRuns(record.workspace);
  } finally {
    await run.close(EXIT_POSTERN);
  }
}
