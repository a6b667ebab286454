import type { Variables } from "@postern/protocol";
import type { Mount, Owner } from "@postern/settings";
import type { GitPlan } from "@postern/work-tree";

export interface SystemFiles {
  /** It also holds the masks: `empty-file` and `empty-folder`. */
  folder: string;
  /** By the name of a profile. */
  mounts: Map<string, Mount[]>;
}

/**
 * A mount over a path in the work tree. `pin` mounts a folder on itself, because a mount point cannot be renamed and
 * so nothing guarded beneath it can be swapped. `replace` mounts something else there, writable.
 */
export interface Guard {
  /** Relative to the work tree. */
  path: string;
  kind: "pin" | "readOnly" | "hide" | "replace";
  /** What is mounted there, if not the path itself. */
  source?: string | undefined;
  /** The sandbox goes on when the host replaces the path. */
  optional?: boolean | undefined;
  /** The path's other names, on a disk that ignores letter case. */
  spellings?: string[];
  folder: boolean;
  inode: number;
}

/** What the host looks up on disk before a sandbox can be specified. */
export interface HostFacts {
  user: Owner;
  workspace: string;
  homeFolder: string;
  egress: string | undefined;
  /** What a sandbox has in place of a mailbox that holds the proxy's socket. */
  proxyLinkFolder?: string | undefined;
  /** Absent when the runner can mount nothing. */
  systemFiles: SystemFiles | undefined;
  preferences: Variables;
  umask: number;
  guards: Guard[];
  git?: GitPlan | undefined;
  /** Postern's own variables for commands, such as git's. */
  variables: Record<string, string>;
}
