import { randomInt } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";

/** A long time to sleep that no other process has in its arguments. */
export const uniqueSeconds = () => String(randomInt(100_000_000, 999_999_999));

function read(path) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** The ids of this machine's processes, those in containers included, that have `text` in their arguments. */
export const processesWith = (text) =>
  readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && read(`/proc/${name}/cmdline`).includes(text))
    .map(Number);

/** The most memory that a process has held, in megabytes. */
export const peakMegabytes = (pid) => (Number(/VmHWM:\s+(\d+)/.exec(read(`/proc/${pid}/status`))?.[1]) * 1024) / 1e6;
