/** Work that ends sooner needs no bar. */
const QUIET_MS = 500;
const REDRAW_MS = 100;
const WIDTH = 24;

/** Draws on a terminal how far the work tree has been copied, and wipes that at the end. */
export function copyProgress(stream: NodeJS.WriteStream): (done: number, total: number) => void {
  let [dueAt, isShown] = [0, false];
  return (done, total) => {
    const now = performance.now();
    dueAt ||= now + QUIET_MS;
    if (done >= total) {
      if (isShown) stream.write("\r\x1b[K");
      [dueAt, isShown] = [0, false];
    } else if (now >= dueAt && stream.isTTY) {
      const bar = "#".repeat(Math.floor((WIDTH * done) / total)).padEnd(WIDTH, "-");
      stream.write(`\r\x1b[Kpostern: copying the work tree [${bar}] ${done}/${total}`);
      [dueAt, isShown] = [now + REDRAW_MS, true];
    }
  };
}
