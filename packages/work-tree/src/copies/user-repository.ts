import { readlinkSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { debugFailure } from "@postern/protocol";
import { isWithin, realPath } from "@postern/system";
import { type TreePath, toTreePath } from "../files/tree-path.ts";
import { Git, type Owner } from "../git/git.ts";
import { GitFiles } from "../git/git-files.ts";
import { allSettings, isOn } from "../git/repository/config-file.ts";
import { type Location, locateIfUsable, submodulesOf } from "../git/repository/locate.ts";
import { codeInWorkTree } from "../git/repository/work-tree-code.ts";
import { readHead } from "../git/sync/host-refs.ts";
import { entriesOf, statOf } from "../git/trusted-files.ts";
import { isRunUnaskedName } from "./holds.ts";

/** What a copy needs to know about the repository around the user's folder. It answers as for none when there is none. */
export class UserRepository {
  readonly #workspace: string;
  readonly owner: Owner;
  #place: Location | undefined;

  constructor(workspace: string, owner: Owner) {
    this.#workspace = workspace;
    this.owner = owner;
  }

  get #main(): Location | undefined {
    this.#place ??= locateIfUsable(this.#workspace, true);
    return this.#place;
  }

  /** Its git folders that lie in the work tree under another name than `.git`. */
  gitFolders(): string[] {
    const { gitDir, commonDir } = this.#main ?? {};
    return this.#inWorkTree([commonDir, gitDir].flatMap((folder) => folder ?? [])).filter(
      (path) => !isWithin(".git", path),
    );
  }

  /** Whether git takes a name that is decomposed on this disk for the composed one, as on a Mac. */
  composes(): boolean {
    const main = this.#main;
    return main !== undefined && isOn(allSettings(main), "core.precomposeunicode");
  }

  /**
   * What git runs or obeys in the work tree, and what the links among the files that are run unasked lead to. With a
   * `folder`, it is that for the repository nested there.
   */
  guarded(folder = ""): string[] {
    const [workspace, top] = [this.#workspace, join(this.#workspace, folder)];
    const main = folder ? locateIfUsable(top) : this.#main;
    if (folder && !main) return [];
    const code = (main ? [main, ...submodulesOf(main)] : []).flatMap((place) => codeInWorkTree(workspace, place));
    const known = entriesOf(top).filter(({ name }) => isRunUnaskedName(name.toLowerCase()));
    const links = known.flatMap((entry) => {
      const path = join(top, entry.name);
      if (!entry.isDirectory()) return entry.isSymbolicLink() ? path : [];
      return entriesOf(path).flatMap((inner) => (inner.isSymbolicLink() ? join(path, inner.name) : []));
    });
    return this.#inWorkTree([
      ...code,
      ...links.flatMap((link) => [realPath(link), resolve(dirname(link), readlinkSync(link))]),
    ]);
  }

  /** With no repository nothing says that a folder matters, so every one counts. */
  async ignores(path: TreePath): Promise<boolean> {
    const main = this.#main;
    if (!main) return true;
    const records = [join(toTreePath(relative(main.top, this.#workspace)), path)];
    const listed = await this.#git(main, main.top)
      .text(["check-ignore", "-z", "--stdin"], { records, accept: [1] })
      .catch(debugFailure("asking git what it ignores"));
    return Boolean(listed);
  }

  async head(): Promise<string | undefined> {
    const main = this.#main;
    return main && readHead(this.#git(main)).catch(debugFailure("reading HEAD"));
  }

  /** When the user's git took a lock that it still holds. */
  lockedAt(): number | undefined {
    const main = this.#main;
    const times = main
      ? ["index.lock", "HEAD.lock"].flatMap((name) => statOf(join(main.gitDir, name))?.mtimeMs ?? [])
      : [];
    return times.length > 0 ? Math.max(...times) : undefined;
  }

  /** Takes git's lock on the index for a copy, if it can be had. */
  lock(copy: string): Disposable | undefined {
    try {
      return this.#main && new GitFiles(this.#main.gitDir, this.owner).lock("index", copy);
    } catch (error) {
      return debugFailure("locking the index")(error);
    }
  }

  /** Removes the lock that a copy's killed process left. */
  clearLock(copy: string): void {
    if (this.#main) new GitFiles(this.#main.gitDir).clearLock("index", copy);
  }

  #git({ gitDir }: Location, workTree?: string): Git {
    return new Git({ gitDir, workTree, userConfig: true, owner: this.owner });
  }

  #inWorkTree(paths: string[]): string[] {
    const workspace = this.#workspace;
    return [...new Set(paths)].flatMap((path) =>
      path !== workspace && isWithin(workspace, path) ? relative(workspace, path) : [],
    );
  }
}
