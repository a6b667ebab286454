import { existsSync, lstatSync } from "node:fs";
import { join } from "node:path";
import { debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import { Branch } from "./branches/branch.ts";
import { isAbandoned, lastUseOf } from "./branches/checkouts.ts";
import type { Source } from "./branches/fork.ts";
import type { CopyPolicy } from "./copies/about.ts";
import { Copies, type OwnedCopy } from "./copies/copies.ts";
import type { Copy, CopyParts } from "./copies/copy.ts";
import type { Notice } from "./copies/messages.ts";
import type { Recorder, Subject } from "./copies/recorder.ts";
import { UserRepository } from "./copies/user-repository.ts";
import type { GitContext, Places } from "./git/folders/places.ts";
import { listPrivateFolders } from "./git/folders/stored-folders.ts";
import { GitFiles } from "./git/git-files.ts";
import { Keeper } from "./git/sync/held-keeper.ts";
import { type GitPlan, type GitSession, WorkTreeGit } from "./git/work-tree-git.ts";
import { Records } from "./history/records.ts";
import { Notices } from "./notices.ts";

export interface WorkTreeContext
  extends Omit<GitContext, "notice" | "keeperOf">,
    Pick<CopyParts, "progress" | "recorded"> {
  /** Sandboxes mount the user's own folder, and nothing is recorded. */
  shared: boolean;
  protectGit: boolean;
  /** How long a durable sandbox goes on with no watcher. */
  orphanMs: number;
  /** With one, all that sandboxes do here is one run, whatever requests it is made of. */
  subject?: Subject | undefined;
  /** The run that the branch of that one starts from. */
  from?: Source | undefined;
  /** Resolves once a sandbox that is starting no longer waits for this thread. */
  underWay?(): Promise<void>;
  notice(message: string): void;
}

/** What one sandbox asks of the work tree. */
export interface Need {
  policy: CopyPolicy;
  /** Sandboxes that trust each other name the same group, and share a git folder. */
  group: string;
  /** That git folder goes with the sandbox. */
  temporary: boolean;
  branch?: string | undefined;
  /** On a branch: its home's folders, from the record root, that hold agents' conversations. */
  conversations?: string[] | undefined;
}

/** How one sandbox gets the work tree. Plain data, which the record of a durable sandbox keeps. */
export interface WorkTreeView extends GitPlan {
  /** The folder of its copy. Absent for a branch's checkout and a shared work tree. */
  copy?: string | undefined;
}

/** A sandbox's time at work. */
export interface WorkSession {
  /**
   * Does a request's work between two crossings: it sees all that was written before, and what it has changed is home
   * and on record when this resolves. `isFresh`: the sandbox has only just entered, so the first is not needed.
   */
  around<T>(subject: Subject, isFresh: boolean, work: () => Promise<T>): Promise<T>;
  /** What has been said about the work tree since the last call. */
  takeNotices(): Notice[];
  /** `ended` resolves once nothing of the sandbox runs. With none, the sandbox goes on under the next watcher. */
  leave(ended?: Promise<unknown>): Promise<void>;
}

/** The user's work tree as sandboxes get it: a private copy or a branch's checkout, and a git folder that is not the user's. */
export class WorkTree {
  readonly #context: WorkTreeContext;
  readonly #notices = new Notices();
  readonly #repository: UserRepository;
  readonly #copies: Copies;
  readonly #git: WorkTreeGit | undefined;
  /** By the private git folder that has the checkout. */
  readonly #branches = new Map<string, Branch>();
  readonly #keepers = new WeakMap<object, Keeper>();
  /** The copies and git folders that have begun to fill. */
  readonly #warmed = new Set<unknown>();
  readonly #covers = new Map<Recorder, () => void>();
  readonly #pending = new Set<Promise<unknown>>();

  constructor(context: WorkTreeContext) {
    const { workspace, workPath, root, owner, watcher, progress, recorded } = context;
    let lastFault: string | undefined;
    const notice = (told: Notice) => {
      // Each step that a lasting fault stops reports it, some in words of their own, and each request's result needs it.
      if (!lastFault || !told.text.includes(lastFault)) {
        context.notice(told.text);
        lastFault = told.fails ? told.text : undefined;
      }
      this.#notices.add(told);
    };
    this.#context = context;
    this.#repository = new UserRepository(workspace, owner);
    const place = { workspace, workPath, owner };
    this.#copies = new Copies({ root, place, watcher, repository: this.#repository, notice, progress, recorded });
    if (context.protectGit)
      this.#git = new WorkTreeGit({
        ...context,
        notice: (text, fails = false) => notice({ text, fails }),
        keeperOf: (places) => this.#keeperOf(places),
      });
  }

  /** Brings home what a killed process had not. Throws `invalid_config`. */
  async open(): Promise<void> {
    const { shared, protectGit, workspace, notice } = this.#context;
    if (shared && protectGit && existsSync(join(workspace, ".git")) && existsSync(join(workspace, ".GIT"))) {
      const fault = `this disk ignores letter case, so a sandbox could write ${quote(join(workspace, ".git"))} as .GIT`;
      throw new PosternError("invalid_config", `${fault}: remove "workTree": "shared"`);
    }
    await this.#copies.eachUnfinished(this.#git?.unfinishedCopies() ?? [], async (copy) => {
      await copy.fill().catch((error) => notice(`an earlier run's work still waits: ${messageOf(error)}`));
      await this.#git?.recover({ copy });
    });
    await this.#git?.recover();
    for (const { path, branch, inUse, workspace: own } of listPrivateFolders(this.#context.root)) {
      const killed =
        branch !== undefined && own === workspace && !inUse && !isAbandoned({ path }) && lastUseOf(path)?.record;
      const tree = killed && Records.of(workspace).read(killed)?.tree;
      if (tree) await this.#branchAt({ path, tree, branch }).endRecord();
    }
  }

  /** Makes a branch's private checkout ready. Throws a PosternError. */
  async checkOut(branch: string, need: Need): Promise<void> {
    const { folder, repository } = await this.#gitForBranch().checkoutOf(branch);
    await this.#branchAt(folder.places).prepare(folder, repository, need, this.#context.from);
  }

  /** What a sandbox that started now would mount. Its copy begins to fill. Throws `denied`. */
  async viewFor({ policy, group, temporary, branch }: Need): Promise<WorkTreeView> {
    const { shared, owner } = this.#context;
    if (branch !== undefined) this.#gitForBranch();
    const apart = [...policy.apart, ...this.#repository.gitFolders()];
    const copy = shared || branch !== undefined ? undefined : this.#copies.for({ ...policy, apart }).copy;
    const plan = await this.#git?.plan({ group, temporary, branch, copy });
    const view: WorkTreeView = { ...(plan ?? this.#withOwnGit(copy)), copy: copy?.folder };
    if (copy && view.covers.length > 0) new GitFiles(copy.tree, owner).makeFolder(".git");
    const isCold = !this.#warmed.has(copy) || !this.#warmed.has(view.folder);
    if (isCold && branch === undefined) this.#track(this.#warmUp(view, copy));
    this.#warmed.add(copy).add(view.folder);
    return view;
  }

  /** A sandbox is about to work. `rejoined`: it has been all along, under another watcher. Throws a PosternError. */
  async enter(
    view: WorkTreeView,
    { policy, branch }: Need,
    { rejoined, durable }: Record<"rejoined" | "durable", boolean>,
  ): Promise<WorkSession> {
    const owned = view.copy === undefined ? undefined : this.#ownedAt(view.copy);
    const copy = owned?.copy;
    const orphanMs = durable ? this.#context.orphanMs : undefined;
    const folder = await this.#git?.folderOf(view, { branch, copy });
    const checkout = folder && branch !== undefined ? this.#branchAt(folder.places) : undefined;
    const recorder = (copy ?? checkout)?.recorder;
    const hidden = folder && (await checkout?.admit(folder, policy, rejoined));
    const unmark = durable ? owned?.marks.arrive(orphanMs) : undefined;
    let leaveCopy: ((stays: boolean) => Promise<void>) | undefined;
    let git: GitSession | undefined;
    try {
      leaveCopy = await copy?.enter(this.#git?.partnerOf(view, folder), rejoined, this.#context.subject);
      git = await this.#git?.enter(view, folder, { hidden: hidden ?? copy?.hidden() ?? [], rejoined, orphanMs });
    } catch (error) {
      await leaveCopy?.(false);
      // One that has worked all along may still be running.
      unmark?.(rejoined);
      throw error;
    }
    const listener = this.#notices.listen();
    const endRecord = () => (copy ?? checkout)?.endRecord();
    const { subject: whole } = this.#context;
    if (recorder && whole && !this.#covers.has(recorder)) this.#covers.set(recorder, recorder.cover(whole));
    return {
      takeNotices: listener.take,
      async around(subject, isFresh, work) {
        if (!isFresh) {
          await copy?.settle("user");
          await git?.settle("host");
        }
        const uncover = folder && checkout ? await checkout.cover(folder, subject) : recorder?.cover(subject);
        try {
          return await work();
        } finally {
          await copy?.settle("copy");
          await git?.settle("inside");
          uncover?.();
          await endRecord();
        }
      },
      leave: (ended) => {
        listener.stop();
        const leave = async () => {
          const stopped = ended?.catch(debugFailure("waiting for a sandbox to end")).then(() => leaveCopy?.(false));
          if (!ended) await leaveCopy?.(true);
          // Git hears of it at once, since the next sandbox's plan may have to wait for this one's end.
          await Promise.all([stopped, git?.leave(stopped)]);
          unmark?.(!ended);
          if (ended) await endRecord();
        };
        return this.#track(leave());
      },
    };
  }

  /** A sandbox with this view has ended, whether or not it ever worked. */
  async discard(view: WorkTreeView, { temporary }: Pick<Need, "temporary">): Promise<void> {
    if (!temporary) return;
    await Promise.all(this.#pending);
    this.#warmed.delete(view.folder);
    this.#git?.discard(view);
  }

  /** After the last sandbox has ended. */
  async close(): Promise<void> {
    await Promise.all(this.#pending);
    for (const uncover of this.#covers.values()) uncover();
    for (const branch of this.#branches.values()) await Promise.all([branch.settled(), branch.endRecord()]);
    await this.#copies.close();
  }

  /** The call that starts the sandbox goes out first. Whatever fails here fails again when the sandbox enters. */
  async #warmUp(view: WorkTreeView, copy: Copy | undefined): Promise<void> {
    await this.#context.underWay?.();
    await copy?.fill();
    await this.#git?.warmUp(view, copy?.hidden() ?? []);
  }

  #gitForBranch(): WorkTreeGit {
    if (this.#git) return this.#git;
    const fault = 'a branch needs a private git folder, which "protectGit": false rules out';
    throw new PosternError("unsupported", `${fault}: remove that`);
  }

  #ownedAt(folder: string): OwnedCopy {
    const owned = this.#copies.at(folder);
    if (owned) return owned;
    throw new PosternError(
      "sandbox_lost",
      `the sandbox's copy ${quote(folder)} has gone, or another run has it: start a new sandbox`,
    );
  }

  /** With `"protectGit": false`, a copy has the user's own git folder mounted in it. */
  #withOwnGit(copy: Copy | undefined): GitPlan {
    const { workspace } = this.#context;
    const source = join(workspace, ".git");
    const isFolder = copy && lstatSync(source, { throwIfNoEntry: false })?.isDirectory();
    return {
      tree: copy?.tree ?? workspace,
      covers: isFolder ? [{ path: ".git", source, writable: true }] : [],
      mounts: [],
    };
  }

  #branchAt(places: Pick<Places, "path" | "tree" | "branch">): Branch {
    const branch =
      this.#branches.get(places.path) ?? new Branch(places, { ...this.#context, repository: this.#repository });
    this.#branches.set(places.path, branch);
    return branch;
  }

  #keeperOf(places: Places): Keeper | undefined {
    if (places.branch !== undefined) return this.#branchAt(places).keeper;
    const { copy } = places;
    if (!copy) return undefined;
    const keeper = this.#keepers.get(copy) ?? new Keeper(Records.of(this.#context.workspace), copy);
    this.#keepers.set(copy, keeper);
    return keeper;
  }

  #track(work: Promise<void>): Promise<void> {
    const done = work.catch(debugFailure("a step in the work tree")).finally(() => this.#pending.delete(done));
    this.#pending.add(done);
    return done;
  }
}
