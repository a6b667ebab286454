import { StringDecoder } from "node:string_decoder";
import { debugFailure, MAX_DELAY_MS } from "@postern/protocol";
import { Waiters } from "./background.ts";
import { errorFor } from "./errors.ts";
import type { FileRequests } from "./file-requests.ts";
import type { FileChange, FileWatch, WatchOptions } from "./types/files.ts";

/** Far more than the longest path takes. */
const MAX_LINE = 64 * 1024;

/** Resolves once the sandbox has looked at everything, so that each later change is reported. */
export async function watchFiles(requests: FileRequests, path: string, options: WatchOptions): Promise<FileWatch> {
  // A change that comes again before it was read keeps only its last place, so a slow reader holds little.
  const unread = new Map<string, FileChange>();
  const waiters = new Waiters();
  const decoder = new StringDecoder();
  let [rest, ready, over] = ["", false, false];

  function onOutput(chunk: Buffer, stream: string): void {
    if (stream !== "stdout") return;
    const lines = (rest + decoder.write(chunk)).split("\n");
    rest = lines.pop() ?? "";
    if (rest.length > MAX_LINE) throw errorFor("too_large", "a line from watch has no end: open another sandbox");
    for (const line of lines) {
      unread.delete(line);
      if (ready) unread.set(line, requests.parse("watch", line));
      ready = true;
    }
    waiters.notify();
  }

  const { call, succeeded } = await requests.follow("watch", path, options, onOutput);
  const ended = succeeded.catch(debugFailure("a watch")).then(() => {
    over = true;
    waiters.notify();
  });
  await waiters.until(() => ready || over, MAX_DELAY_MS);
  if (!ready) await succeeded;

  async function close(): Promise<void> {
    call.close();
    await ended;
  }

  return {
    async *[Symbol.asyncIterator]() {
      while (!over || unread.size > 0) {
        await waiters.until(() => over || unread.size > 0, MAX_DELAY_MS);
        for (const [line, change] of unread) {
          unread.delete(line);
          yield change;
        }
      }
      await succeeded;
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
