import { setTimeout as sleep } from "node:timers/promises";
import { journalAbandoned, removeContainers, TemporaryFolders } from "@postern/host";
import { EXIT_POSTERN } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import { finishKilledRuns } from "@postern/work-tree";
import type { RunFolder } from "../runs/run-folder.ts";
import type { Notice } from "../runs/waiting.ts";

/** With `settleMs` it looks twice, since the engine may still be creating a container that the run asked for. */
export async function removeContainersOf(label: string, settleMs = 0): Promise<void> {
  await removeContainers(label);
  if (settleMs > 0) await sleep(settleMs).then(() => removeContainers(label));
}

/** Removes what a dead run left, and journals its request. */
export async function cleanUpKilled(folder: RunFolder, settings: Settings, notice: Notice, settleMs = 0) {
  const { record, mailbox } = folder;
  if (!folder.adopt()) return;
  if (!record) return folder.remove();
  if (record.engine) await removeContainersOf(record.label, settleMs);
  try {
    if (record.root) await new TemporaryFolders(record.root, record.label).removeAll();
    await journalAbandoned({ state: record.state, mailbox }, settings, notice);
    if (record.workspace) await finishKilledRuns(record.workspace, notice);
  } finally {
    folder.close(EXIT_POSTERN);
  }
}
