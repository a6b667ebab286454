import { loadSettings } from "@postern/settings";
import { RunFolder } from "../run-folder.ts";
import { untilOver } from "../runs.ts";

/** Removes all that is left of a run that is over, its containers included if its process was killed. */
export async function forget(folder: RunFolder): Promise<void> {
  if (folder.state === "lost") {
    await (await import("../clear-away.ts")).clearAway(folder, loadSettings({}), () => {});
    // Its sweeper may have been quicker.
    await untilOver({ folder });
  }
  if (!folder.replaced) folder.remove();
}

/** A run that is over gives way to a new one of its name. Of several that try at once, only one removes it. */
export async function freeName(name: string): Promise<void> {
  const folder = RunFolder.named(name);
  if ((folder.state === "ended" || folder.state === "lost") && folder.claimRemoval()) await forget(folder);
}
