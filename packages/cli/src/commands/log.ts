import { resolve } from "node:path";
import { journalFolder } from "@postern/host/journal/layout";
import { defaultPlaces } from "@postern/host/policy/places";
import { hostSettings } from "../host-settings.ts";
import { exportCast } from "../log/cast.ts";
import { listSessions } from "../log/listing.ts";
import { Printer } from "../log/printer.ts";
import { findTranscript } from "../log/sessions.ts";
import { type ShowFlags, show } from "../log/show.ts";

interface LogFlags extends ShowFlags {
  cast?: number;
  state?: string;
  workspace?: string;
  config?: string;
}

export async function log(session: string | undefined, flags: LogFlags): Promise<number> {
  const { state, workspace = "." } = hostSettings({
    state: flags.state,
    workspace: flags.workspace,
    config: flags.config,
  });
  const folder = journalFolder(state ?? defaultPlaces(resolve(workspace)).state);
  const printer = new Printer(process.stdout);
  if (flags.cast !== undefined) await exportCast(findTranscript(folder, session), flags.cast, printer);
  else if (session !== undefined || flags.follow || flags.who || flags.failed) {
    await show(findTranscript(folder, session), flags, printer);
  } else listSessions(folder, flags.json === true, printer);
  await printer.flush();
  return 0;
}
