import { Journal } from "@postern/host/journal/journal";
import { hostSecrets } from "@postern/host/journal/secrets";
import { knowingSecrets } from "@postern/host/observer";
import { abandonOpenClaims } from "@postern/host/session/recovery";
import type { Settings } from "@postern/host/settings/schema";
import { Ledger } from "@postern/host/state/ledger";
import { Folder } from "@postern/mailbox/folder";
import { say } from "../say.ts";

/** Journals a killed run's request as `interrupted`, as the next watcher of a standing mailbox would. */
export async function journalKilledRun(state: string, mailbox: string, settings: Settings): Promise<void> {
  const ledger = Ledger.of(state, mailbox);
  if (ledger.open.size === 0) return;
  const folder = new Folder(mailbox);
  const journal = new Journal(state, settings.journal, say);
  try {
    abandonOpenClaims({ folder, ledger, observer: knowingSecrets(journal, hostSecrets(settings)) });
  } finally {
    folder.close();
    await journal.close();
  }
}
