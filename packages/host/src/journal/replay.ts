import { requestFile } from "@postern/protocol";
import { MAX_OUTPUT_BYTES } from "@postern/settings";
import type { Folder } from "@postern/system";
import type { Observation } from "./observer.ts";

const END_BYTES = MAX_OUTPUT_BYTES / 2;
const STREAMS = [
  ["out", "stdout"],
  ["err", "stderr"],
] as const;

/** Shows an observation the two ends of the output that an earlier watcher left in the mailbox. */
export function replay(folder: Folder, n: number, observation: Observation): void {
  for (const [part, stream] of STREAMS) {
    const name = requestFile(n, part);
    try {
      const head = folder.read(name, END_BYTES);
      if (!head) continue;
      observation.output?.(head.bytes, stream);
      const tailAt = Math.max(head.bytes.length, head.size - END_BYTES);
      if (tailAt > head.bytes.length) observation.skip?.(tailAt - head.bytes.length);
      const tail = folder.read(name, END_BYTES, tailAt);
      if (tail) observation.output?.(tail.bytes, stream);
    } catch {
      // A launcher has put something else at the name.
    }
  }
}
