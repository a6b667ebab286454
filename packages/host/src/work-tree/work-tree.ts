import { existsSync } from "node:fs";
import { join } from "node:path";
import { PosternError } from "@postern/protocol";
import type { Owner, Places } from "@postern/settings";
import { isWithin, limitsOf, type Profile } from "@postern/settings";
import { type GitPlan, type GitSession, WorkTreeGit } from "@postern/work-tree";
import type { Guard } from "../policy/host-facts.ts";
import type { SandboxKind } from "../policy/specification.ts";
import { GitNotices } from "./git-notices.ts";
import { gitVariables } from "./git-variables.ts";
import { Guards, type GuardsParts, replacedGuard } from "./guards.ts";

export interface WorkTreeParts extends GuardsParts {
  places: Places;
  owner: Owner;
}

/** How one sandbox gets the work tree. Plain data. */
export interface WorkTreeView {
  guards: Guard[];
  /** Absent when `.git` is shared as it is. */
  git?: GitPlan | undefined;
}

export interface GitUse extends GitSession {
  /** Git's messages since the last call. */
  takeNotices(): string[];
}

const hiddenIn = (guards: Guard[]): string[] => guards.flatMap(({ kind, path }) => (kind === "hide" ? path : []));

/** The user's work tree as sandboxes get it: with masks and guards, and with a git folder that is not the user's. */
export class WorkTree {
  readonly #workspace: string;
  readonly #orphanMs: number;
  /** Absent when the runner can mount nothing. */
  readonly #guards: Guards | undefined;
  readonly #git: WorkTreeGit | undefined;
  readonly #notices = new GitNotices();
  readonly #warmed = new Set<string | undefined>();
  #variables: Promise<Record<string, string>> | undefined;

  constructor(parts: WorkTreeParts) {
    const { settings, owner, profiles, notice } = parts;
    const { workspace, root, mailbox, state } = parts.places;
    this.#workspace = workspace;
    this.#orphanMs = limitsOf(settings).orphanMs;
    this.#guards = settings.runner === "local" ? undefined : new Guards(workspace, parts);
    if (this.#guards && settings.protectGit) {
      const canMount = (path: string) => settings.runner !== "kubernetes" || isWithin(workspace, path);
      const { workPath } = profiles[0] as Profile;
      const mostCheckouts = limitsOf(settings).homes;
      const watcher = JSON.stringify([mailbox, state]);
      const tell = (message: string) => {
        notice(message);
        this.#notices.add(message);
      };
      this.#git = new WorkTreeGit({ workspace, root, workPath, owner, watcher, mostCheckouts, canMount, notice: tell });
    }
    // Asked while the engine answers its first calls, where they are likely to be wanted.
    if (!this.#git || !existsSync(join(workspace, ".git"))) setTimeout(() => this.variables());
  }

  /** Git's variables for a sandbox that has no private git folder. */
  variables(): Promise<Record<string, string>> {
    this.#variables ??= gitVariables(this.#git ? "/" : this.#workspace);
    return this.#variables;
  }

  /** Throws what would keep any sandbox from starting, and brings home what a killed watcher had not. */
  async open(): Promise<void> {
    await this.#guards?.check();
    await this.#git?.open();
  }

  /** Makes a branch's private checkout ready, and returns it with the user's git folder. Throws a PosternError. */
  async checkOut(branch: string): Promise<{ tree: string; gitDir: string }> {
    if (this.#git) return this.#git.checkOut(branch);
    const [lack, wayOut] = this.#guards
      ? ['"protectGit": false', "remove that"]
      : ["the local runner", "use --runner docker"];
    throw new PosternError("unsupported", `a branch needs a private git folder, which ${lack} rules out: ${wayOut}`);
  }

  /** The user's git folder, if the host may run git on it. */
  async gitDir(): Promise<string | undefined> {
    return this.#git?.gitDir();
  }

  /** Throws `denied`. */
  async viewFor({ profile, home, branch }: SandboxKind): Promise<WorkTreeView> {
    if (branch !== undefined && !this.#git) await this.checkOut(branch);
    const git = await this.#git?.plan({ group: JSON.stringify([profile.name, home]), branch });
    const guards = (await this.#guards?.forProfile(profile, git?.tree ?? this.#workspace, git?.covers ?? [])) ?? [];
    if (git && !this.#warmed.has(git.folder)) this.#git?.warmUp(git, hiddenIn(guards));
    this.#warmed.add(git?.folder);
    return { guards, git };
  }

  /** A sandbox is about to work. `since` is when it began, for one that another watcher started. */
  async enter(
    { git, guards, kind }: WorkTreeView & { kind: SandboxKind },
    since?: number,
  ): Promise<GitUse | undefined> {
    if (!git || !this.#git) return undefined;
    const covered = guards.filter(({ kind, optional, spellings }) => kind !== "pin" && !(optional && spellings));
    const paths = { hidden: hiddenIn(guards), covered: covered.map(({ path }) => path) };
    const use = await this.#git.enter(git, { ...paths, since, orphanMs: kind.durable ? this.#orphanMs : undefined });
    const listener = this.#notices.listen();
    const leave: GitUse["leave"] = (ended) => {
      listener.stop();
      return use.leave(ended);
    };
    return { ...use, leave, takeNotices: listener.take };
  }

  /** A guarded path that has been replaced since, which lifts its guard. */
  lostGuard({ git, guards }: WorkTreeView): string | undefined {
    return replacedGuard(git?.tree ?? this.#workspace, guards);
  }

  /** After the last sandbox has ended. */
  async close(): Promise<void> {
    await this.#git?.close();
  }
}
