import type { Subscribe } from "@postern/system";
import { watch } from "chokidar";

/**
 * chokidar's raw events name a file at once, and are never merged. With every file ignored it keeps no record of the
 * folder, so an event costs the same however many old files there are.
 */
export const mailboxEvents: Subscribe = ({ name: path }, changed, failed) => {
  const watcher = watch(path, { ignored: (seen) => seen !== path, followSymlinks: false, depth: 0, persistent: false })
    .on("raw", (_, name) => changed(name))
    .on("error", failed);
  return () => void watcher.close();
};
