import type { Settings } from "@postern/settings";
import { Folder } from "@postern/system";
import { ClaimsFile } from "../claims/claims-file.ts";
import { Journal } from "../journal/journal.ts";
import { knowingSecrets } from "../journal/observer.ts";
import { hostSecrets } from "../journal/secrets.ts";
import { abandonOpenClaims } from "./recovery.ts";

/** For a mailbox that will get no next watcher: journals what its dead one left unanswered as `interrupted`. */
export async function journalAbandoned(
  { state, mailbox }: { state: string; mailbox: string },
  settings: Settings,
  notice: (message: string) => void,
): Promise<void> {
  const claimsFile = ClaimsFile.of(state, mailbox);
  if (claimsFile.open.size === 0) return;
  const folder = new Folder(mailbox);
  const journal = new Journal(state, settings.journal, notice);
  try {
    abandonOpenClaims({ folder, claimsFile, observer: knowingSecrets(journal, hostSecrets(settings)) });
  } finally {
    folder.close();
    await journal.close();
  }
}
