import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import { Discovery } from "./folders/discovery.ts";
import { type GitLayout, privateLayout, readOnlyLayout } from "./folders/layout.ts";
import { type GitContext, Places, readAbout, storeOf, VERSION } from "./folders/places.ts";
import { PrivateFolder } from "./folders/private-folder.ts";
import { listPrivateFolders } from "./folders/stored-folders.ts";
import { SuspectWatch } from "./folders/suspect-watch.ts";
import { UsageMarks } from "./folders/usage-marks.ts";
import { type Location, Unusable } from "./repository/locate.ts";
import { Survey } from "./repository/survey.ts";
import type { Side } from "./sync/baseline.ts";
import { checkBranchName } from "./sync/checkout.ts";
import { digest } from "./trusted-files.ts";

/** Which private git folder a sandbox gets. */
export interface GitChoice {
  /** Sandboxes that trust each other name the same group, and share a folder. */
  group: string;
  /** Work in a private checkout of this branch, whatever the group. */
  branch?: string | undefined;
}

/** Git's part in one sandbox. Plain data. */
export interface GitPlan extends GitLayout {
  /** The private git folder's place on the host. */
  folder?: string;
}

/** A sandbox's time at work. Nothing here rejects. */
export interface GitSession {
  /** Resolves once what these sides have done so far is on the other. */
  settle(...sides: Side[]): Promise<unknown>;
  /** `ended` resolves once nothing of the sandbox runs. With none, the sandbox goes on under the next watcher. */
  leave(ended?: Promise<unknown>): Promise<void>;
}

/** What a sandbox's mounts keep from it, as paths in the work tree. */
export interface SandboxView {
  hidden: string[];
  covered: string[];
  /** When it began, for one that has worked all along under another watcher. */
  since?: number | undefined;
  /** For a durable one: how long it goes on with no watcher. */
  orphanMs?: number | undefined;
}

/** Git for the sandboxes of one work tree. None of them can write the user's git folder. */
export class WorkTreeGit {
  readonly #context: GitContext;
  readonly #store: string;
  readonly #survey: Survey;
  readonly #discovery: Discovery;
  readonly #suspects: SuspectWatch;
  readonly #folders = new Map<string, PrivateFolder>();
  readonly #pending = new Set<Promise<unknown>>();
  readonly #said = new Set<string>();

  constructor(context: GitContext) {
    this.#context = context;
    this.#store = storeOf(context.root, context.workspace);
    this.#survey = new Survey(context.workspace, this.#store, context.owner);
    this.#discovery = new Discovery(context.workspace, this.#store, this.#survey);
    this.#suspects = new SuspectWatch(context, () => this.#discovery.locations());
    mkdirSync(this.#store, { recursive: true, mode: 0o700 });
  }

  /** Brings home what the sandboxes of a watcher that was killed had done. Throws `invalid_config`. */
  async open(): Promise<void> {
    this.#discovery.refuseLink();
    for (const { path, workspace, branch } of listPrivateFolders(this.#context.root)) {
      if (workspace !== this.#context.workspace || !new UsageMarks(join(path, "at-work")).hasMarks) continue;
      const main = await this.#findUsable();
      if (!main || main.gitDir !== readAbout(path)?.gitDir) continue;
      const folder = this.#folderAt(path, main, branch);
      if (await folder.settle(!folder.usage.othersAtWork)) folder.usage.forgetTheDead();
    }
  }

  /** The user's git folder, unless there is none that can be trusted. */
  async gitDir(): Promise<string | undefined> {
    return (await this.#findUsable())?.gitDir;
  }

  /** Makes the branch, if it is new, and brings its checkout up to date. Returns the checkout and the user's git folder. */
  async checkOut(branch: string): Promise<{ tree: string; gitDir: string }> {
    const { workspace, root, mostCheckouts } = this.#context;
    checkBranchName(branch);
    const main = await this.#find();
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
    await folder.prepareCheckout(branch);
    return { tree: folder.places.tree, gitDir: main.gitDir };
  }

  /** What a sandbox that started now would mount. */
  async plan(choice: GitChoice): Promise<GitPlan> {
    const { workspace, canMount } = this.#context;
    try {
      const main = await this.#find();
      const places = main && this.#folderFor(choice, main).places;
      if (choice.branch && !places?.about.filled) await this.checkOut(choice.branch);
      if (!main || !places) return { tree: workspace, covers: [], mounts: [] };
      const repositories = await this.#survey.repositories(main);
      const outside = repositories.flatMap(({ objects }) => objects).find((path) => !canMount(path));
      if (outside) throw new Unusable(`a sandbox cannot mount ${quote(outside)}: work in a whole clone`);
      if (!existsSync(places.path)) places.record();
      return {
        ...privateLayout(places, places.pairs(repositories), (line) => this.#sayOnce(line)),
        folder: places.path,
      };
    } catch (error) {
      if (!(error instanceof Unusable) || choice.branch) throw error;
      this.#sayOnce(`sandboxes cannot change this repository, because ${error.message}`);
      return readOnlyLayout(this.#context);
    }
  }

  /** Fills a plan's folder while its sandbox is still starting. */
  warmUp({ folder }: GitPlan, hidden: string[]): void {
    // The call that starts the sandbox goes out first.
    const warming = setImmediate().then(() => this.#folders.get(folder ?? "")?.warmUp(hidden));
    void this.#track(warming.catch(debugFailure("filling a private git folder early")));
  }

  /** A sandbox with this plan is about to work. */
  async enter(plan: GitPlan, { hidden, covered, since, orphanMs }: SandboxView): Promise<GitSession> {
    const folder = plan.folder ? await this.#reopen(plan.folder) : undefined;
    await folder?.arrive(hidden, since !== undefined, orphanMs);
    const inUsersTree = plan.tree === this.#context.workspace;
    const uncovered = inUsersTree && !plan.covers.some(({ path }) => path === ".git");
    if (uncovered) this.#discovery.uncovered.arrive();
    const report = inUsersTree && this.#suspects.begin(covered, since);
    const leave = async (ended?: Promise<unknown>) => {
      await ended?.catch(debugFailure("waiting for a sandbox to end"));
      if (uncovered) this.#discovery.uncovered.depart(!ended);
      if (ended && orphanMs !== undefined) folder?.usage.durable.remove();
      await folder?.depart(!ended);
      if (report) report();
    };
    return {
      settle: async (...sides) => folder?.catchUp(...sides),
      leave: (ended) => this.#track(leave(ended).catch(debugFailure("leaving a private git folder"))),
    };
  }

  /** After every sandbox has left. */
  async close(): Promise<void> {
    await Promise.all(this.#pending);
    await this.#suspects.flush();
  }

  #find(): Promise<Location | undefined> {
    return this.#discovery.find(this.#pending);
  }

  #findUsable(): Promise<Location | undefined> {
    return this.#find().catch(debugFailure("finding the repository"));
  }

  #folderFor({ group, branch }: GitChoice, main: Location): PrivateFolder {
    const name = digest(JSON.stringify([VERSION, main.gitDir, branch ?? [group]]));
    return this.#folderAt(join(this.#store, `${branch ? "checkout" : "folder"}-${name}`), main, branch);
  }

  #folderAt(path: string, main: Location, branch: string | undefined): PrivateFolder {
    const folder =
      this.#folders.get(path) ??
      new PrivateFolder(new Places(this.#context, path, main, branch), () => this.#survey.repositories(main));
    this.#folders.set(path, folder);
    return folder;
  }

  async #reopen(path: string): Promise<PrivateFolder | undefined> {
    if (this.#folders.has(path)) return this.#folders.get(path);
    const main = await this.#findUsable();
    return main && this.#folderAt(path, main, readAbout(path)?.branch);
  }

  #sayOnce(message: string): void {
    if (!this.#said.has(message)) this.#context.notice(message);
    this.#said.add(message);
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#pending.add(work);
    return work.finally(() => this.#pending.delete(work));
  }
}
