import type { Variables } from "@postern/protocol";
import type { Mount, Owner } from "@postern/settings";
import type { WorkTreeView } from "@postern/work-tree";

export interface SystemFiles {
  folder: string;
  /** By the name of a profile. */
  mounts: Map<string, Mount[]>;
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
  git?: WorkTreeView | undefined;
  /** Postern's own variables for commands, such as git's. */
  variables: Record<string, string>;
}
