import { closeSync, constants } from "node:fs";
import { debugFailure } from "@postern/protocol";
import { UntrustedFolder } from "@postern/system";
import { childOf, type TreePath } from "../files/tree-path.ts";

/** What git opens in a work tree without asking what kind of file it is. */
const OPENED_BY_GIT = /(^|\/)\.git(ignore$|attributes$|modules$|\/)/i;
/** Most commands have ended by then, and cost no search. */
const SLOW_MS = 200;
const STEP_MS = 20;
const FOLDERS_PER_STEP = 10;
/** A folder whose own list is larger would hold the thread for too long. */
const MOST_FOLDER_BYTES = 1024 * 1024;

/**
 * Git waits for a writer when it opens a FIFO, and a sandbox can make one at any time. Until this is disposed of, such
 * FIFOs are searched for, a few folders at a time, and opened and closed. Git then reads each as an empty file.
 */
export function unblockFifos(top: string): Disposable {
  const [fifos, folders] = [new Set<TreePath>(), [] as TreePath[]];
  function inTree(use: (root: UntrustedFolder) => void): void {
    try {
      using root = new UntrustedFolder(top, { encoding: "latin1" });
      use(root);
    } catch (error) {
      // ENXIO, as a rule: git is not waiting at that FIFO.
      debugFailure("unblocking a FIFO")(error);
    }
  }
  function search(root: UntrustedFolder, folder: TreePath): void {
    if ((root.stat(folder)?.size ?? 0) > MOST_FOLDER_BYTES) return;
    for (const entry of root.entries(folder)) {
      const path = childOf(folder, entry.name);
      if (entry.isDirectory()) folders.push(path);
      else if (entry.isFIFO() && OPENED_BY_GIT.test(path)) fifos.add(path);
    }
  }
  function step(): void {
    if (folders.length === 0) folders.push("");
    for (const folder of folders.splice(0, FOLDERS_PER_STEP)) inTree((root) => search(root, folder));
    for (const path of fifos) inTree((root) => closeSync(root.open(path, constants.O_WRONLY)));
    timer = setTimeout(step, STEP_MS);
  }
  let timer = setTimeout(step, SLOW_MS);
  return { [Symbol.dispose]: () => clearTimeout(timer) };
}
