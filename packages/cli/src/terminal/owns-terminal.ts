import { readFileSync } from "node:fs";
import { isatty } from "node:tty";

/** Whether this process is in its terminal's foreground, where Ctrl-C reaches it and it may read keys. */
export function ownsTerminal(): boolean {
  try {
    const stat = readFileSync("/proc/self/stat", "latin1");
    const [, , group, , , foreground] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return group === foreground;
  } catch {
    return isatty(0);
  }
}
