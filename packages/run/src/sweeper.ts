// Runs when a `postern run` has been killed, with its environment. Usage: sweeper.js RUN_FOLDER CONFIG_FILE
import { loadSettings } from "@postern/settings";
import { clearAway } from "./clear-away.ts";
import { RunFolder } from "./run-folder.ts";

/** The engine may still be creating a container that the run asked for. */
const SETTLE_MS = 2000;

const [, , path = "", config] = process.argv;
void clearAway(new RunFolder(path), loadSettings({}, config), () => {}, SETTLE_MS).finally(() => process.exit());
