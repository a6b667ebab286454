import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { debugFailure } from "@postern/protocol";
import { stampOf } from "../../files/entry.ts";
import { composed, parentOf, type TreePath, textOf, toTreePath } from "../../files/tree-path.ts";
import { Git, type Owner } from "../../git/git.ts";
import { allSettings } from "../../git/repository/config-file.ts";
import { type Location, locateIfUsable } from "../../git/repository/locate.ts";
import { statOf } from "../../git/trusted-files.ts";

/** The filters of git-crypt and transcrypt, which keep a file's plain text out of git. */
const ENCRYPTING_FILTER = /^filter\.((?:git-)?crypt[\w-]*)\.clean$/;

/** One of the user's repositories. Git is asked nothing until it has to be. */
class Repository {
  readonly top: string;
  readonly filters: string[];
  readonly #index: string;
  readonly #git: Git;
  #listed: { stamp: number | undefined; paths: Promise<Set<TreePath>> } | undefined;
  #encrypted: Promise<Set<TreePath>> | undefined;

  constructor(place: Location, owner: Owner) {
    const { top, gitDir } = place;
    this.top = top;
    this.filters = allSettings(place).flatMap(([name]) => ENCRYPTING_FILTER.exec(name)?.[1] ?? []);
    this.#index = join(gitDir, "index");
    this.#git = new Git({ gitDir, workTree: top, userConfig: true, owner });
  }

  /** None when git cannot say. */
  paths(): Promise<Set<TreePath>> {
    const stats = statOf(this.#index);
    const stamp = stats && stampOf(stats);
    if (!this.#listed || this.#listed.stamp !== stamp) {
      const paths = this.#list([]).catch(
        (error) => debugFailure("asking git what it tracks")(error) ?? new Set<TreePath>(),
      );
      this.#listed = { stamp, paths };
    }
    return this.#listed.paths;
  }

  /** Rejects when git cannot say, so that nothing goes in. */
  encrypted(): Promise<Set<TreePath>> {
    const patterns = this.filters.map((filter) => `:(attr:filter=${filter})`);
    this.#encrypted ??= this.#list(["--cached", "--others", "--exclude-standard", "--", ...patterns]);
    return this.#encrypted;
  }

  async stagedText(path: TreePath): Promise<string> {
    const blob = await this.#git
      .bytes(["cat-file", "blob", `:0:${textOf(path)}`])
      .catch(debugFailure("reading a staged file"));
    return blob?.toString("latin1") ?? "";
  }

  async #list(args: string[]): Promise<Set<TreePath>> {
    return new Set((await this.#git.records(["ls-files", "-z", ...args])).map(composed));
  }
}

/** What the user's git has of the work tree's files, by the repository that is nearest to each. */
export class TrackedFiles {
  readonly #workspace: string;
  readonly #owner: Owner;
  readonly #byFolder = new Map<TreePath, Repository | undefined>();

  constructor(workspace: string, owner: Owner) {
    this.#workspace = workspace;
    this.#owner = owner;
  }

  refresh(): void {
    this.#byFolder.clear();
  }

  async has(path: TreePath): Promise<boolean> {
    const repository = this.#around(parentOf(path));
    return repository !== undefined && (await repository.paths()).has(this.#within(repository, path));
  }

  /** With one character for each byte. Empty when there is none. */
  async stagedText(path: TreePath): Promise<string> {
    const repository = this.#around(parentOf(path));
    return repository?.stagedText(this.#within(repository, path)) ?? "";
  }

  /** Whether the repository around a path encrypts some of its files. */
  encrypts(path: TreePath): boolean {
    return Boolean(this.#around(parentOf(path))?.filters.length);
  }

  async isEncrypted(path: TreePath): Promise<boolean> {
    const repository = this.#around(parentOf(path));
    if (!repository?.filters.length) return false;
    return (await repository.encrypted()).has(this.#within(repository, path));
  }

  #within({ top }: Repository, path: TreePath): TreePath {
    return composed(relative(toTreePath(top), join(toTreePath(this.#workspace), path)));
  }

  #around(folder: TreePath): Repository | undefined {
    if (!this.#byFolder.has(folder)) this.#byFolder.set(folder, this.#find(folder));
    return this.#byFolder.get(folder);
  }

  #find(folder: TreePath): Repository | undefined {
    const path = join(this.#workspace, textOf(folder));
    const outer = folder ? this.#around(parentOf(folder)) : undefined;
    // A sandbox can make a repository in any folder, which must not end the protection of the one around it.
    if (folder && (!existsSync(join(path, ".git")) || outer?.filters.length)) return outer;
    const place = locateIfUsable(path, !folder);
    return place && new Repository(place, this.#owner);
  }
}
