import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import { findTop } from "@postern/system";
import { type Location, locate, look, Unusable } from "../repository/locate.ts";
import type { RepositorySurvey } from "../repository/survey.ts";
import { wayOutOf } from "../repository/vet.ts";
import { UsageMarks } from "./usage-marks.ts";

/** Finds the user's repository, and believes none that a sandbox could have planted to lead Postern elsewhere. */
export class Discovery {
  /** The sandboxes that could create `.git` in the work tree. Their folder stays until such a `.git` has been vetted. */
  readonly #uncovered: UsageMarks;
  /** Those among them that are ending. */
  readonly #leaving = new Set<Promise<void>>();
  readonly #workspace: string;
  readonly #marks: string;
  readonly #survey: RepositorySurvey;

  constructor(workspace: string, store: string, survey: RepositorySurvey) {
    this.#workspace = workspace;
    this.#marks = join(store, "uncovered");
    this.#survey = survey;
    this.#uncovered = new UsageMarks(this.#marks);
  }

  /** Such a sandbox is about to work. Returns what to call as soon as it is told to end, which it has by `ended`. */
  arriveUncovered(): (stays: boolean, ended: unknown) => Promise<void> {
    const unmark = this.#uncovered.arrive();
    return (stays, ended) => {
      const left = Promise.resolve(ended).then(() => unmark(stays));
      this.#leaving.add(left);
      return left.finally(() => this.#leaving.delete(left));
    };
  }

  /** Throws `invalid_config`. */
  refuseLink(): void {
    const dotGit = join(this.#workspace, ".git");
    if (!look(dotGit)?.isSymbolicLink()) return;
    const fault = `${quote(dotGit)} is a link, which a sandbox could swap`;
    throw new PosternError("invalid_config", `${fault}: replace the link, or set "protectGit": false`);
  }

  /** The repository that the work tree is in, if any. Throws Unusable. */
  async find(): Promise<Location | undefined> {
    this.refuseLink();
    const top = findTop(this.#workspace);
    if (top === undefined) return undefined;
    const main = locate(top);
    if (top !== this.#workspace) return (await this.#survey.tracksWorkspace(main)) ? main : undefined;
    if (!existsSync(this.#marks)) return main;
    await Promise.all(this.#leaving);
    if (this.#uncovered.anyAtWork)
      throw new Unusable("a sandbox that is older than it can still write it: end that one");
    const wayOut = wayOutOf(main);
    if (wayOut) {
      const fault = `a sandbox may have made it, and ${wayOut} leads elsewhere`;
      throw new Unusable(`${fault}: remove that, or if it is yours, delete ${quote(this.#marks)}`);
    }
    rmSync(this.#marks, { recursive: true, force: true });
    return main;
  }
}
