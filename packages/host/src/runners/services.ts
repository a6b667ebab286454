import { clip, printable } from "@postern/protocol";
import type { GuestLink } from "../link/guest-link.ts";
import type { SandboxSpec } from "../policy/specification.ts";

/** A service's container, as a runner hands it back. It goes with its sandbox. */
export interface StartedService {
  name: string;
  /** One of these must take connections. */
  ports: number[];
  /** Must then pass. */
  command: string[] | undefined;
  /** Runs a command in its container. Gives what that printed if it failed, and otherwise undefined. */
  check(command: string[], signal: AbortSignal): Promise<string | undefined>;
  /** Resolves when it stops, with how, in words. It may never do so once its sandbox is lost. */
  ended: Promise<string>;
  /** The end of its output. */
  output(): Promise<string>;
  /** What it has written to the engine's disk. Asking may take seconds. */
  diskBytes?(): Promise<number>;
  /** Whether its image's name now stands for another. */
  outdated?(): Promise<boolean>;
}

/** Starts a specification's services beside the greeted guest that has this handle. It does not wait for them. */
export type StartServices = (handle: string, spec: SandboxSpec, link: GuestLink) => Promise<StartedService[]>;

const SHOWN_LINES = 12;

/** A clause for a message, which is one line. */
export function lastLines(subject: string, output: string): string {
  const lines = output.split("\n").flatMap((line) => line.trim() || []);
  const shown = lines.slice(-SHOWN_LINES).map((line) => printable(clip(line, 300)));
  return shown.length > 0 ? `; ${subject}: ${shown.join(" | ")}` : "";
}

const takesConnections = (link: GuestLink, port: number): Promise<boolean> =>
  new Promise((resolve, reject) => {
    link.lost.throwIfAborted();
    const lose = () => reject(link.lost.reason);
    link.lost.addEventListener("abort", lose);
    const channel = link.open({ kind: "connect", port, halfOpen: false });
    channel.listener = {
      message() {
        resolve(true);
        channel.signal({ type: "gone" });
      },
      close() {
        link.lost.removeEventListener("abort", lose);
        resolve(false);
      },
    };
  });

/** Whether one of these ports on a sandbox's loopback takes connections. */
export const anyListens = async (link: GuestLink, ports: number[]): Promise<boolean> =>
  (await Promise.all(ports.map((port) => takesConnections(link, port)))).includes(true);
