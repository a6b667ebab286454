import { createHash } from "node:crypto";
import { join, relative } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import { hidePredicate } from "@postern/settings";
import { isWithin, realPath } from "@postern/system";
import type { SideName } from "../files/agreed.ts";
import type { Content } from "../files/content.ts";
import type { Found } from "../files/entry.ts";
import { dependencyFolderOf, isNamelessDraft, originalsOf } from "../files/names.ts";
import type { Rules } from "../files/rules.ts";
import type { Side } from "../files/side.ts";
import { childOf, folded, nameOf, parentOf, type TreePath, textOf, toTreePath } from "../files/tree-path.ts";
import type { ChangeLog } from "../history/change-log.ts";
import type { CopyPolicy } from "./about.ts";
import { armsGitFolder, hasRunUnaskedName, isGuarded, LEADS_OUT, placeOfTarget, RUNS } from "./holds.ts";

const IN_DEPENDENCIES = "it is among the dependencies, which your machine runs";
const IN_REVIEW = "every change is held for review";

/** What the rules ask about the user's side. */
export interface Surroundings {
  workspace: string;
  waiting: ChangeLog;
  sides(): Record<SideName, Side>;
  /** The paths in the work tree that the user's git, shell or agents run or obey, beyond those known by name. */
  guarded(): string[];
  isIgnored(path: TreePath): Promise<boolean>;
}

/** Differs whenever a file that one policy lets in might be kept out by the other. */
export const admissionOf = ({ hide, apart }: CopyPolicy): string =>
  createHash("sha256")
    .update(JSON.stringify([hide, apart]))
    .digest("hex");

/** A policy, as the rules that the sync asks. */
export class PolicyRules implements Rules {
  readonly #policy: CopyPolicy;
  readonly #around: Surroundings;
  readonly #apart: Set<string>;
  /** Whether the `hide` setting covers a path. */
  readonly hides: (path: TreePath) => boolean;
  readonly #guarded: string[];
  /** These two are as they were when the pass began. */
  #code: string[] | undefined;
  #heldDependencies: Set<TreePath | undefined> | undefined;

  constructor(policy: CopyPolicy, around: Surroundings) {
    this.#policy = policy;
    this.#around = around;
    this.#guarded = policy.guarded.map((place) => folded(toTreePath(place)));
    this.#apart = new Set(policy.apart.map(toTreePath));
    // In every spelling too, since the user's disk may take them all for one.
    const [exact, loose] = [policy.hide, policy.hide.map((entry) => folded(toTreePath(entry)))].map(hidePredicate);
    this.hides = (path) => policy.hide.length > 0 && Boolean(exact?.(textOf(path)) || loose?.(folded(path)));
  }

  /** Forgets what it has learnt of the user's side. */
  refresh(): void {
    this.#code = undefined;
    this.#heldDependencies = undefined;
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
    if (originalsOf(name).some(hides)) return true;
    // A sandbox's own drafts have such names too, and are nobody's secret.
    return (
      isNamelessDraft(name) && this.#around.sides().user.find(path)?.kind === "file" && [...siblings()].some(hides)
    );
  }

  reasonToHold(path: TreePath, after: Found | undefined): string | undefined {
    const { review, holdsDependencies } = this.#policy;
    if (
      review ||
      this.#around.waiting.of(path).some(({ waits }) => waits?.state === "held" && waits.reason === IN_REVIEW)
    )
      return IN_REVIEW;
    const dependencies = dependencyFolderOf(path);
    if (dependencies !== undefined) {
      // A plain command would otherwise bring home, by running it, what an agent's had left.
      this.#heldDependencies ??= new Set(
        this.#around.waiting
          .all()
          .flatMap(({ path, waits }) =>
            waits?.state === "held" && waits.reason === IN_DEPENDENCIES ? dependencyFolderOf(path) : [],
          ),
      );
      if (holdsDependencies || this.#heldDependencies.has(dependencies)) return IN_DEPENDENCIES;
    }
    // Packages hold editors' settings and hooks of their own, which nothing reads.
    const isRun =
      dependencies === undefined ? hasRunUnaskedName(path) || isGuarded(path, after, this.#gitsCode()) : false;
    if (isRun || isGuarded(path, after, this.#guarded)) return RUNS;
    return after && armsGitFolder(path, this.#around.sides()) ? RUNS : undefined;
  }

  isIgnored(path: TreePath): Promise<boolean> {
    return this.#around.isIgnored(path);
  }

  inspects(): boolean {
    return false;
  }

  async admit(_path: TreePath, content: Content): Promise<{ content: Content }> {
    return { content };
  }

  async release(path: TreePath, content: Content): Promise<Content | string> {
    if (content.kind !== "link") return content;
    const place = placeOfTarget(this.#around.workspace, path, content.bytes?.toString("latin1") ?? "/");
    return place === undefined || (place !== "" && this.hides(place)) ? LEADS_OUT : content;
  }

  #gitsCode(): string[] {
    this.#code ??= this.#around.guarded().map((place) => folded(toTreePath(place)));
    return this.#code;
  }
}
