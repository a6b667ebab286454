import { readFileSync, readlinkSync } from "node:fs";
import { codeOf, debugFailure, tolerate } from "@postern/protocol";
import { HAS_PROC } from "./paths.ts";
import { runSystemTool } from "./programs.ts";

export interface ProcessFacts {
  /** By Ctrl-Z or SIGSTOP. */
  stopped: boolean;
  /** Tells it from any other process that has had its number. */
  started: string;
  group: number;
  /** The group in the foreground of its terminal. Absent when it has no terminal. */
  foreground: number | undefined;
}

/** Reads the text of /proc/PID/stat. */
export function parseStat(stat: string) {
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const at = (index: number) => Number(fields[index]);
  return {
    state: fields[0] ?? "",
    parent: at(1),
    group: at(2),
    session: at(3),
    /** The group in the foreground of its terminal. */
    foreground: at(5),
    /** In hundredths of a second since the machine started. */
    started: at(19),
    /** A bit for each signal that it ignores. */
    ignored: at(30),
  };
}

type Fields = Partial<Record<"group" | "foreground" | "started", string | number | undefined>> & {
  state?: string | undefined;
};

function fromProc(pid: number | "self"): Fields {
  try {
    return parseStat(readFileSync(`/proc/${pid}/stat`, "latin1"));
  } catch (error) {
    return tolerate("ENOENT", "ESRCH")(error) ?? {};
  }
}

/** Throws when `ps` cannot say, so that a live process is never taken for dead. */
function fromPs(pid: number): Fields {
  const args = [..."stat pgid tpgid lstart".split(" ").flatMap((name) => ["-o", `${name}=`]), "-p", `${pid}`];
  const { stdout, exitCode, failure } = runSystemTool("ps", args);
  if (exitCode === undefined) throw new Error(failure);
  const [state, group, foreground, ...started] = stdout.trim().split(/\s+/);
  return { state, group, foreground, started: started.join(" ") };
}

/** Undefined for a process that has ended. */
export function processFacts(pid: number | "self"): ProcessFacts | undefined {
  const {
    state,
    group,
    foreground,
    started = "",
  } = HAS_PROC ? fromProc(pid) : fromPs(pid === "self" ? process.pid : pid);
  if (!state || state.startsWith("Z")) return undefined;
  const leader = Number(foreground);
  // Linux has -1 for no terminal, and 0 for a group in another namespace. macOS has 0 for none.
  const hasTerminal = leader >= (HAS_PROC ? 0 : 1);
  return {
    stopped: state.startsWith("T"),
    started: `${started}`,
    group: Number(group),
    foreground: hasTerminal ? leader : undefined,
  };
}

/** Names the boot and the namespace in which process numbers mean something, and gives this process's number there. */
export function processWorld(): { world: string; pid: number } {
  if (!HAS_PROC) return { world: `booted ${processFacts(1)?.started}`, pid: process.pid };
  const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  return { world: `${boot} ${readlinkSync("/proc/self/ns/pid")}`, pid: Number(readlinkSync("/proc/self")) };
}

/** Names one process for good, although its number will be reused. */
export interface ProcessIdentity {
  pid: number;
  /** The boot and the process namespace in which `pid` means something. */
  world: string;
  started: string;
}

let own: ProcessIdentity | undefined;

/** Undefined where the system will not say. */
export function ownIdentity(): ProcessIdentity | undefined {
  try {
    own ??= { ...processWorld(), started: processFacts("self")?.started ?? "" };
    return own;
  } catch (error) {
    return debugFailure("identifying this process")(error);
  }
}

/** A /proc that is mounted with `hidepid` leaves out other users' processes. */
function isHidden(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** "unknown" is not "dead": the process may be in another container, or on another machine that shares the folder. */
export function fateOf(identity: ProcessIdentity | undefined): "alive" | "dead" | "unknown" {
  try {
    if (!identity || identity.world !== processWorld().world) return "unknown";
    const facts = processFacts(identity.pid);
    if (!facts && isHidden(identity.pid)) return "unknown";
    return facts?.started === identity.started ? "alive" : "dead";
  } catch (error) {
    return debugFailure("asking after a process")(error) ?? "unknown";
  }
}
