/// <reference types="node" preserve="true" />
import type { Command, CommandOptions, CommandResult, Commands, Decoded, Encoding } from "./commands.ts";
import type { Files } from "./files.ts";
import type { Jobs, Owner, Shell, Terminals } from "./owners.ts";

export interface ConnectOptions {
  /** The shared folder. Default: `POSTERN_MAILBOX`, or `/run/memory`. */
  mailbox?: string | undefined;
  /** Who asks, for the console and the journal. Default: `POSTERN_WHOAMI`. */
  whoami?: string | undefined;
  /** The watcher ends this process's work once it has been silent for this many milliseconds. Default 10,000. */
  leaseMs?: number | undefined;
  /** Is told when a call has to wait, for its turn or for the next watcher. Default: a line on stderr. */
  onWait?: ((message: string) => void) | undefined;
  /** Is told all that Postern has to say about this connection's calls, such as that a written file is held. */
  onNotice?: ((message: string) => void) | undefined;
}

/** What holds for every call in an open sandbox. */
export interface SandboxDefaults {
  /** Where commands, terminals, jobs and the shell start. A relative one starts at the work tree, the default. */
  cwd?: string | undefined;
  /** Variables for all of those. A call's own `env` is laid over them. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Further folders that file calls may reach; `["/"]` is all that a command can. The local runner must allow it. */
  fileRoots?: readonly string[] | undefined;
}

export interface OpenOptions extends SandboxDefaults {
  /** The name of the private home, which persists. Default `"default"`. */
  home?: string | undefined;
  /** In place of `home`, an empty one that is removed with the sandbox. Default false. */
  temporaryHome?: boolean | undefined;
  /** One of the host's named profiles. */
  profile?: string | undefined;
  /** Work in a private checkout of this git branch, which is made from HEAD if it is new. */
  branch?: string | undefined;
  /** In place of the connection's. */
  whoami?: string | undefined;
  /** Goes on when the watcher is stopped or dies, as does all that runs in it; calls wait for the next. Default false. */
  durable?: boolean | undefined;
  /** Outlives this process, until someone calls `close`. Default false. */
  detached?: boolean | undefined;
  /** Gives up waiting for the sandbox. */
  signal?: AbortSignal | undefined;
}

export interface RunOptions<E extends Encoding = "utf8"> extends CommandOptions<E>, Omit<OpenOptions, "detached"> {}

/** An open sandbox, as any launcher on its mailbox sees it. */
export interface SandboxInfo {
  id: string;
  whoami: string | undefined;
  /** Undefined for a temporary home. */
  home: string | undefined;
  profile: string | undefined;
  detached: boolean;
  durable: boolean;
}

export interface PortOptions {
  /** The port to listen on, on this process's loopback. Default: any free one. */
  localPort?: number | undefined;
}

/** A port on this process's loopback that leads into a sandbox. It closes with the sandbox. */
export interface OpenPort extends AsyncDisposable {
  /** `http://127.0.0.1:` and `localPort`. Any protocol over TCP will do. */
  readonly url: string;
  readonly localPort: number;
  /** Stops listening, and ends its connections. Safe to call again. */
  close(): Promise<void>;
}

export interface Ports {
  /** Opens a way to a port on the sandbox's loopback. The server may start later. */
  open(port: number, options?: PortOptions): Promise<OpenPort>;
}

/** `"local"` has no isolation. */
export type SandboxKind = "local" | "sandbox";

/**
 * An open sandbox. It keeps the process alive until it is closed, and disposing of it closes it. One that is detached
 * or was picked up does neither: disposing of it ends only this process's terminals, shells and jobs there.
 */
export interface Sandbox extends AsyncDisposable {
  /** Lets another process pick it up, with `postern.sandbox(id)` or `postern launch --in ID`. */
  readonly id: string;
  readonly kind: SandboxKind;
  /** The work tree, as commands see it: `/work` or the host's `workPath`, or on the local runner its real path. */
  readonly cwd: string;
  /** Whether it was closed, or has died. */
  readonly closed: boolean;
  readonly commands: Commands;
  readonly files: Files;
  readonly ports: Ports;
  /** These three belong to the sandbox's own, unnamed owner. */
  readonly terminals: Terminals;
  readonly shell: Shell;
  readonly jobs: Jobs;
  /** The owner of this name, made at first use. */
  owner(name: string): Owner;
  /** Runs git in the work tree. */
  git<E extends Encoding = "utf8">(
    args: readonly string[],
    options?: CommandOptions<E>,
  ): Promise<CommandResult<Decoded<E>>>;
  /** Ends everything in the sandbox, and resolves once it is gone. Safe to call again. */
  close(): Promise<void>;
}

/** A connection to a mailbox. While idle it does not keep the process alive. */
export interface Postern extends AsyncDisposable {
  readonly kind: SandboxKind;
  /** The work tree's path on the watcher's side. */
  readonly workspace: string;
  /** Runs one command in a fresh sandbox. */
  run<E extends Encoding = "utf8">(command: Command, options?: RunOptions<E>): Promise<CommandResult<Decoded<E>>>;
  open(options?: OpenOptions): Promise<Sandbox>;
  /** The sandboxes that are open on this mailbox, whoever opened them. */
  list(): Promise<SandboxInfo[]>;
  /** Picks up an open sandbox. Rejects with `SandboxLost` when it has ended. */
  sandbox(id: string): Promise<Sandbox>;
  /** Disposes of its sandboxes and aborts its runs. The session goes on. Safe to call again. */
  close(): Promise<void>;
}
