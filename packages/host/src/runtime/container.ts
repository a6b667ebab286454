// What a sandbox's container is on this machine, whether an engine starts it or an OCI runtime does.
import {
  EGRESS_DIR,
  EGRESS_SOCKET,
  HOME_DIR,
  PosternError,
  PROXY_PORT,
  quote,
  RUNTIME_DIR,
  WORK_DIR,
} from "@postern/protocol";
import { checkApart, type Mount, type Owner, type Places, type Profile } from "@postern/settings";
import { isWithin, realPath } from "@postern/system";
import type { Guest } from "../link/guest.ts";
import type { SandboxSpec } from "../policy/specification.ts";
import { LOADER } from "./runtime.ts";

export const HOSTNAME = "sandbox";

/** The mount options of each writable folder in memory. */
export const scratchOptions = ({ limits }: SandboxSpec): string[] => [
  ...["rw", "exec", "nosuid", "nodev", "mode=1777"],
  `size=${limits.tmpBytes}`,
];

/** All that it mounts from the host. Without `withSocket`, the proxy is reached over the guest's stream. */
export const containerMounts = ({ mounts, egress }: SandboxSpec, runtime: string, withSocket: boolean): Mount[] => [
  { source: runtime, target: RUNTIME_DIR, readOnly: true },
  ...mounts,
  ...(egress && withSocket ? [{ source: egress, target: EGRESS_DIR, readOnly: true }] : []),
];

/** What is the same for every guest in a container or a pod. */
export const containedGuest = (
  { egress }: SandboxSpec,
  imageEnv: Record<string, string>,
  withSocket: boolean,
): Pick<Guest, "hello" | "rehearsal"> => ({
  hello: {
    work: WORK_DIR,
    home: HOME_DIR,
    imageEnv,
    env: {},
    contained: true,
    ...(egress && { relay: { port: PROXY_PORT, ...(withSocket && { socket: `${EGRESS_DIR}/${EGRESS_SOCKET}` }) } }),
  },
  rehearsal: [LOADER, "--version"],
});

/** The host's folders that profiles add to the watcher's own. */
export const profileFolders = (profiles: Profile[]): string[] =>
  profiles.flatMap(({ mounts, workspace }) => [
    ...mounts.map(({ source }) => source),
    ...(workspace ? [workspace] : []),
  ]);

export function checkOwner({ uid }: Owner, workspace: string): void {
  const self = process.getuid?.();
  if (self === 0 || self === uid) return;
  const message = `workspace ${quote(workspace)} belongs to user ${uid}, and user ${self} cannot give that user a home: run the watcher as its owner or as root`;
  throw new PosternError("invalid_config", message);
}

/** Refuses to mount a folder through which a sandbox would reach the engine. */
export function checkSocketOutside(socket: string | undefined, places: Places, profiles: Profile[]): void {
  const sources = [places.workspace, ...(places.egress ? [places.egress] : []), ...profileFolders(profiles)];
  const holder = socket && sources.find((source) => isWithin(source, realPath(socket)));
  if (!holder) return;
  throw new PosternError("invalid_config", `${quote(holder)} holds the engine's socket: mount a narrower folder`);
}

export function checkCacheApart(cache: string, places: Places): void {
  const writableByOthers = Object.entries(places).filter(([name]) => name !== "state");
  checkApart([["the runtime's cache (XDG_CACHE_HOME)", cache], ...writableByOthers]);
}
