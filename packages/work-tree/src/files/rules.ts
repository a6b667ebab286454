import type { Content } from "./content.ts";
import type { Found } from "./entry.ts";
import type { TreePath } from "./tree-path.ts";

/** What the host's policy says about paths and contents. The sync asks, and knows nothing of settings or git. */
export interface Rules {
  /** Each side has its own there, and nothing crosses. */
  isApart(path: TreePath): boolean;
  /** `siblings` are the names in the user's folder that holds it. */
  isHidden(path: TreePath, siblings: () => Iterable<string>): boolean;
  /** Why a sandbox's change of this path must wait for the user. `after` is absent for a deletion. */
  reasonToHold(path: TreePath, after: Found | undefined): string | undefined;
  /** Whether a large folder may stay out of the copy. */
  isIgnored(path: TreePath): Promise<boolean>;
  /** Whether `admit` and `release` must see the bytes of this file among the dependencies. They see all others. */
  inspects(path: TreePath): boolean;
  /** What the copy gets of the user's file: the same, other bytes, or nothing. `masked`: its secrets are left out. */
  admit(path: TreePath, content: Content): Promise<{ content?: Content | undefined; masked?: boolean }>;
  /** Whether the copy gets less than all of the user's file. */
  withholds(path: TreePath): Promise<boolean>;
  /** What the user gets of a sandbox's file, or why it must wait. */
  release(path: TreePath, content: Content): Promise<Content | string>;
}
