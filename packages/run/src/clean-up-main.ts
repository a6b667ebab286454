// Runs when a `postern run` has been killed, with its environment. Its arguments: RUN_FOLDER LABEL ENGINE CONFIG_FILE
import { debuglog } from "node:util";
import { debugFailure } from "@postern/protocol";
import { planFromOptions } from "@postern/settings";
import { cleanUpKilled, removeContainersOf } from "./lifecycle/clean-up.ts";
import { RunFolder } from "./runs/run-folder.ts";

const SETTLE_MS = 2000;

async function cleanUp(path = "", label = "", engine = "", config = ""): Promise<void> {
  const folder = new RunFolder(path);
  if (folder.record?.label === label)
    await cleanUpKilled(
      folder,
      planFromOptions({ config: config || undefined, saved: false }),
      debuglog("postern"),
      SETTLE_MS,
    );
  // Its record was deleted or damaged, and its containers are all that can be found.
  else if (engine) await removeContainersOf(label, SETTLE_MS);
}

void cleanUp(...process.argv.slice(2))
  .catch(debugFailure("cleaning up a killed run"))
  .finally(() => process.exit());
