import { JournalReader } from "@postern/host";
import { changesOfSession } from "@postern/work-tree";
import { loadSpending } from "./spending.ts";

interface Place {
  state: string;
  workspace: string;
}

/** One session's command, result and time from the journal, with its tokens, hosts and changes where it has them. */
export async function summariseSession(place: Place, name: string | undefined, notice: (message: string) => void) {
  const described = new JournalReader(place.state, notice).describe(name);
  const network = loadSpending(place.state, described.session, notice);
  return { ...described, network, changes: changesOfSession(place.workspace, described.session) };
}
