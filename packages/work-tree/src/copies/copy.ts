import { chmodSync, existsSync, lchownSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, debugFailure, PosternError, quote } from "@postern/protocol";
import { shareOwner } from "@postern/system";
import type { SideName } from "../files/agreed.ts";
import { WHOLE_BYTES } from "../files/content.ts";
import { isInDependencies } from "../files/names.ts";
import type { Difference } from "../files/survey.ts";
import { FileSync, type Passed, type PassOptions } from "../files/sync.ts";
import { childOf, type TreePath, textOf } from "../files/tree-path.ts";
import { oneAtATime } from "../files/turns.ts";
import { digest } from "../git/trusted-files.ts";
import type { ChangeLog } from "../history/change-log.ts";
import type { History } from "../history/git-history.ts";
import { type RecordedRun, Records } from "../history/records.ts";
import { type About, makeTree, readAbout, readOpenRecord, writeAbout, writeOpenRecord } from "./about.ts";
import { GitGate, type GitPartner } from "./git-gate.ts";
import { causeOf, type Notice, withheldNotice } from "./messages.ts";
import { Pacer } from "./pacer.ts";
import { admissionOf, PolicyRules } from "./policy-rules.ts";
import { Recorder, type Subject } from "./recorder.ts";
import { type Occasion, Reporter } from "./reporter.ts";
import { bootTime, scanByTimes, scanRecord } from "./scan-times.ts";
import type { UserRepository } from "./user-repository.ts";

const BOTH = ["user", "copy"] as const;
/** An ignored folder with more than this stays out of a copy. */
export const MOST_IGNORED = { bytes: 2 * 1024 ** 3, names: 200_000 };
const LOCK_RETRY_MS = 20;
const DISK_FAULTS = ["ENOSPC", "EDQUOT", "EIO", "EROFS"];

export interface CopyParts {
  /** Its own folder. The caller holds that folder's lock until `close` has resolved. */
  folder: string;
  wanted: Pick<About, "workspace" | "workPath" | "owner" | "policy">;
  repository: UserRepository;
  notice(notice: Notice): void;
  /** How far the first filling is. */
  progress?: ((done: number, total: number) => void) | undefined;
  recorded?: ((run: RecordedRun) => void) | undefined;
}

/** One private copy of the work tree, which this process owns and keeps in step with the user's folder. */
export class Copy {
  readonly folder: string;
  /** What a sandbox has as its work tree. */
  readonly tree: string;
  readonly recorder: Recorder;
  /** The folders in which either side has a `.git`, as far as passes have met them. */
  readonly repositories = new Set<TreePath>();
  readonly #parts: CopyParts;
  readonly #about: About;
  readonly #waiting: ChangeLog;
  readonly rules: PolicyRules;
  readonly #pacer: Pacer;
  /** One entry for each sandbox at work. */
  readonly #stays = new Set<{ git: GitPartner | undefined }>();
  readonly #hidden = new Set<TreePath>();
  readonly #toldWithheld = new Set<TreePath>();
  readonly #gate: GitGate;
  readonly #reporter: Reporter;
  readonly #boot = bootTime();
  readonly #top: number;
  readonly #inTurn = oneAtATime();
  #opened: FileSync | undefined;
  #filled: Promise<void> | undefined;
  #wasFilled = false;
  /** A sandbox is at work that an earlier watcher left, or that is left to the next. */
  #unwatched = false;

  constructor(parts: CopyParts) {
    const { folder, wanted, repository, notice } = parts;
    const { workspace, policy } = wanted;
    const stored = readAbout(folder);
    this.#parts = parts;
    this.folder = folder;
    this.tree = join(folder, "tree");
    this.#about = { worked: existsSync(this.tree), tripwires: [], ...stored, ...wanted };
    if (!this.isIntact) this.#makeAnew();
    if (!existsSync(join(folder, "agreed.jsonl"))) this.#about.scanned = undefined;
    mkdirSync(join(folder, "drafts"), { recursive: true });
    shareOwner(join(folder, "drafts"));
    this.#save({});
    const records = Records.of(workspace);
    const waiting = records.waitingIn(digest(folder));
    this.#waiting = waiting;
    this.rules = new PolicyRules(policy, { workspace, repository, folder, waiting, sides: () => this.#sync.sides });
    this.#pacer = new Pacer({
      pass: (scan) => this.#live(scan),
      needsScans: () => !BOTH.every((side) => this.#sync.events.isComplete(side)),
    });
    this.#top = statSync(workspace).ino;
    this.recorder = new Recorder({
      records,
      place: { workspace, tree: workspace, copy: folder },
      trees: [this.tree, workspace],
      opened: (id) => this.isIntact && writeOpenRecord(folder, id),
      ended: (run) => parts.recorded?.(run),
      notice: (text) => notice({ text }),
    });
    this.recorder.resume(readOpenRecord(folder), this.#about.worked ? this.#about.subject : undefined);
    this.#reporter = new Reporter(this.tree, notice);
    this.#gate = new GitGate({
      folder,
      repository,
      partners: () => [...this.#stays].flatMap(({ git }) => git ?? []),
      head: () => this.#about.head,
      saveHead: (head) => this.#save({ head }),
    });
  }

  /** It reads a line for each file, so it is opened only when the sandbox is already starting. */
  get #sync(): FileSync {
    this.#opened ??= new FileSync({
      workspace: this.#about.workspace,
      folder: this.folder,
      owner: this.#about.owner,
      composes: this.#parts.repository.composes(),
      rules: this.rules,
      waiting: this.#waiting,
      most: MOST_IGNORED,
      onChange: (path) => this.#pacer.notice(path),
    });
    return this.#opened;
  }

  /** False once something outside has begun to delete it. */
  get isIntact(): boolean {
    const { tripwires } = this.#about;
    return tripwires.length > 0 && [...tripwires, "tree"].every((name) => existsSync(join(this.folder, name)));
  }

  get policy(): About["policy"] {
    return this.#about.policy;
  }

  /** The user's paths that are hidden or withheld whole, as far as passes have met them. */
  hidden(): string[] {
    const withheld = this.#sync.masked().flatMap(({ path, whole }) => (whole ? path : []));
    return [...new Set([...this.#hidden, ...withheld])].sort().map(textOf);
  }

  /** The user's files that the copy has with placeholders. */
  masked(): string[] {
    return this.#sync
      .masked()
      .flatMap(({ path, whole }) => (whole ? [] : textOf(path)))
      .sort();
  }

  /** Git's work is about to come home. Returns what to call if it does not. */
  note(history: History, head?: string): () => void {
    const before = this.#about.head;
    // The sandbox's HEAD becomes the user's, which is no change of branch by the user.
    if (head !== undefined) this.#save({ head });
    const takeBack = this.recorder.note(history);
    return () => {
      takeBack();
      this.#save({ head: before });
    };
  }

  /** Scans both sides and brings them into step, the first time that it is called. Rejects with `denied`. */
  fill(): Promise<void> {
    this.#filled ??= this.#inTurn(async () => {
      const { admitted, worked, policy } = this.#about;
      const stale = admitted !== undefined && admitted !== admissionOf(policy);
      const began = Date.now();
      for (const { path, whole } of this.#sync.masked()) {
        if (whole && (await this.rules.secrets.isCommittedSince(path))) this.#sync.readmit(path);
      }
      const scan = stale ? BOTH : await scanByTimes(this.#sync, this.#about, BOTH);
      const passed = await this.#settle({ scan, quick: !worked, stale }, this.#parts.progress);
      this.rules.checkLinks(passed.hidden);
      for (const [path, { way, error }] of this.#sync.obstacles) {
        const code = codeOf(error) ?? "";
        // Under stricter rules, whatever could not be judged afresh may be what they keep out.
        const isUnjudged = stale && !code.startsWith("database_open") && this.#sync.sides.copy.find(path);
        if (isUnjudged || (way === "in" && DISK_FAULTS.includes(code))) throw error;
      }
      this.#report(passed, "start");
      // Where no sandbox can have been writing, what this pass wrote in the copy needs no second look.
      this.#save({ admitted: admissionOf(policy), scanned: this.#scannedAt(began, worked ? began : Date.now()) });
      this.#wasFilled = true;
    }).catch((error) => {
      this.#filled = undefined;
      if (error instanceof PosternError) throw error;
      const fault = `the work tree could not be copied to ${quote(this.tree)}, since ${causeOf(error)}`;
      throw new PosternError("denied", `${fault}: mend that, or choose another --root`);
    });
    return this.#filled;
  }

  /** A sandbox is about to work here. Returns what to call once it has stopped; `stays` if it goes on unwatched. */
  async enter(
    git: GitPartner | undefined,
    rejoined: boolean,
    subject?: Subject,
  ): Promise<(stays: boolean) => Promise<void>> {
    this.#unwatched ||= rejoined;
    await this.fill();
    await this.settle("user");
    this.#tellWithheld();
    const stay = { git };
    await this.#inTurn(async () => {
      if (!this.#about.worked || subject !== this.#about.subject) this.#save({ worked: true, subject });
      this.#stays.add(stay);
      if (rejoined) this.#unwatched = false;
    });
    this.#pacer.start();
    return async (stays) => {
      if (!stays) await this.#inTurn(async () => this.#stays.delete(stay));
      this.#unwatched ||= stays;
      await this.settle("copy");
      this.#stays.delete(stay);
      if (this.#stays.size === 0) this.#pacer.rest(() => this.#concludeIfIdle());
    };
  }

  /** Resolves once all that was written on this side has crossed, or the user has been told why not. Never rejects. */
  settle(side: SideName): Promise<void> {
    return this.#inTurn(async () => {
      const scan = this.#sync.events.isComplete(side) ? [] : [side];
      await this.#sync.events.drain();
      this.#hearOfDropped();
      if (scan.length > 0 || !this.#sync.isCalm || !this.isIntact)
        this.#report(await this.#settle({ scan, quick: side === "user" }), "between commands");
    }).catch((error) => this.#reporter.failed(error));
  }

  /** Carries the files that go with git's work. Returns false while they wait for git's lock. */
  flush(): Promise<boolean> {
    return this.#inTurn(async () => {
      await this.#sync.events.drain();
      const scan = BOTH.filter((side) => !this.#sync.events.isComplete(side));
      if (scan.length === 0 && !this.#sync.hasNews) return true;
      const passed = await this.#pass({ scan, quick: true, defers: isInDependencies });
      if (passed) this.#report(passed, "live");
      return passed !== undefined;
    });
  }

  /** Ends the run's record, unless a request is still going. */
  endRecord(): Promise<void> {
    return this.#inTurn(() => this.recorder.endIfIdle());
  }

  /** After the last sandbox has left. Scans the copy once more. */
  async close(): Promise<void> {
    this.#pacer.stop();
    await this.#concludeIfIdle();
    this.#opened?.close();
    try {
      if (this.isIntact) this.#waiting.tidy();
    } catch (error) {
      debugFailure("tidying what waits")(error);
    }
  }

  /** Only a scan can show that a sandbox has left nothing behind, after which a change in the copy is no work of one. */
  #concludeIfIdle(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#stays.size > 0 || this.#unwatched || !this.#wasFilled || !this.isIntact) return;
      if (this.#about.worked) {
        await this.#sync.events.drain();
        const began = Date.now();
        const scan = await scanByTimes(this.#sync, this.#about, ["copy"]);
        this.#report(await this.#settle({ scan, quick: this.#sync.events.isComplete("copy") }), "between commands");
        const worked = [...this.#sync.obstacles.values()].some(({ way }) => way === "home");
        this.#save({ worked, subject: undefined, scanned: this.#scannedAt(this.#about.scanned?.user ?? 0, began) });
      }
      await this.recorder.endIfIdle();
    }).catch((error) => this.#reporter.failed(error));
  }

  #scannedAt(user: number, copy: number): About["scanned"] {
    const gitFolders = [...this.repositories].map((folder) => childOf(folder, ".git"));
    return scanRecord(this.#sync, { boot: this.#boot, top: this.#top, user, copy }, [...this.#hidden, ...gitFolders]);
  }

  /** Returns whether there is more to do soon. */
  #live(scan: boolean): Promise<boolean> {
    return this.#inTurn(async () => {
      if (this.#stays.size === 0) return false;
      this.#hearOfDropped();
      const retries = this.#pacer.retriesDue();
      if (retries) for (const path of this.#sync.obstacles.keys()) this.#sync.reconsider(path);
      if (!scan && !this.#sync.hasNews) return this.#sync.obstacles.size > 0;
      const quick = !BOTH.every((side) => this.#sync.events.isComplete(side));
      const passed = await this.#pass({ scan: scan ? BOTH : [], quick, defers: (path) => this.#pacer.defers(path) });
      if (passed) this.#report(passed, "live");
      return this.#sync.hasNews || this.#sync.obstacles.size > 0;
    }).catch((error) => debugFailure("carrying files")(error) ?? false);
  }

  /** A pass that waits for git's locks. */
  async #settle(
    options: Pick<PassOptions, "scan" | "quick" | "stale">,
    progress?: CopyParts["progress"],
  ): Promise<Passed> {
    for (const since = Date.now(); ; await sleep(LOCK_RETRY_MS)) {
      const age = this.#gate.lockAge(since);
      const passed = this.#gate.isShut(age) ? undefined : await this.#pass({ ...options, since }, age, progress);
      if (passed) return passed;
    }
  }

  /** Undefined when it has to wait for git. */
  async #pass(
    options: Pick<PassOptions, "scan" | "quick" | "stale" | "defers"> & { since?: number },
    ageAtStart = this.#gate.lockAge(),
    progress?: CopyParts["progress"],
  ): Promise<Passed | undefined> {
    const [atWork, { worked }] = [this.#stays.size > 0 || this.#unwatched, this.#about];
    this.#checkIntact();
    if (!atWork) this.#sync.forgetIfEmptied();
    this.rules.refresh();
    let [waited, carried, total] = [false, 0, 0];
    const cross: PassOptions["cross"] = async (differences, carry) => {
      total = differences.filter(({ verdict }) => verdict === "in" || verdict === "home").length;
      waited = total > 0 && this.#gate.isShut(Math.min(ageAtStart, this.#gate.lockAge(options.since)), total);
      if (waited) return;
      this.#checkIntact();
      await this.#gate.cross(differences, carry);
    };
    const done = ({ path, user, copy }: Difference, ms: number) => {
      if (options.defers) this.#pacer.carried(path, Math.max(user?.size ?? 0, copy?.size ?? 0) > WHOLE_BYTES ? ms : 0);
      progress?.(++carried, total);
    };
    const record = () => this.recorder.current();
    const passed = await this.#sync.pass({
      ...options,
      atWork,
      worked,
      record,
      begun: this.recorder.begun?.changes,
      cross,
      done,
    });
    if (carried > 0) progress?.(total, total);
    if (total > 0 && !waited && options.defers) for (const { git } of this.#stays) git?.follow();
    return waited ? undefined : passed;
  }

  /** The first sandbox hears of all that is withheld, and later ones when there is more. */
  #tellWithheld(): void {
    const masked = this.#sync.masked();
    if (masked.every(({ path }) => this.#toldWithheld.has(path))) return;
    for (const { path } of masked) this.#toldWithheld.add(path);
    this.#parts.notice(withheldNotice(masked));
  }

  #checkIntact(): void {
    if (this.isIntact) return;
    const fault = `the sandbox's copy ${quote(this.tree)} was deleted from outside, so nothing more comes home from it`;
    throw new PosternError("sandbox_lost", `${fault}: your own files are as they were; run it again`);
  }

  #hearOfDropped(): void {
    if (!this.#waiting.reload()) return;
    for (const { path, waits } of this.#waiting.all()) if (waits?.state === "dropped") this.#sync.reconsider(path);
  }

  #report(passed: Passed, occasion: Occasion): void {
    for (const path of passed.hidden) if (this.rules.hides(path)) this.#hidden.add(path);
    for (const path of passed.repositories) this.repositories.add(path);
    this.#reporter.passed(passed, this.#sync.obstacles, occasion);
  }

  /** Whatever is left of an older copy says nothing about deletions, since nothing is agreed. */
  #makeAnew(): void {
    const { workspace, owner } = this.#about;
    for (const name of ["agreed.jsonl", "setup"]) rmSync(join(this.folder, name), { recursive: true, force: true });
    this.#about.tripwires = makeTree(this.folder);
    if (process.getuid?.() === 0) lchownSync(this.tree, owner.uid, owner.gid);
    chmodSync(this.tree, (statSync(workspace).mode & 0o777) | 0o700);
  }

  #save(change: Partial<About>): void {
    // A folder that is being deleted is not made again.
    if (this.isIntact) writeAbout(this.folder, { ...this.#about, ...change });
    Object.assign(this.#about, change);
  }
}
