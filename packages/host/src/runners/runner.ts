import type { Owner, Places, Profile, Settings } from "@postern/settings";
import type { Guest } from "../link/guest.ts";
import type { SandboxSpec } from "../policy/specification.ts";
import type { StartServices } from "./services.ts";

/** Translates a sandbox's specification for one kind of engine, and starts a guest there. */
export interface Runner {
  /** Whom a sandbox must run as, to write files as the work tree's owner. */
  readonly user: Owner;
  /** A folder of the watcher's own from which sandboxes can mount. Absent when the runner can mount nothing. */
  readonly files?: string;
  /** The image that it has chosen for a profile that names none, where that is not the usual one. */
  readonly images?: Map<Profile, string>;
  /** What it found and chose, a line each, for `doctor`. */
  readonly findings?: string[];
  /** Absent when the runner cannot give a sandbox services. */
  readonly startServices?: StartServices | undefined;
  /** Where a start takes several calls to an engine: resolves once the first sandbox's last call is out. */
  readonly underWay?: Promise<unknown>;
  /** Throws a PosternError whose code and message go to the launcher. `signal` cuts a long start short. */
  start(spec: SandboxSpec, signal: AbortSignal): Promise<Guest>;
  /** A new stream to a guest that the context `spared`. One that cannot be reached is removed. */
  rejoin?(handle: string, spec: SandboxSpec): Promise<Guest>;
  /** For a runner that must try a real sandbox to know that it isolates. Called once, before any `start`. */
  verify?(spec: SandboxSpec): Promise<void>;
  /** Rejects with a PosternError when the engine does not answer. */
  ping?(): Promise<void>;
  /** Called after every guest was killed or let go. */
  close(): Promise<void>;
}

export interface RunnerContext {
  settings: Settings;
  places: Places;
  owner: Owner;
  profiles: Profile[];
  /** The same for every watcher of this mailbox and state folder, and for no other. Leftovers carry it. */
  label: string;
  /** The handles of leftovers that are to be rejoined, not removed. */
  spared: string[];
  /** Aborted when the host closes. It ends a pull, a build or any other long wait. */
  closing: AbortSignal;
  notice(message: string): void;
  /** The engine may have gone away, or come back. */
  engineChanged(): void;
}

/** Checks what the runner needs and removes its own leftovers. Throws a PosternError that names the way out. */
export type CreateRunner = (context: RunnerContext) => Promise<Runner>;
