import { join } from "node:path";
import { EGRESS_DIR, HOME_DIR, WORK_DIR } from "@postern/protocol";
import type { Mount, Profile } from "@postern/settings";
import { isWithin, pathInTree } from "@postern/settings";
import type { HostFacts } from "./host-facts.ts";

const isCovered = (mounts: Mount[], path: string): boolean => mounts.some(({ target }) => isWithin(target, path));

/** The writable folders in memory, beside `/dev/shm`. */
export const scratchFolders = (mounts: Mount[]): string[] => [
  "/tmp",
  ...(isCovered(mounts, "/var/tmp") ? [] : ["/var/tmp"]),
];

function workTreeMounts(profile: Profile, { workspace, git }: HostFacts): Mount[] {
  const tree = git?.tree ?? workspace;
  // The root is read-only and can hold no link, so each name of the work tree is a mount, with all that lies on it.
  const tops = [...new Set([WORK_DIR, profile.workPath, git?.alias ?? WORK_DIR])];
  const trees = tops.flatMap((top) => [
    { source: tree, target: top, readOnly: false },
    ...(git?.covers ?? []).map(({ path, source = join(tree, path), writable }) => ({
      source,
      target: join(top, path),
      readOnly: !writable,
    })),
  ]);
  const own = profile.mounts.flatMap((mount) => {
    const path = pathInTree(mount.target);
    return path === undefined ? mount : tops.map((top) => ({ ...mount, target: join(top, path) }));
  });
  const restricted = (mount: Mount) => ({ ...mount, readOnly: mount.readOnly || profile.readOnlyWorkspace });
  return [...[...(git?.mounts ?? []), ...trees].map(restricted), ...own];
}

/** All that a sandbox mounts. A profile's own mount of a system file, or of a folder above it, takes its place. */
export const mountsFor = (profile: Profile, facts: HostFacts): Mount[] => [
  ...(facts.systemFiles?.mounts.get(profile.name) ?? []).filter(({ target }) => !isCovered(profile.mounts, target)),
  { source: facts.homeFolder, target: HOME_DIR, readOnly: false },
  ...(facts.proxyLinkFolder ? [{ source: facts.proxyLinkFolder, target: EGRESS_DIR, readOnly: true }] : []),
  ...workTreeMounts(profile, facts),
];
