import { statSync, utimesSync } from "node:fs";
import { join, relative } from "node:path";
import { BORROWED_DIR, debugFailure, REPOSITORY_DIR } from "@postern/protocol";
import { isWithin, readStoredIfWhole, withLock, writeStored } from "@postern/system";
import * as z from "zod";
import type { TreePath } from "../../files/tree-path.ts";
import type { Notify } from "../../notices.ts";
import type { Owner } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { type Location, look } from "../repository/locate.ts";
import type { Repository } from "../repository/survey.ts";
import type { Keeper, PrivateTree } from "../sync/held-keeper.ts";
import type { Pair } from "../sync/pair.ts";
import { digest } from "../trusted-files.ts";

export const VERSION = 1;

/** What a host tells this package. */
export interface GitContext {
  workspace: string;
  /** The record root. Sandboxes can mount from it, and write only what they are given. */
  root: string;
  /** Where a sandbox has the work tree. */
  workPath: string;
  owner: Owner;
  /** The same for a watcher and for those that can take its durable sandboxes over. */
  watcher?: string;
  mostCheckouts: number;
  keeperOf?(places: Places): Keeper | undefined;
  notice: Notify;
}

/** The copy of the work tree that a private git folder goes with. */
export interface CopyLink extends PrivateTree {
  /** Its own folder. */
  folder: string;
  tree: string;
  /** Carries the files that go with git's work. Resolves with false while they must wait. */
  flush(): Promise<boolean>;
  hidden(): string[];
  masked(): string[];
  /** The folders in which either side has a `.git`. */
  repositories: Set<TreePath>;
}

/** What a private git folder serves. With neither a branch nor a copy, sandboxes have the user's own folder. */
export interface Purpose {
  branch?: string | undefined;
  copy?: CopyLink | undefined;
  /** It lasts as long as one sandbox. */
  temporary?: boolean | undefined;
}

/** What is stored about one private git folder. */
const About = z.object({
  workspace: z.string(),
  gitDir: z.string(),
  branch: z.string().optional(),
  /** The folder of the copy that it was last used with. */
  copy: z.string().optional(),
  temporary: z.boolean().optional(),
  /** The checkout has its files. */
  filled: z.boolean().optional(),
  /** From the work tree's top: what the sandboxes at work there cannot see. */
  hidden: z.array(z.string()),
  /** The folders of a copy that hold a repository which the user has too. */
  nested: z.optional(z.array(z.string())),
});
export type About = z.infer<typeof About>;

const ABOUT = { what: "the record of a private git folder", version: VERSION, schema: About };

/** Throws `newer_format`. */
export const readAbout = (folder: string): About | undefined => readStoredIfWhole(ABOUT, join(folder, "about.json"));

/** Holds all that belongs to one work tree. */
export const storeOf = (root: string, workspace: string): string => join(root, "git", digest(workspace));

/** Where a sandbox has the objects that the repositories nested in its copy borrow. */
export const NESTED_DIR = join(BORROWED_DIR, "nested");

export const mirrorName = (gitDir: string): string => digest(gitDir);

/** The parts of one private git folder, here and as a sandbox sees them. Only `git` and `top` are a sandbox's. */
export class Places {
  readonly context: GitContext;
  readonly path: string;
  readonly branch: string | undefined;
  readonly copy: CopyLink | undefined;
  readonly purpose: Purpose;
  /** The work tree's path from the top of the repository. */
  readonly prefix: string;
  /** The repository's top, and its git folder, inside. */
  readonly seenTop: string;
  readonly seenGitDir: string;
  /** Makes files that a sandbox can read. */
  readonly files: GitFiles;
  readonly #gitDir: string;
  readonly #top: string;

  /** With no `main`, it serves the repositories whose git folders lie in the copy. */
  constructor(context: GitContext, path: string, main: Location | undefined, purpose: Purpose) {
    const top = main?.top ?? context.workspace;
    this.#top = top;
    const { branch, copy } = purpose;
    this.purpose = purpose;
    this.copy = copy;
    this.context = context;
    this.path = path;
    this.branch = branch;
    this.prefix = relative(top, context.workspace);
    const asOnHost = context.workPath === context.workspace && top !== "/";
    const aboveSubfolder = asOnHost ? top : REPOSITORY_DIR;
    this.seenTop = this.prefix ? aboveSubfolder : context.workPath;
    const overPointer = !this.prefix && !branch && !copy && !look(join(top, ".git"))?.isDirectory();
    this.seenGitDir = overPointer ? join(BORROWED_DIR, "git") : join(this.seenTop, ".git");
    this.files = new GitFiles(path, context.owner);
    this.#gitDir = main?.gitDir ?? "";
  }

  /** What a sandbox has as its work tree. */
  get tree(): string {
    return this.branch ? join(this.path, "top", this.prefix) : (this.copy?.tree ?? this.context.workspace);
  }

  get about(): About {
    const { path, context, branch } = this;
    return readAbout(path) ?? { workspace: context.workspace, gitDir: this.#gitDir, branch, hidden: [] };
  }

  /** Creates the folder, if it is missing. */
  record(change: Partial<About> = {}): void {
    const use = { copy: this.copy?.folder, temporary: this.purpose.temporary };
    writeStored(ABOUT, join(this.path, "about.json"), { ...this.about, ...use, ...change }, { fsync: false });
  }

  /** Keeps other processes out of the exchange. Throws ENOENT when the folder has been deleted. */
  async locked<T>(work: () => Promise<T>): Promise<T> {
    statSync(this.path);
    // A lock that lapses under a stopped process costs no commit, since each ref changes only from the value read.
    return withLock(join(this.path, "locks"), work, { lapses: true, notice: this.context.notice });
  }

  /** The record's time is when the folder was last used. Returns whether it could be set. */
  markUsed(): boolean {
    try {
      utimesSync(join(this.path, "about.json"), new Date(), new Date());
      return true;
    } catch (error) {
      return debugFailure("marking a private git folder as used")(error) ?? false;
    }
  }

  storeOf(id: string): string {
    return join(this.path, "repositories", digest(id));
  }

  mirrorOf(gitDir: string): string {
    return join(storeOf(this.context.root, this.context.workspace), "mirrors", mirrorName(gitDir));
  }

  pairs(repositories: Repository[], idle = false, masked = this.copy?.masked() ?? []): Pair[] {
    const { workspace, owner, notice } = this.context;
    const { hidden } = this.about;
    const from = (top: string, paths: string[]) =>
      paths.map((path) => join(workspace, path)).flatMap((path) => (isWithin(top, path) && relative(top, path)) || []);
    return repositories.map((repository): Pair => {
      const { id, top, gitDir } = repository;
      const [isInCopy, name] = [id.startsWith("/"), mirrorName(gitDir)];
      return {
        repository,
        inside: new GitFiles(isInCopy ? this.tree : join(this.path, "git"), owner, join(".", id)),
        store: this.storeOf(id),
        mirror: this.mirrorOf(gitDir),
        borrowed: join(this.path, "borrowed", name),
        seen: {
          top: join(this.seenTop, relative(this.#top, top)),
          gitDir: join(isInCopy ? this.seenTop : this.seenGitDir, id),
          objects: join(isInCopy ? NESTED_DIR : BORROWED_DIR, name, "objects"),
        },
        prefix: id === "." ? this.prefix : "",
        hidden: from(top, hidden),
        masked: from(top, masked),
        checkout: this.branch !== undefined,
        idle,
        workspace,
        tree: this.tree,
        owner,
        notice,
        keeper: this.context.keeperOf?.(this),
      };
    });
  }
}
