import { existsSync, lstatSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import { hiddenPaths } from "@postern/settings";
import type { CopyPolicy } from "./copies/about.ts";
import { Copies, type OwnedCopy } from "./copies/copies.ts";
import type { Copy, CopyParts } from "./copies/copy.ts";
import type { Notice } from "./copies/messages.ts";
import { Recorder, type Subject } from "./copies/recorder.ts";
import { UserRepository } from "./copies/user-repository.ts";
import type { GitContext, Purpose } from "./git/folders/places.ts";
import { GitFiles } from "./git/git-files.ts";
import { type GitPlan, WorkTreeGit } from "./git/work-tree-git.ts";
import { Records } from "./history/records.ts";
import { Notices } from "./notices.ts";

export interface WorkTreeContext extends Omit<GitContext, "notice">, Pick<CopyParts, "progress" | "recorded"> {
  /** Sandboxes mount the user's own folder, and nothing is recorded. */
  shared: boolean;
  protectGit: boolean;
  /** How long a durable sandbox goes on with no watcher. */
  orphanMs: number;
  /** With one, all that sandboxes do here is one run, whatever requests it is made of. */
  subject?: Subject | undefined;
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
  readonly #branches = new Map<string, Recorder>();
  /** The copies and git folders that have begun to fill. */
  readonly #warmed = new Set<unknown>();
  readonly #covers = new Map<Recorder, () => void>();
  readonly #pending = new Set<Promise<unknown>>();

  constructor(context: WorkTreeContext) {
    const { workspace, workPath, root, owner, watcher, progress, recorded } = context;
    const notice = (told: Notice) => {
      context.notice(told.text);
      this.#notices.add(told);
    };
    this.#context = context;
    this.#repository = new UserRepository(workspace, owner);
    const place = { workspace, workPath, owner };
    this.#copies = new Copies({ root, place, watcher, repository: this.#repository, notice, progress, recorded });
    if (context.protectGit)
      this.#git = new WorkTreeGit({ ...context, notice: (text, fails = false) => notice({ text, fails }) });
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
      await this.#git?.recover(this.#purposeOf(copy));
    });
    await this.#git?.recover();
  }

  /** Makes a branch's private checkout ready. Throws a PosternError. */
  async checkOut(branch: string): Promise<void> {
    if (this.#git) return void (await this.#git.checkOut(branch, this.#purposeOf(branch).note));
    throw new PosternError(
      "unsupported",
      'a branch needs a private git folder, which "protectGit": false rules out: remove that',
    );
  }

  /** What a sandbox that started now would mount. Its copy begins to fill. Throws `denied`. */
  async viewFor({ policy, group, temporary, branch }: Need): Promise<WorkTreeView> {
    const { shared, owner } = this.#context;
    if (branch !== undefined && !this.#git) await this.checkOut(branch);
    const apart = [...policy.apart, ...this.#repository.gitFolders()];
    const copy = shared || branch !== undefined ? undefined : this.#copies.for({ ...policy, apart }).copy;
    const plan = await this.#git?.plan({ group, temporary, ...this.#purposeOf(branch ?? copy) });
    const view: WorkTreeView = { ...(plan ?? this.#withOwnGit(copy)), copy: copy?.folder };
    if (copy && view.covers.length > 0) new GitFiles(copy.tree, owner).makeFolder(".git");
    if (!this.#warmed.has(copy) || !this.#warmed.has(view.folder)) this.#track(this.#warmUp(view, copy, policy));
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
    const purpose = this.#purposeOf(branch ?? copy);
    const recorder = branch === undefined ? copy?.recorder : this.#branches.get(branch);
    const orphanMs = durable ? this.#context.orphanMs : undefined;
    const folder = await this.#git?.folderOf(view, purpose);
    if (owned && orphanMs !== undefined) owned.marks.arriveDurably(orphanMs);
    const leaveCopy = await copy?.enter(folder, rejoined);
    const git = await this.#git
      ?.enter(view, folder, { hidden: this.#hiddenIn(view, copy, policy), rejoined, orphanMs })
      .catch(async (error) => {
        await leaveCopy?.(false);
        throw error;
      });
    const listener = this.#notices.listen();
    const endRecord = () => (copy ? copy.endRecord() : recorder?.endIfIdle());
    const { subject: whole } = this.#context;
    if (recorder && whole && !this.#covers.has(recorder)) this.#covers.set(recorder, recorder.cover(whole));
    return {
      takeNotices: listener.take,
      async around(subject, isFresh, work) {
        if (!isFresh) {
          await copy?.settle("user");
          await git?.settle("host");
        }
        const uncover = recorder?.cover(subject);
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
          await ended?.catch(debugFailure("waiting for a sandbox to end"));
          await leaveCopy?.(!ended);
          await git?.leave(ended);
          if (durable) owned?.marks.departDurably(!ended);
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
    await this.#git?.close();
    for (const uncover of this.#covers.values()) uncover();
    for (const recorder of this.#branches.values()) await recorder.endIfIdle();
    await this.#copies.close();
  }

  /** The call that starts the sandbox goes out first. Whatever fails here fails again when the sandbox enters. */
  async #warmUp(view: WorkTreeView, copy: Copy | undefined, policy: CopyPolicy): Promise<void> {
    await setImmediate();
    await copy?.fill();
    await this.#git?.warmUp(view, this.#hiddenIn(view, copy, policy));
  }

  #hiddenIn({ tree }: WorkTreeView, copy: Copy | undefined, { hide }: CopyPolicy): string[] {
    return copy?.hidden() ?? hiddenPaths(tree, hide);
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

  #purposeOf(place: Copy | string | undefined): Purpose {
    if (typeof place !== "string")
      return { copy: place, note: place && ((history, head) => place.note(history, head)) };
    const { workspace, notice, recorded } = this.#context;
    const recorder =
      this.#branches.get(place) ??
      new Recorder({
        records: Records.of(workspace),
        place: { workspace, tree: workspace, branch: place },
        trees: [],
        opened() {},
        ended: (run) => recorded?.(run),
        notice,
      });
    this.#branches.set(place, recorder);
    return { branch: place, note: (history) => recorder.note(history) };
  }

  #track(work: Promise<void>): Promise<void> {
    const done = work.catch(debugFailure("a step in the work tree")).finally(() => this.#pending.delete(done));
    this.#pending.add(done);
    return done;
  }
}
