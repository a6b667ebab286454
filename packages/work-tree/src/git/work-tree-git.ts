import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { debugFailure, PosternError, printable, quote, shellLine } from "@postern/protocol";
import { isAbandoned } from "../branches/checkouts.ts";
import { eachOnce, type Notify } from "../notices.ts";
import { Discovery } from "./folders/discovery.ts";
import { type GitLayout, privateLayout, readOnlyLayout } from "./folders/layout.ts";
import { NestedRepositories } from "./folders/nested.ts";
import {
  type CopyLink,
  type GitContext,
  NESTED_DIR,
  Places,
  type Purpose,
  readAbout,
  storeOf,
  VERSION,
} from "./folders/places.ts";
import { type Arrival, PrivateFolder } from "./folders/private-folder.ts";
import { listPrivateFolders, removePrivateFolder } from "./folders/stored-folders.ts";
import { UsageMarks } from "./folders/usage-marks.ts";
import { GitFiles } from "./git-files.ts";
import { type Location, Unusable } from "./repository/locate.ts";
import { type Repository, RepositorySurvey } from "./repository/survey.ts";
import type { GitSide } from "./sync/baseline.ts";
import { checkBranchName } from "./sync/checkout.ts";
import { digest } from "./trusted-files.ts";

/** Which private git folder a sandbox gets. */
export interface GitChoice extends Purpose {
  /** Sandboxes that trust each other name the same group, and share a folder. A branch has one whatever the group. */
  group: string;
}

/** Git's part in one sandbox. Plain data. */
export interface GitPlan extends GitLayout {
  /** The private git folder's place on the host. */
  folder?: string;
}

/** A sandbox's time at work. Nothing here rejects. */
export interface GitSession {
  /** Resolves once what these sides have done so far is on the other. */
  settle(...sides: GitSide[]): Promise<unknown>;
  /** `ended` resolves once nothing of the sandbox runs. With none, the sandbox goes on under the next watcher. */
  leave(ended?: Promise<unknown>): Promise<void>;
}

/** Git for the sandboxes of one work tree. None of them can write the user's git folder. */
export class WorkTreeGit {
  readonly #context: GitContext;
  readonly #store: string;
  readonly #survey: RepositorySurvey;
  readonly #discovery: Discovery;
  readonly #folders = new Map<string, PrivateFolder>();
  /** By their copies' trees. */
  readonly #nested = new Map<string, PrivateFolder>();
  readonly #sayOnce: Notify;

  constructor(context: GitContext) {
    this.#context = context;
    this.#sayOnce = eachOnce(context.notice);
    this.#store = storeOf(context.root, context.workspace);
    this.#survey = new RepositorySurvey(context.workspace, this.#store, context.owner);
    this.#discovery = new Discovery(context.workspace, this.#store, this.#survey);
    mkdirSync(this.#store, { recursive: true, mode: 0o700 });
  }

  /** Brings home what a killed watcher's sandboxes had done with this copy, or with none. Throws `invalid_config`. */
  async recover(purpose: Pick<Purpose, "copy"> = {}): Promise<void> {
    const nested = purpose.copy && this.#nestedIn(purpose.copy, purpose);
    if (!nested) this.#discovery.refuseLink();
    else if (nested.usage.hasMarks && (await nested.settle(true))) nested.usage.forgetTheDead();
    for (const stored of listPrivateFolders(this.#context.root)) {
      const { path, workspace, gitDir, branch, temporary, inUse, unfinished } = stored;
      const copy = stored.copy && existsSync(join(stored.copy, "tree")) ? stored.copy : undefined;
      if (isAbandoned({ path })) continue;
      if (workspace !== this.#context.workspace || copy !== purpose.copy?.folder || this.#folders.has(path)) continue;
      // Its commits belong on the record of the run that has it.
      if (branch !== undefined && inUse) continue;
      const main = unfinished ? await this.#findUsable() : undefined;
      if (main && main.gitDir === gitDir) {
        const folder = this.#folderAt(path, main, { ...purpose, branch, temporary });
        if (await folder.settle(!inUse)) folder.usage.forgetTheDead();
        this.#folders.delete(path);
      }
      if (temporary && stored.copy) this.discard({ folder: path });
    }
  }

  /** The copies whose git folders have work that never came home, or were left by a killed sandbox of their own. */
  unfinishedCopies(): string[] {
    const all = listPrivateFolders(this.#context.root);
    return all.flatMap(({ unfinished, temporary, copy }) => ((unfinished || temporary) && copy) || []);
  }

  /** Removes a folder that was one sandbox's own, unless work waits there. */
  discard({ folder }: Pick<GitPlan, "folder">): void {
    if (!folder || !readAbout(folder)?.temporary || new UsageMarks(join(folder, "at-work")).hasMarks) return;
    this.#folders.delete(folder);
    removePrivateFolder(folder);
  }

  /** The folder that has a branch's checkout, or is to have it, and the user's repository. Throws a PosternError. */
  async checkoutOf(branch: string): Promise<{ folder: PrivateFolder; repository: Repository }> {
    const { workspace, root, mostCheckouts } = this.#context;
    checkBranchName(branch);
    const main = await this.#discovery.find();
    if (!main) {
      const fault = `a branch was asked for, but ${quote(workspace)} is in no git repository`;
      throw new PosternError("unsupported", `${fault}: leave it out, or run \`git init\``);
    }
    const folder = this.#folderFor({ group: "", branch }, main);
    const others = existsSync(folder.places.path) ? [] : listPrivateFolders(root).filter((one) => one.branch);
    if (others.length >= mostCheckouts) {
      const fault = `a checkout of ${quote(branch)} would pass limits.homes (${mostCheckouts})`;
      throw new PosternError("denied", `${fault}: remove some with \`postern prune\`, or raise it`);
    }
    return { folder, repository: (await this.#survey.repositories(main))[0] as Repository };
  }

  /** What a sandbox that started now would mount. */
  async plan(choice: GitChoice): Promise<GitPlan> {
    const layout = await this.#planMain(choice);
    if (!choice.copy) return layout;
    const source = join(this.#nestedIn(choice.copy, choice).places.path, "borrowed");
    return { ...layout, mounts: [...layout.mounts, { source, target: NESTED_DIR, readOnly: true }] };
  }

  async #planMain(choice: GitChoice): Promise<GitPlan> {
    const { workspace } = this.#context;
    const withoutGit = { tree: choice.copy?.tree ?? workspace, covers: [], mounts: [] };
    try {
      const main = await this.#discovery.find();
      const places = main && this.#folderFor(choice, main).places;
      if (choice.branch && !places?.about.filled)
        await (await this.checkoutOf(choice.branch)).folder.prepareCheckout(choice.branch);
      if (!main || !places) return withoutGit;
      const repositories = await this.#survey.repositories(main);
      if (!existsSync(places.path)) places.record();
      if (places.prefix) this.#tellOfSubfolder(main.top, places.prefix);
      // No mount depends on what is masked, and to ask would read the copy's whole list before the sandbox starts.
      return { ...privateLayout(places, places.pairs(repositories, false, [])), folder: places.path };
    } catch (error) {
      if (!(error instanceof Unusable) || choice.branch) throw error;
      this.#sayOnce(
        `sandboxes ${choice.copy ? "do not get" : "cannot change"} this repository, because ${error.message}`,
      );
      return choice.copy ? withoutGit : readOnlyLayout(this.#context);
    }
  }

  /** Fills a plan's folder while its sandbox is still starting. */
  async warmUp({ folder }: GitPlan, hidden: string[]): Promise<void> {
    await this.#folders.get(folder ?? "")?.warmUp(hidden);
  }

  /** The folder of a plan, which another watcher may have made. */
  async folderOf({ folder: path }: GitPlan, purpose: Purpose): Promise<PrivateFolder | undefined> {
    if (purpose.copy) this.#nestedIn(purpose.copy, purpose);
    if (path === undefined || this.#folders.has(path)) return this.#folders.get(path ?? "");
    const [main, about] = [await this.#findUsable(), readAbout(path)];
    return main && this.#folderAt(path, main, { ...purpose, branch: about?.branch, temporary: about?.temporary });
  }

  /** The git of a sandbox with this plan, in all of its repositories, as its copy needs it. */
  partnerOf(plan: GitPlan, folder: PrivateFolder | undefined): Pick<PrivateFolder, "lockedAt" | "hasNews" | "follow"> {
    const folders = this.#foldersOf(plan, folder);
    return {
      lockedAt: () => folders.flatMap((one) => one.lockedAt() ?? []).sort((one, other) => other - one)[0],
      hasNews: () => folder?.hasNews() ?? false,
      follow() {
        for (const one of folders) one.follow();
      },
    };
  }

  /** A sandbox with this plan is about to work. */
  async enter(plan: GitPlan, folder: PrivateFolder | undefined, arrival: Arrival): Promise<GitSession> {
    const folders = this.#foldersOf(plan, folder);
    const departures: ((stays: boolean) => Promise<void>)[] = [];
    for (const one of folders) departures.push(await one.arrive(arrival));
    const uncovered = plan.tree === this.#context.workspace && !plan.covers.some(({ path }) => path === ".git");
    const leaveUncovered = uncovered ? this.#discovery.arriveUncovered() : undefined;
    const leave = async (ended?: Promise<unknown>) => {
      await (leaveUncovered?.(!ended, ended) ?? ended);
      for (const depart of departures) await depart(!ended);
    };
    return {
      settle: async (...sides) => {
        for (const one of folders) await one.catchUp(...sides);
      },
      leave: (ended) => leave(ended).catch(debugFailure("leaving a private git folder")),
    };
  }

  /** Nested ones first: the user's `git status` wants the commit that a parent is about to name. */
  #foldersOf({ tree }: GitPlan, folder: PrivateFolder | undefined): PrivateFolder[] {
    return [this.#nested.get(tree), folder].flatMap((one) => one ?? []);
  }

  #findUsable(): Promise<Location | undefined> {
    return this.#discovery.find().catch(debugFailure("finding the repository"));
  }

  #folderFor(choice: GitChoice, main: Location): PrivateFolder {
    const { group, branch, copy } = choice;
    // The first copy has the folders that a shared work tree has.
    const groups = [group, ...(copy && basename(copy.folder) !== "0" ? [basename(copy.folder)] : [])];
    const name = digest(JSON.stringify([VERSION, main.gitDir, branch ?? groups]));
    return this.#folderAt(join(this.#store, `${branch ? "checkout" : "folder"}-${name}`), main, choice);
  }

  #folderAt(path: string, main: Location, purpose: Purpose): PrivateFolder {
    const known = this.#folders.get(path);
    if (known && known.places.copy === purpose.copy) return known;
    const folder = new PrivateFolder(new Places(this.#context, path, main, purpose), {
      all: () => this.#survey.repositories(main),
    });
    this.#folders.set(path, folder);
    return folder;
  }

  /** Serves the repositories whose git folders lie in a copy, for all of its sandboxes. */
  #nestedIn(copy: CopyLink, purpose: Purpose): PrivateFolder {
    const known = this.#nested.get(copy.tree);
    if (known?.places.copy === copy) return known;
    const places = new Places(this.#context, join(copy.folder, "git"), undefined, { ...purpose, temporary: undefined });
    new GitFiles(copy.folder, this.#context.owner).makeFolder("git/borrowed");
    const repositories = new NestedRepositories(places, copy, this.#survey, () => this.#findUsable());
    const folder = new PrivateFolder(places, repositories);
    this.#nested.set(copy.tree, folder);
    return folder;
  }

  /** Once for each work tree. */
  #tellOfSubfolder(top: string, prefix: string): void {
    const mark = join(this.#store, "told-of-subfolder");
    if (existsSync(mark)) return;
    writeFileSync(mark, "");
    const flags = printable(shellLine(["--workspace", top, "--workdir", prefix]));
    this.#context.notice(
      `the sandbox has only the folder ${quote(prefix)} of its repository: for all of it, pass ${flags}`,
    );
  }
}
