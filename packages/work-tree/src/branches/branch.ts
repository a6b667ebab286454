import { join } from "node:path";
import { debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import { fateOf, readStoredIfWhole, type StoredFormat, writeStored } from "@postern/system";
import * as z from "zod/mini";
import type { CopyPolicy } from "../copies/about.ts";
import { type PolicyRules, rulesOfCheckout } from "../copies/policy-rules.ts";
import { Recorder, type Subject } from "../copies/recorder.ts";
import type { UserRepository } from "../copies/user-repository.ts";
import type { GitContext, Places } from "../git/folders/places.ts";
import type { PrivateFolder } from "../git/folders/private-folder.ts";
import { Held } from "../git/sync/held.ts";
import { Keeper } from "../git/sync/held-keeper.ts";
import { readHostRefs } from "../git/sync/host-refs.ts";
import type { Pair } from "../git/sync/pair.ts";
import { headOf } from "../git/sync/ref-plan.ts";
import { type RecordedRun, Records } from "../history/records.ts";
import { BranchFiles } from "./branch-files.ts";
import { hideInCheckout } from "./branch-hidden.ts";

/** Enough to finish the work of a run on a branch whose process was killed. */
interface LastUse extends Pick<GitContext, "workspace" | "workPath" | "owner"> {
  policy: CopyPolicy;
  /** The run's record that is open. */
  record?: string | undefined;
}

const FORMAT: StoredFormat<LastUse> = {
  what: "the last use of a checkout",
  version: 1,
  schema: z.object({
    workspace: z.string(),
    workPath: z.string(),
    owner: z.object({ uid: z.number(), gid: z.number() }),
    policy: z.custom<CopyPolicy>(),
    record: z.optional(z.string()),
  }),
};

/** For the commits that an earlier version left in a checkout. */
const UNKNOWN_POLICY: CopyPolicy = { hide: [], apart: [], guarded: [], holdsDependencies: true, review: false };

export const lastUseOf = (checkout: string): LastUse | undefined =>
  readStoredIfWhole(FORMAT, join(checkout, "use.json"));

export interface BranchParts extends Pick<GitContext, "workspace" | "workPath" | "owner"> {
  repository: UserRepository;
  notice(message: string): void;
  recorded?: ((run: RecordedRun) => void) | undefined;
}

/** A branch's checkout under a policy. It has hidden paths, holds and records as a copy does, and carries no files. */
export class Branch {
  readonly recorder: Recorder;
  readonly keeper: Keeper;
  readonly #place: Pick<Places, "path" | "tree">;
  readonly #parts: BranchParts;
  readonly #files: BranchFiles;
  #policy: CopyPolicy;
  #rules: PolicyRules | undefined;
  /** `#files` has the start of the record that is open. */
  #hasBegun = false;
  #queue: Promise<unknown> = Promise.resolve();

  constructor({ path, tree, branch }: Pick<Places, "path" | "tree" | "branch">, parts: BranchParts) {
    const { workspace, notice, recorded } = parts;
    const [records, last] = [Records.of(workspace), lastUseOf(path)];
    this.#place = { path, tree };
    this.#parts = parts;
    this.#files = new BranchFiles(path);
    this.#policy = last?.policy ?? UNKNOWN_POLICY;
    this.recorder = new Recorder({
      records,
      place: { workspace, tree, branch, checkout: path },
      trees: [tree],
      dropsEmpty: true,
      opened: (record) => this.#save(record),
      ended: (run) => recorded?.(run),
      notice,
    });
    this.keeper = new Keeper({
      records,
      branch,
      review: () => this.#policy.review,
      rules: () => this.#currentRules,
      note: (history) => this.recorder.note(history),
      recordId: () => this.recorder.current()?.id,
    });
    if (last?.record === undefined || fateOf(records.read(last.record)?.process) === "alive") return;
    this.recorder.resume(last.record);
    this.#hasBegun = this.recorder.begun !== undefined;
  }

  /** A sandbox with this policy is about to work. Returns the paths that it cannot see. Throws a PosternError. */
  admit(folder: PrivateFolder, policy: CopyPolicy, rejoined: boolean): Promise<string[]> {
    const { places, usage } = folder;
    return folder.withPairs(async (pairs) => {
      // A second run is refused when it arrives.
      if (rejoined || usage.othersAtWork) return places.about.hidden;
      [this.#policy, this.#rules] = [policy, undefined];
      this.#save(this.recorder.begun?.id);
      return hideInCheckout(places, pairs[0] as Pair, {
        hide: policy.hide,
        hides: this.#currentRules.hides,
        shared: usage.own > 0,
      });
    });
  }

  /** Begins the record before a request changes anything. Returns what to call when that has ended. */
  async cover(folder: PrivateFolder, subject: Subject): Promise<() => void> {
    const uncover = this.recorder.cover(subject);
    await this.#inTurn(async () => {
      if (this.#hasBegun || !this.recorder.current()) return;
      await folder.withPairs(async (pairs) => {
        const main = pairs[0] as Pair;
        const { lent } = new Held(main, (await readHostRefs(main.repository)).refs);
        await this.#files.begin(main, lent.get(`refs/heads/${folder.places.branch}`) ?? headOf(lent) ?? "--empty");
      });
      this.#hasBegun = true;
    }).catch((error) => {
      uncover();
      const fault = `the files of ${quote(this.#place.tree)} could not be recorded (${messageOf(error)})`;
      throw new PosternError("denied", `${fault}: mend that, or pass --no-snapshot`);
    });
    return uncover;
  }

  /** Lists the changed files and ends the record, unless a request is still going. */
  endRecord(): Promise<void> {
    return this.#inTurn(async () => {
      if (!this.recorder.isIdle) return;
      const log = this.#hasBegun ? this.recorder.begun?.changes : undefined;
      this.#hasBegun = false;
      const tell = (error: unknown) => this.#parts.notice(`the run's files were not recorded (${messageOf(error)})`);
      if (log) await this.#files.compare(log).catch(tell);
      await this.recorder.endIfIdle();
    });
  }

  get #currentRules(): PolicyRules {
    const { workspace, repository } = this.#parts;
    this.#rules ??= rulesOfCheckout(this.#policy, workspace, this.#place.tree, repository);
    return this.#rules;
  }

  #save(record: string | undefined): void {
    const { workspace, workPath, owner } = this.#parts;
    const use = { workspace, workPath, owner, policy: this.#policy, record };
    writeStored(FORMAT, join(this.#place.path, "use.json"), use, { fsync: false });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(debugFailure("recording a branch's files"));
    return done;
  }
}
