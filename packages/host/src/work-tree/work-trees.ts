import { existsSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { HOME_DIR, PosternError, quote, WORK_DIR } from "@postern/protocol";
import { limitsOf, type Mount, type Owner, type Places, type Profile, resolveWorkPath } from "@postern/settings";
import { isWithin, realPath } from "@postern/system";
import {
  type CopyPolicy,
  conversationFolders,
  conversationsIn,
  expireRecords,
  GitFiles,
  gitVariables,
  type Need,
  WorkTree,
  type WorkTreeContext,
  type WorkTreeView,
} from "@postern/work-tree";
import type { SandboxKind } from "../policy/specification.ts";
import { copyPolicyOf, type PolicyParts } from "./copy-policy.ts";

/** What the program around a host says about its work tree, and wants to hear. */
export interface WorkTreeOptions extends Pick<WorkTreeContext, "subject" | "from" | "progress" | "recorded"> {
  /** Where sandboxes get a folder that lasts as long as their copy or checkout, for the marks of `--setup`. */
  setupDir?: string | undefined;
}

export interface WorkTreesParts
  extends WorkTreeOptions,
    Omit<PolicyParts, "subject">,
    Pick<WorkTreeContext, "underWay"> {
  places: Places;
  owner: Owner;
  profiles: Profile[];
  notice(message: string): void;
}

/** The host's work tree, and those that profiles have of their own. A runner that can mount nothing has the folders as they are. */
export class WorkTrees {
  readonly #parts: WorkTreesParts;
  readonly #trees = new Map<string, WorkTree>();
  readonly #policies = new Map<Profile, CopyPolicy>();
  #variables: Promise<Record<string, string>> | undefined;

  /** Throws `invalid_config`. */
  constructor(parts: WorkTreesParts) {
    const { settings, places, profiles } = parts;
    const { runner, protectGit, review } = settings;
    const shared = settings.workTree === "shared";
    this.#parts = parts;
    if (review && (shared || runner === "local")) {
      const wayOut = shared ? 'remove "workTree": "shared"' : "use --runner docker";
      throw new PosternError("invalid_config", `--review needs a private copy: ${wayOut}`);
    }
    for (const profile of runner === "local" ? [] : profiles) {
      const workspace = this.#pathOf(profile);
      if (workspace === undefined) continue;
      this.#policies.set(profile, copyPolicyOf(profile, workspace, parts));
      if (this.#trees.has(workspace)) continue;
      const tree = new WorkTree({
        ...parts,
        workspace,
        root: places.root,
        workPath: resolveWorkPath(settings.workPath, workspace),
        watcher: JSON.stringify([places.mailbox, places.state]),
        shared,
        protectGit,
        orphanMs: limitsOf(settings).orphanMs,
        mostCheckouts: limitsOf(settings).homes,
      });
      this.#trees.set(workspace, tree);
    }
    // Asked while the engine answers its first calls, where they are likely to be wanted.
    if (!this.#hasPrivateGit || !existsSync(join(places.workspace, ".git"))) setTimeout(() => this.variables());
  }

  /** Undefined for a profile whose sandboxes each get an empty one, and on the local runner. */
  of(profile: Profile): WorkTree | undefined {
    return this.#trees.get(this.#pathOf(profile) ?? "");
  }

  /** What a sandbox asks of its work tree. A temporary home's git folder is that sandbox's own. */
  needOf({ profile, home, branch }: SandboxKind, id: string): Need {
    const group = JSON.stringify([profile.name, home ?? { id }]);
    return {
      policy: this.#policies.get(profile) as CopyPolicy,
      group,
      temporary: home === null && branch === undefined,
      branch,
      conversations: branch === undefined ? undefined : conversationFolders(home, this.#parts.settings.agents),
    };
  }

  /** What a sandbox mounts for its work tree's sake, beside the view's own. Throws `denied`. */
  mountsOf(kind: SandboxKind, { copy, folder }: WorkTreeView): Mount[] {
    const { setupDir, owner } = this.#parts;
    const own = kind.branch === undefined ? copy : folder;
    if (own === undefined) return this.#sharesOf(kind);
    const mount = (name: string, target: string): Mount => {
      new GitFiles(own, owner).makeFolder(name);
      return { source: join(own, name), target, readOnly: false };
    };
    const conversations = (this.needOf(kind, "").conversations ?? []).flatMap((path) => {
      const target = join(HOME_DIR, relative(kind.home ?? "", path));
      const isTaken = (other: Mount) => isWithin(other.target, target) && (other.readOnly || other.target === target);
      return kind.profile.mounts.some(isTaken) ? [] : mount(conversationsIn(path), target);
    });
    return [...this.#sharesOf(kind), ...conversations, ...(setupDir ? [mount("setup", setupDir)] : [])];
  }

  /** The folders of the work tree that a sandbox has live. Throws `denied` when one has become a link. */
  #sharesOf({ profile }: SandboxKind): Mount[] {
    const workspace = this.#pathOf(profile);
    if (workspace === undefined || this.#parts.settings.workTree === "shared") return [];
    return profile.share.map((path) => {
      const source = join(workspace, path);
      if (realPath(source) === source && statSync(source, { throwIfNoEntry: false })?.isDirectory()) {
        return { source, target: join(WORK_DIR, path), readOnly: profile.readOnlyWorkspace };
      }
      throw new PosternError(
        "denied",
        `share: ${quote(path)} is no folder of the work tree, or is reached through a link: create it, or name the real one`,
      );
    });
  }

  /** Git's variables for a sandbox that has no private git folder. */
  variables(): Promise<Record<string, string>> {
    this.#variables ??= gitVariables(this.#hasPrivateGit ? "/" : this.#parts.places.workspace);
    return this.#variables;
  }

  /** Throws what would keep any sandbox from starting, and brings home what a killed watcher had not. */
  async open(): Promise<void> {
    for (const tree of this.#trees.values()) await tree.open();
  }

  /** After the last sandbox has ended. */
  async close(): Promise<void> {
    await Promise.all([...this.#trees.values()].map((tree) => tree.close()));
    if (!this.#parts.subject && this.#trees.size > 0) expireRecords();
  }

  get #hasPrivateGit(): boolean {
    return this.#trees.size > 0 && this.#parts.settings.protectGit;
  }

  #pathOf({ workspace }: Profile): string | undefined {
    return workspace === null ? undefined : (workspace ?? this.#parts.places.workspace);
  }
}
