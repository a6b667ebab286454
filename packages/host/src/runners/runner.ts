import type { PosternError } from "@postern/protocol/errors";
import type { Hello } from "@postern/protocol/guest-messages";
import type { Owner, Places } from "../policy/places.ts";
import type { Profile } from "../policy/profiles.ts";
import type { Settings } from "../settings/schema.ts";

/** Where a sandbox has the guest's runtime. */
export const RUNTIME_DIR = "/.postern";

export interface SandboxSpec {
  profile: Profile;
  /** The request's `home` field. */
  home: string;
  /** That home's folder under the record root. */
  homeFolder: string;
}

/** What the watcher needs to carry a guest's proxy connections over its stream. */
export interface CarriedProxy {
  /** The folder that holds the proxy's socket. */
  folder: string;
  /** While much waits to be sent to the guest: resolves when that has eased. */
  congestion(): Promise<void> | undefined;
}

/** A started guest: a byte stream, a way to kill it, and how it ended. */
export interface Guest {
  hello: Omit<Hello, "kind">;
  /** A harmless command that is sure to exist, for warming a spare guest's code. */
  rehearsal?: string[];
  /** Called once. The stream must never be paused, and a chunk may be reused after the call. */
  read(listener: (chunk: Buffer) => void): void;
  /** Returns how many bytes now wait to be sent. */
  write(header: Buffer, payload: Buffer): number;
  /** Resolves when the stream has ended, with the reason to give if nobody asked for that. */
  ended: Promise<PosternError>;
  /**
   * Resolves once nothing of the sandbox runs any more, or the runner has done all it can. Never rejects.
   * With `gently`, nothing is wrong with the guest, and the runner may give it a moment to leave.
   */
  kill(gently?: boolean): Promise<void>;
  /** For a guest that cannot see the proxy's socket. Only such a guest may open channels. */
  proxy?: CarriedProxy;
  /** Whether a guest started now would differ, for instance in its image. */
  outdated?(): Promise<boolean>;
  /** Why this sandbox no longer isolates as it should, if so. */
  breach?(): PosternError | undefined;
  /** For a runner with no container to kill: a process group began or ended. */
  track?(group: number, alive: boolean): void;
}

export interface Runner {
  /** Throws a PosternError whose code and message go to the launcher. `closing` cuts a long start short. */
  start(spec: SandboxSpec, closing?: AbortSignal): Promise<Guest>;
  /** Called after every guest was killed. */
  close(): Promise<void>;
}

export interface RunnerContext {
  settings: Settings;
  places: Places;
  owner: Owner;
  profiles: Profile[];
  /** The same for every watcher of this mailbox and state folder, and for no other. Leftovers carry it. */
  label: string;
  notice(message: string): void;
}

/** Checks what the runner needs and removes its own leftovers. Throws a PosternError that names the way out. */
export type CreateRunner = (context: RunnerContext) => Promise<Runner>;
