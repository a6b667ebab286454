import { createHash } from "node:crypto";
import { join, relative } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import { hidePredicate } from "@postern/settings";
import { isExampleFile, isWithin, PLACEHOLDER_MARK, placeholdersIn, realPath } from "@postern/system";
import type { SideName } from "../files/agreed.ts";
import { type Content, contentOf } from "../files/content.ts";
import type { Entry, Found } from "../files/entry.ts";
import { dependencyFolderOf, isNamelessDraft, originalsOf } from "../files/names.ts";
import type { Rules } from "../files/rules.ts";
import { Side } from "../files/side.ts";
import { childOf, folded, nameOf, parentOf, type TreePath, textOf, toTreePath } from "../files/tree-path.ts";
import { IN_REVIEW } from "../git/sync/ref-plan.ts";
import type { ChangeLog } from "../history/change-log.ts";
import type { CopyPolicy } from "./about.ts";
import { armsGitFolder, hasRunUnaskedName, isGuarded, LEADS_OUT, placeOfTarget, RUNS } from "./holds.ts";
import { checkedAsCopied, type Finder, search } from "./secrets/findings.ts";
import { isPnpmManifest, manifestFor } from "./secrets/users-values.ts";
import { type Admitted, keysOf, Withholding } from "./secrets/withholding.ts";
import type { UserRepository } from "./user-repository.ts";

/** Where pnpm makes its store in a sandbox, whose home is on another mount. */
export const PNPM_STORE = ".pnpm-store";

const IN_DEPENDENCIES = "it is among the dependencies, which your machine runs";
const KEPT_OUT = "yours is kept from sandboxes";
const HAS_PLACEHOLDER = "it has a placeholder in place of a secret";
/** What the user's tools have built among the dependencies, perhaps with their secrets in it. */
const BUILT_IN_DEPENDENCIES = /(^|\/)node_modules\/\.(?!pnpm\/|bin\/|store\/|bun\/)[^/]+\//;

/** From a dependency folder's top: where people put a registry's login, or export their variables. */
const SETTINGS_IN_DEPENDENCIES = /^\/(pip\.conf|\.env|\.npmrc|terraform\.tfstate|bin\/(post)?activate(\.\w+)?)$/;

const isDependencySetting = (path: TreePath): boolean =>
  SETTINGS_IN_DEPENDENCIES.test(path.slice(dependencyFolderOf(path)?.length ?? path.length));

const findPlaceholders: Finder = (text) => (placeholdersIn(text).length > 0 ? [HAS_PLACEHOLDER] : []);
findPlaceholders.mark = PLACEHOLDER_MARK;

/** What the rules ask about the user's side. */
export interface Surroundings {
  workspace: string;
  repository: UserRepository;
  sides(): Record<SideName, Side>;
  /** The copy's own folder, and what waits there. A branch's checkout has neither. */
  folder?: string;
  waiting?: ChangeLog;
}

/** Differs whenever a file that one policy lets in might be kept out by the other. */
export const admissionOf = (policy: CopyPolicy): string =>
  createHash("sha256")
    .update(
      JSON.stringify([policy.hide, policy.apart, policy.show, policy.keys?.files, policy.keys?.bound, keysOf(policy)]),
    )
    .digest("hex");

/** A policy, as the rules that the sync asks. */
export class PolicyRules implements Rules {
  readonly #policy: CopyPolicy;
  readonly #around: Surroundings;
  readonly #apart: Set<string>;
  /** Whether the `hide` setting covers a path. */
  readonly hides: (path: TreePath) => boolean;
  readonly secrets: Withholding;
  readonly #guarded: string[];
  /** These two are as they were when the pass began. */
  readonly #code = new Map<TreePath, string[]>();
  #heldDependencies: Set<TreePath | undefined> | undefined;

  constructor(policy: CopyPolicy, around: Surroundings) {
    this.#policy = policy;
    this.#around = around;
    this.secrets = new Withholding({
      ...around,
      policy,
      owner: around.repository.owner,
      user: () => around.sides().user,
    });
    this.#guarded = policy.guarded.map((place) => folded(toTreePath(place)));
    this.#apart = new Set([PNPM_STORE, ...policy.apart.map(toTreePath)]);
    // In every spelling too, since the user's disk may take them all for one.
    const [exact, loose] = [policy.hide, policy.hide.map((entry) => folded(toTreePath(entry)))].map(hidePredicate);
    this.hides = (path) => policy.hide.length > 0 && Boolean(exact?.(textOf(path)) || loose?.(folded(path)));
  }

  /** Forgets what it has learnt of the user's side. */
  refresh(): void {
    this.#code.clear();
    this.#heldDependencies = undefined;
    this.secrets.refresh();
  }

  /** Throws `denied` when a hidden link leads to something that a sandbox would see under its own name. */
  checkLinks(hidden: TreePath[]): void {
    const { workspace, sides } = this.#around;
    for (const path of hidden) {
      if (!this.hides(path) || sides().user.find(path)?.kind !== "link") continue;
      const target = realPath(join(workspace, textOf(path)));
      const inner = relative(workspace, target);
      if (!isWithin(workspace, target) || this.hides(toTreePath(inner))) continue;
      throw new PosternError("denied", `hide: ${quote(textOf(path))} is a link: hide its target ${quote(inner)} too`);
    }
  }

  isApart(path: TreePath): boolean {
    return this.#apart.has(path);
  }

  isHidden(path: TreePath, siblings: () => Iterable<string>): boolean {
    if (this.#policy.hide.length === 0) return false;
    if (this.hides(path)) return true;
    const [folder, name] = [parentOf(path), nameOf(path)];
    const hides = (other: string) => this.hides(childOf(folder, other));
    if (!isExampleFile(name) && originalsOf(name).some(hides)) return true;
    // A sandbox's own drafts have such names too, and are nobody's secret.
    return (
      isNamelessDraft(name) && this.#around.sides().user.find(path)?.kind === "file" && [...siblings()].some(hides)
    );
  }

  reasonToHold(path: TreePath, after: Found | undefined): string | undefined {
    const isInReview = this.#around.waiting
      ?.of(path)
      .some(({ waits }) => waits?.state === "held" && waits.reason === IN_REVIEW);
    return this.#policy.review || isInReview ? IN_REVIEW : this.#reasonByPath(path, after);
  }

  /** Why a commit or an index entry that gives a path this content, or deletes it, must wait. `review` is not considered. */
  async reasonToHoldCommitted(path: TreePath, content: Content | undefined): Promise<string | undefined> {
    using _user = this.#around.sides().user;
    if (this.hides(path) || ((await this.secrets.withholds(path)) && !(await this.#isSameInCopy(path))))
      return KEPT_OUT;
    return this.#reasonByPath(path, content) ?? (content && (await this.#reasonByContent(path, content)));
  }

  /** So it is with a sandbox's own file, whatever that looks like. */
  async #isSameInCopy(path: TreePath): Promise<boolean> {
    const { user, copy } = this.#around.sides();
    using _copy = copy;
    return copy.findExactly(path)?.kind === "file" && (await copy.identify(path)).id === (await user.identify(path)).id;
  }

  #reasonByPath(path: TreePath, after: Entry | undefined): string | undefined {
    const { holdsDependencies } = this.#policy;
    const dependencies = dependencyFolderOf(path);
    if (dependencies !== undefined) {
      // A plain command would otherwise bring home, by running it, what an agent's had left.
      this.#heldDependencies ??= new Set(
        (this.#around.waiting?.all() ?? []).flatMap(({ path, waits }) =>
          waits?.state === "held" && waits.reason === IN_DEPENDENCIES ? dependencyFolderOf(path) : [],
        ),
      );
      if (holdsDependencies || this.#heldDependencies.has(dependencies)) return IN_DEPENDENCIES;
    }
    // Packages hold editors' settings and hooks of their own, which nothing reads.
    const isRun =
      dependencies === undefined && (hasRunUnaskedName(path) || isGuarded(path, after, this.#gitsCode(parentOf(path))));
    if (isRun || isGuarded(path, after, this.#guarded)) return RUNS;
    if (folded(nameOf(path)) === ".gitattributes" && this.secrets.tracked.encrypts(path))
      return "it says which files git encrypts";
    return after && armsGitFolder(path, after, this.#around.sides()) ? RUNS : undefined;
  }

  isIgnored(path: TreePath): Promise<boolean> {
    return this.#around.repository.ignores(path);
  }

  withholds(path: TreePath): Promise<boolean> {
    return this.secrets.withholds(path);
  }

  inspects(path: TreePath): boolean {
    return BUILT_IN_DEPENDENCIES.test(path) || isDependencySetting(path) || isPnpmManifest(path);
  }

  async admit(path: TreePath, content: Content): Promise<Admitted> {
    if (isPnpmManifest(path)) return { content: this.#manifestFor("copy", path, content) };
    return this.secrets.admit(path, content);
  }

  async release(path: TreePath, content: Content): Promise<Content | string> {
    const reason = await this.#reasonByContent(path, content);
    if (reason) return reason;
    if (isPnpmManifest(path)) return this.#manifestFor("user", path, content);
    if (dependencyFolderOf(path) === undefined || isDependencySetting(path)) this.secrets.noteOwn(path, content);
    return checkedAsCopied(content, findPlaceholders);
  }

  #manifestFor(side: SideName, path: TreePath, content: Content): Content {
    if (content.kind !== "file") return content;
    return contentOf(content, manifestFor(this.#around.sides()[side], path, content.bytes));
  }

  async #reasonByContent(path: TreePath, content: Content): Promise<string | undefined> {
    if (content.kind !== "link")
      return (await search(content, findPlaceholders)).length > 0 ? HAS_PLACEHOLDER : undefined;
    const place = placeOfTarget(this.#around.workspace, path, content.bytes?.toString("latin1") ?? "/");
    if (place === undefined || (place !== "" && this.hides(place))) return LEADS_OUT;
    // A server on the user's machine would hand the real file out under the link's name.
    const isToSecret = place !== "" && dependencyFolderOf(place) === undefined && (await this.secrets.withholds(place));
    return isToSecret ? "it is a link to a file that is kept from sandboxes" : undefined;
  }

  /** What the repositories around a folder run or obey. */
  #gitsCode(folder: TreePath): string[] {
    if (!this.#code.has(folder)) {
      const own = this.#around.repository.guarded(textOf(folder)).map((place) => folded(toTreePath(place)));
      this.#code.set(folder, [...(folder ? this.#gitsCode(parentOf(folder)) : []), ...own]);
    }
    return this.#code.get(folder) as string[];
  }
}

/** The rules for the commits of a branch's private checkout at `tree`. */
export function rulesOfCheckout(
  policy: CopyPolicy,
  workspace: string,
  tree: string,
  repository: UserRepository,
): PolicyRules {
  const sides = { user: new Side(workspace, { owner: repository.owner }), copy: new Side(tree) };
  return new PolicyRules(policy, { workspace, repository, sides: () => sides });
}
