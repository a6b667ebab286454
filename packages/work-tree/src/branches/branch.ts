import { existsSync } from "node:fs";
import { debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import { fateOf } from "@postern/system";
import type { CopyPolicy } from "../copies/about.ts";
import { causeOf } from "../copies/messages.ts";
import { admissionOf, type PolicyRules, rulesOfCheckout } from "../copies/policy-rules.ts";
import { Recorder, type Subject } from "../copies/recorder.ts";
import type { UserRepository } from "../copies/user-repository.ts";
import { oneAtATime } from "../files/turns.ts";
import type { GitContext, Places } from "../git/folders/places.ts";
import type { PrivateFolder } from "../git/folders/private-folder.ts";
import type { Repository } from "../git/repository/survey.ts";
import { Held } from "../git/sync/held.ts";
import { Keeper } from "../git/sync/held-keeper.ts";
import { readHostRefs } from "../git/sync/host-refs.ts";
import type { Pair } from "../git/sync/pair.ts";
import { headOf } from "../git/sync/ref-plan.ts";
import type { History } from "../history/git-history.ts";
import { type RecordedRun, Records } from "../history/records.ts";
import { BranchFiles } from "./branch-files.ts";
import { hideInCheckout } from "./branch-hidden.ts";
import { lastUseOf, saveUse } from "./checkouts.ts";
import { abandon, fork, type Source } from "./fork.ts";
import { IgnoredFiles } from "./ignored-files.ts";

/** For the commits that an earlier version left in a checkout. */
const UNKNOWN_POLICY: CopyPolicy = { hide: [], apart: [], guarded: [], holdsDependencies: true, review: false };

/** What is known of the sandbox for which a checkout is made ready. */
interface Start {
  policy: CopyPolicy;
  conversations?: string[] | undefined;
}

export interface BranchParts extends Pick<GitContext, "workspace" | "workPath" | "owner"> {
  repository: UserRepository;
  subject?: Subject | undefined;
  notice(message: string): void;
  recorded?: ((run: RecordedRun) => void) | undefined;
}

/** How git and Postern word the first entry of a reflog. */
const CREATED = / (branch|postern): created from /i;

/** The oldest entry in a branch's reflog. */
async function originOf({ git }: Repository, branch: string): Promise<string> {
  const args = ["log", "-g", "--no-show-signature", "--date=unix", "--format=%gd %H %gs", `refs/heads/${branch}`, "--"];
  return (await git.text(args, { accept: [128] })).split("\n").at(-1) ?? "";
}

/** A branch's checkout under a policy. It has hidden paths, holds and records as a copy does, but no files come home. */
export class Branch {
  readonly recorder: Recorder;
  readonly keeper: Keeper;
  readonly #place: Pick<Places, "path" | "tree">;
  readonly branch: string;
  readonly #parts: BranchParts;
  readonly #files: BranchFiles;
  policy: CopyPolicy;
  #rules: PolicyRules | undefined;
  /** `#files` has the start of the record that is open. */
  #hasBegun = false;
  readonly #inTurn = oneAtATime();
  #origin: string | undefined;
  /** A new checkout is getting its ignored files. Gives what to tell the user. */
  #filling: Promise<string[]> | undefined;
  #told = "";

  constructor({ path, tree, branch }: Pick<Places, "path" | "tree" | "branch">, parts: BranchParts) {
    const { workspace, notice, recorded } = parts;
    const [records, last] = [Records.of(workspace), lastUseOf(path)];
    this.#place = { path, tree };
    this.branch = branch as string;
    this.#parts = parts;
    this.#files = new BranchFiles(path);
    this.policy = last?.policy ?? UNKNOWN_POLICY;
    this.#origin = last?.origin;
    this.recorder = new Recorder({
      records,
      place: { workspace, tree, branch, checkout: path },
      trees: [tree],
      dropsEmpty: true,
      opened: (record) => this.#save(record),
      ended: (run) => recorded?.(run),
      notice,
    });
    this.keeper = new Keeper(records, this);
    if (last?.record === undefined || fateOf(records.read(last.record)?.process) === "alive") return;
    this.recorder.resume(last.record);
    this.#hasBegun = this.recorder.begun !== undefined;
  }

  get rules(): PolicyRules {
    const { workspace, repository } = this.#parts;
    this.#rules ??= rulesOfCheckout(this.policy, workspace, this.#place.tree, repository);
    return this.#rules;
  }

  note(history: History): () => void {
    return this.recorder.note(history);
  }

  /** Makes the branch, if it is new, and brings its checkout up to date. Throws a PosternError. */
  prepare(folder: PrivateFolder, repository: Repository, { policy, conversations = [] }: Start, from?: Source) {
    const { places, usage } = folder;
    const branch = this.branch;
    return this.#inTurn(async () => {
      if (from || (existsSync(places.path) && !usage.anyAtWork)) await this.#beginAnew(places, repository, from);
      if (from) await fork(from, places, repository, conversations);
      const checkedOut: Promise<void> = folder.prepareCheckout(branch, (pair, tip) => {
        if (this.#filling || lastUseOf(places.path)) return;
        const filled = this.#ignoredFiles(pair, policy).fill(checkedOut, from !== undefined);
        // The record would otherwise wait for this, when the copy is done. What fails here fails again there.
        const indexed = checkedOut.then(() => this.#files.index(pair, tip)).catch(debugFailure("indexing a checkout"));
        this.#filling = filled.finally(() => indexed);
        this.#filling.catch(debugFailure("copying ignored files"));
      });
      await checkedOut;
      this.#origin = await originOf(repository, branch);
      // The places of mounts are made next.
      if (policy.apart.length) await this.#filling;
    }).catch(async (error) => {
      await this.settled();
      throw error;
    });
  }

  /** Resolves once no files are being copied. */
  async settled(): Promise<void> {
    await Promise.allSettled([this.#filling]);
    this.#filling = undefined;
  }

  /** A sandbox with this policy is about to work. Returns the paths that it cannot see. Throws a PosternError. */
  admit(folder: PrivateFolder, policy: CopyPolicy, rejoined: boolean): Promise<string[]> {
    const { places, usage } = folder;
    return folder.withPairs(async (pairs) => {
      // A second run is refused when it arrives.
      if (rejoined || usage.othersAtWork) return places.about.hidden;
      if (usage.own === 0) await this.#provideIgnored(pairs[0] as Pair, policy);
      [this.policy, this.#rules] = [policy, undefined];
      this.#save(this.recorder.begun?.id);
      return hideInCheckout(places, pairs[0] as Pair, {
        hide: policy.hide,
        hides: this.rules.hides,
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

  /** A checkout belongs to one branch, and not to the next that has its name. */
  async #beginAnew(places: Places, repository: Repository, from: Source | undefined): Promise<void> {
    const branch = this.branch;
    const [{ refs }, origin] = await Promise.all([readHostRefs(repository), originOf(repository, branch)]);
    const [exists, known] = [refs.has(`refs/heads/${branch}`), lastUseOf(places.path)?.origin];
    if (exists && from) {
      const fault = `--from makes a new branch, and ${quote(branch)} exists`;
      throw new PosternError("denied", `${fault}: name another, or leave --from out to go on there`);
    }
    const isAnother = !exists || (known && origin !== known && CREATED.test(origin));
    if (isAnother && places.about.filled) await abandon(places, repository);
  }

  async #provideIgnored(pair: Pair, policy: CopyPolicy): Promise<void> {
    const last = lastUseOf(this.#place.path)?.policy;
    const files = this.#ignoredFiles(pair, policy);
    this.#filling ??= last
      ? files.refresh(admissionOf(last) !== admissionOf(policy))
      : files.fill(Promise.resolve(), false);
    const notices = await this.#filling
      .catch((error) => {
        const fault = `the ignored files could not be copied to ${quote(this.#place.tree)}, since ${causeOf(error)}`;
        throw new PosternError("denied", `${fault}: mend that, or choose another --root`);
      })
      .finally(() => this.settled());
    if (`${notices}` !== this.#told) notices.forEach((text) => void this.#parts.notice(text));
    this.#told = `${notices}`;
  }

  #ignoredFiles(pair: Pair, policy: CopyPolicy): IgnoredFiles {
    const { workspace, repository } = this.#parts;
    const { path, tree } = this.#place;
    return new IgnoredFiles(pair, path, this.branch, rulesOfCheckout(policy, workspace, tree, repository));
  }

  #save(record: string | undefined): void {
    const [{ workspace, workPath, owner, subject }, { path }] = [this.#parts, this.#place];
    const name = subject?.name ?? lastUseOf(path)?.name;
    saveUse(path, { workspace, workPath, owner, policy: this.policy, record, name, origin: this.#origin });
  }
}
