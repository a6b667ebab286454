import type { InputTaken, Keep } from "./durable-messages.ts";
import type { FileRequest } from "./file-request.ts";

// What travels on the channels between a watcher and its guest. It is no public format, but see LINK_VERSION.

/** The first channel. The guest closes it once it can serve. */
export interface Hello {
  kind: "hello";
  /** Where commands have the work tree and the home. `/work` and `/home/user` lead there. */
  work: string;
  home: string;
  /** The `workPath` setting, which leads to `work` too. */
  workPath?: string;
  /** The image's variables, where the runner has kept some of them from the guest's own process. */
  imageEnv?: Record<string, string>;
  /** The user's locale, time zone, editor and pager, for `inherit`. */
  preferences?: Record<string, string>;
  /** The sandbox's own variables, which `inherit` lays over all those. */
  env: Record<string, string>;
  /** Relay a loopback port to this unix socket, or without one over the stream. Port 0 takes any free one. */
  relay?: { port: number; socket?: string };
  /** Names that mean the sandbox itself. */
  hosts?: string[];
  /** The user's, for all that the guest and its commands create. */
  umask?: number;
  /** Become this user first. */
  user?: { uid: number; gid: number };
  /** The targets of the profile's mounts, which file operations may reach. */
  mounts?: string[];
  /** Refuse a file operation that names further roots. */
  fixedRoots?: boolean;
  /** The guest has a container to itself, with its own paths and control group. */
  contained: boolean;
}

export interface TerminalSize {
  cols: number;
  rows: number;
}

/** Starts a process. The guest sends `started`, the output, and closes with an `Ending`. */
export interface Spawn {
  kind: "spawn";
  argv: string[];
  env: Record<string, string>;
  cwd: string;
  inherit: boolean;
  stdin: boolean;
  /** Run on a controlling terminal of this size. */
  terminal?: TerminalSize;
  /** Let Ctrl-Z on that terminal stop the process. */
  jobControl?: boolean | undefined;
  /** Write stdout and stderr to one 80x24 terminal, and keep stdin apart. */
  plain?: boolean;
  mergeStderr?: boolean;
  /** When the process ends by itself, what it started goes on. */
  background?: boolean;
  keep?: Keep;
}

/** Carries out a file operation, and is answered like a `Spawn`. */
export interface FileOperation {
  kind: "file";
  request: FileRequest;
  keep?: Keep;
}

/** Closed once all that ended commands left running has obeyed a TERM, or the grace is over. */
export interface StopBackground {
  kind: "stop-background";
  graceMs: number;
}

/** Closed at once by a guest that is alive. */
export interface Ping {
  kind: "ping";
  /** Asks for `Writes` in the ending. A guest that cannot tell leaves them out. */
  writes?: true;
  /** Asks for `ForegroundJob` in the ending. */
  job?: true;
}

/** The processes in the foreground of the first command's terminal. */
export interface ForegroundJob {
  /** Whether any of their threads is on a processor, wants one, or waits for the disk. */
  computes: boolean;
  /** The age of the newest living process that they have started. */
  newestChildMs?: number | undefined;
}

/** The kernel's counts for a sandbox's processes, ended ones included. */
export interface Writes {
  /** To any file, pipe or socket. */
  allBytes: number;
  /** To a block device, less what was deleted before it got there. */
  deviceBytes: number;
}

/** A connection to a port on the sandbox's loopback. The guest sends `started` once it stands. */
export interface Connect {
  kind: "connect";
  port: number;
  /** Otherwise it ends as soon as the server has ended its side. */
  halfOpen: boolean;
  keep?: Keep;
}

/** Gives the sandbox things of the host's, before any command starts. The guest closes it with an `Ending`. */
export interface Lend {
  kind: "lend";
  /** Each port on loopback is to lead to a service. */
  ports?: { port: number; service: string }[];
  /** A socket in `LENT_DIR` is to lead to the proxy. */
  proxySocket?: boolean;
  /** A socket's address, at which the guest is to hold each connection open for as long as it lives. */
  lifeline?: string;
  ssh?: { service: string; knownHosts: string };
  /** Authorities to trust beside the image's, as PEM. */
  certificates?: string[];
  /** Beneath the variables of the greeting. They replace those that were lent before. */
  variables?: Record<string, string>;
}

export type ChannelRequest = Connect | Lend | Hello | Ping | Spawn | FileOperation | StopBackground;

/** The one kind of channel that a guest opens: a connection to a service that the watcher offers it. */
export interface ServiceConnection {
  service: string;
}

/** Durable work obeys an order with an `id` only once. */
export type Order = { id?: string } & (
  | { type: "eof" }
  | ({ type: "resize" } & TerminalSize)
  | { type: "signal"; signal: string }
  // A stop ends all that the command started. With `groupOnly`, what has left its process group goes on.
  | { type: "stop"; graceMs: number; groupOnly?: boolean }
);

export interface Started {
  type: "started";
  /** The process group, when a process was started. */
  pid?: number;
  /** For durable work that an earlier watcher began. */
  taken?: InputTaken;
}

/** How a channel's work ended: with an exit code, or with a reason why it could not be done. */
export interface Ending {
  exit?: number | undefined;
  error?: string | undefined;
  /** Without an `error`, a hint about the exit code. */
  message?: string | undefined;
  writes?: Writes | undefined;
  job?: ForegroundJob | undefined;
}

/** How the isolation probe ends after all its attempts: `node` if it reached that, or else `vsock` if it made one. */
export const PROBE_EXIT = { done: 0, vsock: 40, node: 41 };
/** The kubelet's, which every node has open. */
export const NODE_PORT = 10250;

export type Variables = Record<string, string>;

function gitSettings(variables: Variables): [key: string, value: string][] {
  const settings: [string, string][] = [];
  for (let n = 0; n < Number(variables.GIT_CONFIG_COUNT) && `GIT_CONFIG_KEY_${n}` in variables; n++) {
    settings.push([variables[`GIT_CONFIG_KEY_${n}`] ?? "", variables[`GIT_CONFIG_VALUE_${n}`] ?? ""]);
  }
  return settings;
}

/** Lays `over` on `under`. Git's numbered settings are one list, so those of `under` that `over` lacks join its end. */
export function layVariables(under: Variables, over: Variables): Variables {
  const laid = { ...under, ...over };
  const given = gitSettings(over);
  // A count that is absent needs no joining, and one that is wrong is git's to report.
  if (Number(over.GIT_CONFIG_COUNT) !== given.length) return laid;
  const kept = gitSettings(under).filter(([key]) => !given.some(([own]) => own.toLowerCase() === key.toLowerCase()));
  for (const [n, [key, value]] of kept.entries()) {
    laid[`GIT_CONFIG_KEY_${given.length + n}`] = key;
    laid[`GIT_CONFIG_VALUE_${given.length + n}`] = value;
  }
  return { ...laid, GIT_CONFIG_COUNT: String(given.length + kept.length) };
}
