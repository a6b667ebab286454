import { existsSync, statSync } from "node:fs";
import { delimiter, dirname, join, relative, resolve } from "node:path";
import { HOME_DIR, PosternError, quote, WORK_DIR } from "@postern/protocol";
import {
  hiddenPaths,
  hidePredicate,
  limitsOf,
  type Mount,
  type Owner,
  type Places,
  type Plan,
  type Profile,
  pathInTree,
  plainHidden,
  resolveWorkPath,
  type Settings,
  waypoints,
} from "@postern/settings";
import { isWithin, realPath } from "@postern/system";
import {
  type CopyPolicy,
  conversationsIn,
  expireRecords,
  GitFiles,
  isInDependencies,
  type Need,
  WorkTree,
  type WorkTreeContext,
  type WorkTreeView,
} from "@postern/work-tree";
import type { SandboxKind } from "../policy/specification.ts";
import { conversationFolders } from "./conversations.ts";
import { gitVariables } from "./git-variables.ts";
import { keySources } from "./key-sources.ts";

/** What the program around a host says about its work tree, and wants to hear. */
export interface WorkTreeOptions extends Pick<WorkTreeContext, "subject" | "from" | "progress" | "recorded"> {
  /** Where sandboxes get a folder that lasts as long as their copy or checkout, for the marks of `--setup`. */
  setupDir?: string | undefined;
}

export interface WorkTreesParts extends WorkTreeOptions {
  settings: Settings & Partial<Pick<Plan, "egressLog" | "routes" | "secret" | "secrets">>;
  places: Places;
  owner: Owner;
  profiles: Profile[];
  /** The folder of Postern's own code. */
  bundle: string;
  notice(message: string): void;
}

const invalid = (message: string) => new PosternError("invalid_config", message);

/** The places on these paths' ways that lie in a work tree, from its top. */
const placesIn = (workspace: string, paths: string[]): string[] =>
  paths
    .flatMap(waypoints)
    .flatMap((path) => (path !== workspace && isWithin(workspace, path) ? relative(workspace, path) : []));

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
      throw invalid(`--review needs a private copy: ${shared ? 'remove "workTree": "shared"' : "use --runner docker"}`);
    }
    for (const profile of runner === "local" ? [] : profiles) {
      const workspace = this.#pathOf(profile);
      if (workspace === undefined) continue;
      this.#policies.set(profile, this.#policyOf(profile, workspace));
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

  #policyOf(profile: Profile, workspace: string): CopyPolicy {
    const { settings, subject, bundle } = this.#parts;
    const { hide, share, mounts } = profile;
    const config = placesIn(workspace, settings.configFile ? [settings.configFile] : []);
    // The host loads its own code as it goes.
    const own = placesIn(workspace, [bundle.includes("/node_modules/") ? dirname(bundle) : bundle]);
    if (settings.workTree === "shared" && hide.length > 0) {
      throw invalid(
        'hide needs a private copy, since a shared work tree is mounted whole: remove one of hide and "workTree": "shared"',
      );
    }
    const live =
      settings.workTree === "shared" && !profile.readOnlyWorkspace
        ? config
        : config.filter((path) => share.some((folder) => isWithin(folder, path)));
    if (live.length > 0)
      throw invalid(
        `a sandbox could change the config file ${quote(settings.configFile ?? "")}: move it out of what is shared`,
      );
    const exposed =
      share.length > 0 &&
      hiddenPaths(workspace, hide).find((path) =>
        share.some((folder) => isWithin(folder, path) || isWithin(path, folder)),
      );
    if (exposed) throw invalid(`${quote(exposed)} is both hidden and shared: remove one of the two`);
    const isHidden = hidePredicate(hide);
    for (const path of mounts.flatMap(({ target }) => pathInTree(target) ?? [])) {
      const steps = path.split("/").map((_, at, names) => names.slice(0, at + 1).join("/"));
      const hidden = steps.find(isHidden) ?? plainHidden(hide).find((one) => isWithin(path, one));
      if (hidden === undefined) continue;
      const fault = `the mount at ${quote(path)} in the work tree overlaps ${quote(hidden)}, which is hidden`;
      throw new PosternError("denied", `${fault}: choose another target`);
    }
    // An entry such as `./bin` means the work tree's whenever the user is there.
    const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => resolve(workspace, folder));
    // Only the last place of each way is the file or folder itself. A link on the way is a place of its own.
    const ends = (paths: string[]) =>
      paths.filter((path) => !paths.some((other) => other !== path && isWithin(path, other)));
    return {
      hide,
      show: profile.show,
      keys: keySources(settings, workspace),
      apart: [...share, ...mounts.flatMap(({ target }) => pathInTree(target) ?? [])],
      guarded: [
        ends(config),
        ends(own),
        // The proxy has it open.
        ends(placesIn(workspace, settings.egressLog ? [settings.egressLog] : [])),
        onPath.some((folder) => realPath(folder) === workspace) ? ["."] : [],
        ...onPath.map((folder) => ends(placesIn(workspace, [folder])).filter((path) => !isInDependencies(path))),
      ].flat(),
      holdsDependencies: subject?.kind !== "run",
      review: settings.review ?? false,
    };
  }
}
