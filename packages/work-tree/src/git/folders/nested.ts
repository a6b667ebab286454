import { rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { messageOf, quote } from "@postern/protocol";
import { isWithin } from "@postern/system";
import { textOf } from "../../files/tree-path.ts";
import { eachOnce, type Notify } from "../../notices.ts";
import { GitFiles } from "../git-files.ts";
import { type Location, locate, Unusable } from "../repository/locate.ts";
import type { Repository, RepositorySurvey } from "../repository/survey.ts";
import { agreeOnNothing, initFor } from "../sync/adoption.ts";
import { updateRefs } from "../sync/host-refs.ts";
import { InsideRefs } from "../sync/inside-refs.ts";
import { ALTERNATES } from "../sync/lent-files.ts";
import { type Pair, saveAgreed } from "../sync/pair.ts";
import { isId } from "../sync/ref-plan.ts";
import { Staging } from "../sync/staging.ts";
import { foldersIn } from "../trusted-files.ts";
import { type CopyLink, mirrorName, type Places } from "./places.ts";
import type { Repositories } from "./private-folder.ts";

const MOST_REPOSITORIES = 1000;

const dotGit = (folder: string): string => join(folder, ".git");
const idOf = (folder: string): string => join("/", dotGit(folder));
const hasRepository = (side: GitFiles, folder: string): boolean =>
  side.stat(join(dotGit(folder), "HEAD")) !== undefined;

/**
 * The repositories whose git folders lie in a copy itself: the user's nested ones, and those that a sandbox makes. What a
 * sandbox has made or deleted counts only between its commands, when it is no longer half done.
 */
export class NestedRepositories implements Repositories {
  readonly #places: Places;
  readonly #copy: CopyLink;
  readonly #survey: RepositorySurvey;
  readonly #main: () => Promise<Location | undefined>;
  readonly #user: GitFiles;
  readonly #tree: GitFiles;
  /** The folders in which both sides have the same repository. The top is ".". */
  readonly #paired: Set<string>;
  /** Those among them whose git folder in the copy is still to be filled. */
  readonly #unfilled: Set<string>;
  /** A sandbox has deleted their `.git` alone, so it stays away while one is at work. */
  readonly #unwanted = new Set<string>();
  /** What sandboxes made there could not come home, and is not tried again while one is at work. */
  readonly #refused = new Set<string>();
  readonly #tell: Notify;
  /** What the first review finds is from before this process, and no failure of its runs. */
  #hasReviewed = false;

  constructor(places: Places, copy: CopyLink, survey: RepositorySurvey, main: () => Promise<Location | undefined>) {
    this.#main = main;
    this.#places = places;
    this.#copy = copy;
    this.#survey = survey;
    this.#tell = eachOnce(places.context.notice);
    this.#user = new GitFiles(places.context.workspace, places.context.owner);
    this.#tree = new GitFiles(copy.tree, places.context.owner);
    this.#paired = new Set(places.about.nested);
    this.#unfilled = new Set([...this.#paired].filter((folder) => !this.#isWhole(folder)));
  }

  /** Follows what the user has made, deleted or hidden. */
  current(): string[] {
    const hidden = this.#paired.size > 0 ? this.#copy.hidden() : [];
    for (const folder of this.#paired) {
      if (!hasRepository(this.#user, folder) || hidden.some((path) => isWithin(path, folder))) this.#remove(folder);
      else if (this.#unfilled.has(folder) && !this.#isInCopy(folder)) this.#unpair(folder);
    }
    for (const folder of this.#unpaired()) {
      // The repository at the top has a private git folder outside the copy.
      if (folder === "." || this.#unwanted.has(folder) || !hasRepository(this.#user, folder)) continue;
      if (this.#isInCopy(folder)) this.#pair(folder).#unfilled.add(folder);
    }
    for (const folder of this.#unfilled) this.#tree.makeFolder(dotGit(folder));
    const isReady = (folder: string) => this.#unfilled.has(folder) || this.#isWhole(folder);
    return [...this.#paired].filter(isReady).sort();
  }

  async all(): Promise<Repository[]> {
    const described = await Promise.all(this.current().map((folder) => this.#describe(folder)));
    const found = described.flat();
    if (described.filter((some) => some.length > 0).length < this.#paired.size) return found;
    // What is left is of submodules that have gone with their parents.
    const wanted = this.#places.pairs(found).flatMap(({ store, borrowed }) => [store, borrowed]);
    const kept = ["borrowed", "repositories"].flatMap((name) => foldersIn(join(this.#places.path, name)));
    for (const path of kept) if (!wanted.includes(path)) rmSync(path, { recursive: true, force: true });
    return found;
  }

  filled(): void {
    for (const folder of this.#unfilled) if (this.#isWhole(folder)) this.#unfilled.delete(folder);
  }

  /** Follows what a sandbox has made or deleted. */
  async review(): Promise<void> {
    for (const folder of this.#places.context.keeperOf?.(this.#places)?.tree.policy.review ? [] : this.#unpaired()) {
      if (this.#isNew(folder)) await this.#adopt(folder).catch((error) => this.#tellLeft(folder, messageOf(error)));
    }
    this.#hasReviewed = true;
    for (const folder of this.#paired) {
      if (this.#unfilled.has(folder) || this.#isWhole(folder)) continue;
      if (this.#tree.stat(dotGit(folder))?.isDirectory()) this.#unfilled.add(folder);
      else {
        if (this.#isInCopy(folder)) this.#unwanted.add(folder);
        this.#unpair(folder);
        const kept = `${quote(dotGit(folder))} stays whole in your folder`;
        this.#places.context.notice(
          `the sandbox deleted a repository, but ${kept}: delete that yourself, or \`postern undo\``,
        );
      }
    }
  }

  /** All has come home, and the last sandbox has ended. Later ones get a repository at the top as the user's own. */
  rest(): void {
    this.#unwanted.clear();
    this.#refused.clear();
    if (this.#paired.has(".")) this.#remove(".");
  }

  #unpaired(): string[] {
    const folders = [...this.#copy.repositories].map((path) => textOf(path) || ".");
    return this.#paired.size < MOST_REPOSITORIES ? folders.filter((folder) => !this.#paired.has(folder)) : [];
  }

  #isInCopy(folder: string): boolean {
    const isHidden = this.#copy.hidden().some((path) => isWithin(path, folder));
    return !isHidden && this.#tree.stat(folder)?.isDirectory() === true;
  }

  #isWhole(folder: string): boolean {
    return this.#tree.beneath(dotGit(folder)).stats(["HEAD", "packed-refs", "refs", ALTERNATES]).every(Boolean);
  }

  /** Until its folder has come home, a repository waits with it. */
  #isNew(folder: string): boolean {
    if (this.#refused.has(folder) || !hasRepository(this.#tree, folder) || this.#user.stat(dotGit(folder)))
      return false;
    return this.#user.stat(folder)?.isDirectory() === true && !this.#tree.stat(join(dotGit(folder), "index.lock"));
  }

  async #adopt(folder: string): Promise<void> {
    const { workspace, owner } = this.#places.context;
    const [inside, gitDir] = [this.#tree.beneath(dotGit(folder)), join(workspace, dotGit(folder))];
    if (!new InsideRefs(inside).get("HEAD") || inside.stat("commondir"))
      return this.#tellLeft(folder, "its refs are not plain files");
    this.#user.makeFolder(dotGit(folder));
    try {
      await initFor(inside, gitDir, owner);
      const [pair] = this.#places.pairs(await this.#survey.repositories(locate(dirname(gitDir)), idOf(folder)));
      await this.#fill(pair as Pair);
      saveAgreed(pair as Pair, agreeOnNothing(inside, gitDir));
    } catch (error) {
      this.#user.remove(dotGit(folder));
      throw error;
    }
    this.#pair(folder);
  }

  /** Sends a new repository's objects home, with its remote-tracking refs. Throws git's objection. */
  async #fill({ inside, repository, store }: Pair): Promise<void> {
    const { path } = this.#places;
    // One that was moved, or cloned from another here, borrows that one's objects.
    const borrowed = (inside.text(ALTERNATES) ?? "").split("\n").map((line) => basename(dirname(line)));
    const main = await this.#main();
    const lenders = [...foldersIn(join(path, "borrowed")), ...(main ? [this.#places.mirrorOf(main.gitDir)] : [])];
    for (const lender of lenders.filter((one) => borrowed.includes(basename(one)))) {
      for (const pack of new GitFiles(lender).files("objects").filter((name) => name.endsWith(".pack")))
        await repository.git.text(["index-pack", "--stdin"], { inputFile: join(lender, pack) });
    }
    rmSync(store, { recursive: true, force: true });
    const staging = Staging.of({ store, repository });
    await staging.mirror(inside);
    const refs = [...new InsideRefs(inside).all(new Map())].filter(([, id]) => isId(id));
    const tips = refs.map(([, id]) => id);
    const objection = tips.length > 0 && (await staging.send(tips, []));
    if (objection) throw new Unusable(objection);
    const remote = refs.flatMap(([name, id]) => (name.startsWith("refs/remotes/") ? `create ${name} ${id}` : []));
    await updateRefs(repository.git, remote);
  }

  async #describe(folder: string): Promise<Repository[]> {
    try {
      return await this.#survey.repositories(locate(join(this.#places.context.workspace, folder)), idOf(folder));
    } catch (error) {
      if (!(error instanceof Unusable)) throw error;
      this.#tell(`sandboxes do not get the repository in ${quote(folder)}, because ${error.message}`);
      return [];
    }
  }

  #pair(folder: string): this {
    this.#places.record({ nested: [...this.#paired.add(folder)] });
    return this;
  }

  #unpair(folder: string): void {
    for (const set of [this.#paired, this.#unfilled]) set.delete(folder);
    const gitDir = join(this.#places.context.workspace, dotGit(folder));
    this.#places.files.remove(join("borrowed", mirrorName(gitDir)));
    rmSync(this.#places.storeOf(idOf(folder)), { recursive: true, force: true });
    this.#places.record({ nested: [...this.#paired] });
  }

  /** At the top the folder itself stays, since a sandbox that is starting may mount over it. */
  #remove(folder: string): void {
    const inside = this.#tree.beneath(dotGit(folder));
    inside.remove("HEAD");
    if (folder === ".") for (const { name } of inside.list(".")) inside.remove(name);
    else this.#tree.remove(dotGit(folder));
    this.#unpair(folder);
  }

  #tellLeft(folder: string, reason: string): void {
    this.#refused.add(folder);
    const place = quote(join(this.#copy.tree, dotGit(folder)));
    this.#tell(
      `the repository that the sandbox made in ${quote(folder)} did not come home (${reason}): it stays in ${place}`,
      this.#hasReviewed,
    );
  }
}
