import type { EgressProxy } from "@postern/egress";
import type { GuestLink, Observer } from "@postern/host";
import type { RunInput } from "@postern/protocol";
import type { Profile, Settings } from "@postern/settings";
import type { ControlServer } from "../control/control-server.ts";
import type { RunFolder } from "./run-folder.ts";
import type { RunSettings } from "./run-plan.ts";
import type { RunStatus } from "./run-status.ts";

/** What is known of a run before anything is made for it. */
export interface RunContext {
  request: RunInput;
  /** Frozen. A part changes the host's settings only by what its `prepare` returns. */
  plan: RunSettings;
  /** Where a part takes requests from the user's other commands. */
  control: ControlServer;
  /** The way to the user. A named run's process has no terminal, so nothing writes to stderr by itself. */
  notice(message: string): void;
  /** Asks a run that is still starting to give up. */
  signal: AbortSignal;
  /** To the run's sandbox, once that has started. */
  link(): GuestLink | undefined;
  /** What the proxy needs for imported MCP servers: rules, `NAME@HOST` bindings, and the secrets' values by name. */
  mcp?: { allow: string[]; secret: string[]; values: Record<string, string> } | undefined;
}

/** A run's request, once it has been answered. */
export interface Ran {
  session: string;
  tookMs: number;
}

export type PartStatus = RunStatus & { calls?(): EgressProxy["calls"] };

/** Something that lives as long as a run. The steps come in this order, and an error in the first two ends the run. */
export interface RunPart {
  /** The run has its folder, and no host yet. What this returns is laid over the host's settings. */
  prepare?(folder: RunFolder): Partial<Settings> | undefined | Promise<Partial<Settings> | undefined>;
  /** A sandbox has started, and runs nothing until this is done. */
  equip?(link: GuestLink, profile: Profile): unknown;
  /** Is told of every request in the run's mailbox. */
  observer?: Observer;
  /** What it adds to `postern ls`. It may be asked at any time, and every second. `counts` may start git. */
  status?(counts: boolean): PartStatus | Promise<PartStatus>;
  /** The command has ended, or will never start. Called once, whichever earlier steps were. */
  stop?(): unknown;
  /** No sandbox is left, and the folder is still there. Gives the run's closing lines. */
  summary?(ran?: Ran): string[] | Promise<string[]>;
}
