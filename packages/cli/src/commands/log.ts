import { resolve } from "node:path";
import { JournalReader, type SessionDescription, type ShowFlags } from "@postern/host";
import { jsonLine } from "@postern/protocol";
import { loadSpending } from "@postern/run";
import { defaultPlaces, resolvePlan } from "@postern/settings";
import { changesOfSession } from "@postern/work-tree";
import { sessionTable, summaryText } from "../log-wording.ts";
import { Printer, say } from "../say.ts";

interface LogFlags extends ShowFlags {
  cast?: number;
  summary?: boolean;
  state?: string;
  workspace?: string;
  config?: string;
}

const listing = (sessions: SessionDescription[], json: boolean | undefined): string =>
  json || sessions.length === 0 ? sessions.map(jsonLine).join("") : `${sessionTable(sessions)}\n`;

export async function log(session: string | undefined, flags: LogFlags): Promise<void> {
  const { workspace = ".", state = defaultPlaces(resolve(workspace)).state } = resolvePlan("log", flags);
  const journal = new JournalReader(state, say);
  const printer = new Printer(process.stdout);
  if (flags.summary) {
    const described = journal.describe(session);
    const network = loadSpending(state, described.session, say);
    const summary = { ...described, network, changes: changesOfSession(workspace, described.session) };
    printer.add(flags.json ? jsonLine(summary) : `${summaryText(summary)}\n`);
  } else if (flags.cast !== undefined) await journal.exportCast(session, flags.cast, printer);
  else if (session !== undefined || flags.follow || flags.who || flags.failed)
    await journal.show(session, flags, printer);
  else printer.add(listing(journal.sessions(), flags.json));
  await printer.flush();
}
