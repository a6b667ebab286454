import { chmodSync, existsSync, lchownSync, mkdirSync, rmSync, statSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, debugFailure, PosternError, quote } from "@postern/protocol";
import type { SideName } from "../files/agreed.ts";
import { WHOLE_BYTES } from "../files/content.ts";
import { isInDependencies } from "../files/names.ts";
import { isRace } from "../files/side.ts";
import type { Difference } from "../files/survey.ts";
import { FileSync, type Passed, type PassOptions } from "../files/sync.ts";
import { childOf, type TreePath, textOf, toTreePath } from "../files/tree-path.ts";
import { digest } from "../git/trusted-files.ts";
import type { ChangeLog } from "../history/change-log.ts";
import type { History } from "../history/git-history.ts";
import { shareOwner } from "../history/ownership.ts";
import { type RecordedRun, Records } from "../history/records.ts";
import { type About, makeTree, readAbout, writeAbout } from "./about.ts";
import { causeOf, keptNotices, type Notice, obstacleNotices, omittedNotice } from "./messages.ts";
import { Pacer } from "./pacer.ts";
import { admissionOf, PolicyRules } from "./policy-rules.ts";
import { Recorder } from "./recorder.ts";
import type { UserRepository } from "./user-repository.ts";

const BOTH = ["user", "copy"] as const;
/** An ignored folder with more than this stays out of a copy. */
const MOST_IGNORED = { bytes: 2 * 1024 ** 3, names: 200_000 };
/** Git holds a lock for moments, unless it is checking many files out, or waits for an editor, or was killed. */
const LOCK_MS = { usual: 2000, checkout: 60_000 };
const CHECKOUT_FILES = 50;
const LOCK_RETRY_MS = 20;
/** A file's time lags the clock by a tick, and the machine's uptime is rounded. */
const CLOCK_SLACK_MS = 100;
const SWITCHED = "you changed branch while it was on its way";
const DISK_FAULTS = ["ENOSPC", "EDQUOT", "EIO", "EROFS"];

const bootTime = (): number => Date.now() - uptime() * 1000;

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

/** The private git folder that a sandbox works with, as its copy needs it. */
export interface GitPartner {
  /** When its git took a lock that it still holds. */
  lockedAt(): number | undefined;
  /** Whether its git has done something that has not crossed yet. */
  hasNews(): boolean;
  /** Files have crossed, so git's part may be due. */
  follow(): void;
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
  readonly #rules: PolicyRules;
  readonly #sync: FileSync;
  readonly #pacer: Pacer;
  /** One entry for each sandbox at work. */
  readonly #stays = new Set<{ git: GitPartner | undefined }>();
  readonly #hidden = new Set<TreePath>();
  readonly #told = new Set<string>();
  readonly #boot = bootTime();
  #queue: Promise<unknown> = Promise.resolve();
  #filled: Promise<void> | undefined;
  #wasFilled = false;
  /** A sandbox is at work that an earlier watcher left, or that is left to the next. */
  #unwatched = false;

  constructor(parts: CopyParts) {
    const { folder, wanted, repository, notice } = parts;
    const { workspace, owner, policy } = wanted;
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
    const around = { workspace, waiting, sides: () => this.#sync.sides };
    const rules = new PolicyRules(policy, {
      ...around,
      guarded: () => repository.guarded(),
      isIgnored: (path) => repository.ignores(path),
    });
    this.#rules = rules;
    this.#pacer = new Pacer({
      pass: (scan) => this.#live(scan),
      needsScans: () => !BOTH.every((side) => this.#sync.events.isComplete(side)),
    });
    const onChange = (path: TreePath | undefined) => this.#pacer.notice(path);
    this.#sync = new FileSync({
      workspace,
      folder,
      owner,
      composes: repository.composes(),
      rules,
      waiting,
      most: MOST_IGNORED,
      onChange,
    });
    this.recorder = new Recorder({
      records,
      place: { workspace, tree: workspace, copy: folder },
      trees: [this.tree, workspace],
      opened: (record) => this.#save({ record }),
      ended: (run) => parts.recorded?.(run),
      notice: (text) => notice({ text }),
    });
    this.recorder.resume(this.#about.record);
    repository.clearLock(folder);
  }

  /** False once something outside has begun to delete it. */
  get isIntact(): boolean {
    const { tripwires } = this.#about;
    return tripwires.length > 0 && [...tripwires, "tree"].every((name) => existsSync(join(this.folder, name)));
  }

  /** The user's paths that `hide` keeps out, as far as passes have met them. */
  hidden(): string[] {
    return [...this.#hidden].map(textOf);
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
      const scan = stale ? BOTH : await this.#stillToScan(BOTH);
      const passed = await this.#settle({ scan, quick: !worked, stale }, this.#parts.progress);
      this.#rules.checkLinks(passed.hidden);
      const fault = [...this.#sync.obstacles.values()].find(
        ({ way, error }) => way === "in" && (DISK_FAULTS.includes(codeOf(error) ?? "") || (stale && isRace(error))),
      );
      if (fault) throw fault.error;
      this.#report(passed, false);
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
  async enter(git: GitPartner | undefined, rejoined: boolean): Promise<(stays: boolean) => Promise<void>> {
    this.#unwatched ||= rejoined;
    await this.fill();
    await this.settle("user");
    const stay = { git };
    await this.#inTurn(async () => {
      if (!this.#about.worked) this.#save({ worked: true });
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
        this.#report(await this.#settle({ scan, quick: side === "user" }), true);
    }).catch((error) => this.#tellFailure(error));
  }

  /** Carries the files that go with git's work. Returns false while they wait for git's lock. */
  flush(): Promise<boolean> {
    return this.#inTurn(async () => {
      await this.#sync.events.drain();
      const scan = BOTH.filter((side) => !this.#sync.events.isComplete(side));
      if (scan.length === 0 && !this.#sync.hasNews) return true;
      const passed = await this.#pass({ scan, quick: true, defers: isInDependencies });
      if (passed) this.#report(passed, true);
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
    this.#sync.close();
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
        const scan = await this.#stillToScan(["copy"]);
        this.#report(await this.#settle({ scan, quick: this.#sync.events.isComplete("copy") }), true);
        const worked = [...this.#sync.obstacles.values()].some(({ way }) => way === "home");
        this.#save({ worked, scanned: this.#scannedAt(this.#about.scanned?.user ?? 0, began) });
      }
      await this.recorder.endIfIdle();
    }).catch((error) => this.#tellFailure(error));
  }

  /** Scans sides by their change times where that can be done, and gives those on which it cannot. */
  async #stillToScan(sides: readonly SideName[]): Promise<SideName[]> {
    const { scanned, policy } = this.#about;
    // A clock that has been set since could make a new change look old.
    if (!scanned || Math.abs(scanned.boot - bootTime()) > CLOCK_SLACK_MS / 2) return [...sides];
    for (const path of scanned.left) this.#sync.reconsider(path);
    const apart = policy.apart.map(toTreePath);
    const scan = (side: SideName) =>
      this.#sync.scanSince(side, scanned[side] - CLOCK_SLACK_MS, apart).catch(debugFailure("scanning by change times"));
    return (await Promise.all(sides.map(scan))).every(Boolean) ? [] : [...sides];
  }

  #scannedAt(user: number, copy: number): About["scanned"] {
    const gitFolders = [...this.repositories].map((folder) => childOf(folder, ".git"));
    const left = [...this.#hidden, ...gitFolders, ...this.#sync.obstacles.keys()].filter((path) =>
      BOTH.some((side) => this.#sync.sides[side].find(path)),
    );
    const isSteady = Math.abs(bootTime() - this.#boot) <= CLOCK_SLACK_MS / 2;
    return isSteady
      ? { boot: this.#boot, user, copy, left: [...new Set([...left, ...this.#sync.obstacles.keys()])] }
      : undefined;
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
      if (passed) this.#report(passed, true, true);
      return this.#sync.hasNews || this.#sync.obstacles.size > 0;
    }).catch((error) => debugFailure("carrying files")(error) ?? false);
  }

  /** A pass that waits for git's locks. */
  async #settle(
    options: Pick<PassOptions, "scan" | "quick" | "stale">,
    progress?: CopyParts["progress"],
  ): Promise<Passed> {
    for (const since = Date.now(); ; await sleep(LOCK_RETRY_MS)) {
      const passed =
        this.#lockAge(since) < LOCK_MS.usual ? undefined : await this.#pass({ ...options, since }, progress);
      if (passed) return passed;
    }
  }

  /** Undefined when it has to wait for git. */
  async #pass(
    options: Pick<PassOptions, "scan" | "quick" | "stale" | "defers"> & { since?: number },
    progress?: CopyParts["progress"],
  ): Promise<Passed | undefined> {
    const { repository } = this.#parts;
    const [atWork, { worked }] = [this.#stays.size > 0 || this.#unwatched, this.#about];
    this.#checkIntact();
    if (!atWork) this.#sync.forgetIfEmptied();
    this.#rules.refresh();
    const ageAtStart = this.#lockAge(options.since);
    let [waited, carried, total] = [false, 0, 0];
    const cross: PassOptions["cross"] = async (differences, carry) => {
      const count = (verdict: string) => differences.filter((one) => one.verdict === verdict).length;
      const [going, coming] = [count("in"), count("home")];
      total = going + coming;
      waited =
        total > 0 &&
        Math.min(ageAtStart, this.#lockAge(options.since)) <
          (total < CHECKOUT_FILES ? LOCK_MS.usual : LOCK_MS.checkout);
      if (waited) return;
      this.#checkIntact();
      const head = total > 0 || !this.#about.head ? await repository.head() : this.#about.head;
      const switched =
        head !== this.#about.head && this.#about.head !== undefined && going > 0 && head?.startsWith("ref:");
      // The user's git must not see half of what the sandbox's git has done.
      using _lock =
        coming > 1 && [...this.#stays].some(({ git }) => git?.hasNews()) ? repository.lock(this.folder) : undefined;
      await carry(switched ? SWITCHED : undefined);
      if (head !== this.#about.head) this.#save({ head });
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

  /** How long the youngest of git's locks has been held on either side, or a wait has lasted since, if that is longer. */
  #lockAge(since = Date.now()): number {
    const times = [this.#parts.repository.lockedAt(), ...[...this.#stays].map(({ git }) => git?.lockedAt())];
    // A sandbox can give its lock any time.
    const taken = times.flatMap((time) => (time !== undefined && time < Date.now() + 1000 ? time : []));
    return Date.now() - Math.min(since, Math.max(...taken));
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

  /** Each obstacle is told once. One from before this process is no failure of its runs. */
  #report({ kept, hidden, omitted, repositories }: Passed, isOwn: boolean, isLive = false): void {
    for (const path of hidden) if (this.#rules.hides(path)) this.#hidden.add(path);
    for (const path of repositories) this.repositories.add(path);
    const isNew = (key: string) => !this.#told.has(key) && this.#told.add(key);
    if (this.#sync.obstacles.size === 0) for (const key of this.#told) if (key[0] === "!") this.#told.delete(key);
    const obstacles = [...this.#sync.obstacles].filter(([path, { error }]) => {
      // A sandbox's database closes with its command, as a rule, and a passing fault is tried again.
      const mayPass = isLive && codeOf(error) !== "database_open";
      return !mayPass && isNew(`!${path} ${codeOf(error)}`);
    });
    const large = omitted.filter((path) => isNew(`/${path}`));
    const notices = [
      ...keptNotices(kept),
      ...obstacleNotices(obstacles, this.tree),
      ...(large.length > 0 ? [omittedNotice(large)] : []),
    ];
    for (const { text, fails = false } of notices) this.#parts.notice({ text, fails: fails && isOwn });
  }

  #tellFailure(error: unknown): void {
    const wayOut = `the sandbox's work waits in ${quote(this.tree)}, and comes home with the next run once that is mended`;
    const text =
      error instanceof PosternError ? error.message : `files could not cross, since ${causeOf(error)}: ${wayOut}`;
    this.#parts.notice({ text, fails: true });
  }

  /** Whatever is left of an older copy says nothing about deletions, since nothing is agreed. */
  #makeAnew(): void {
    const { workspace, owner } = this.#about;
    rmSync(join(this.folder, "agreed.jsonl"), { force: true });
    this.#about.tripwires = makeTree(this.folder);
    if (process.getuid?.() === 0) lchownSync(this.tree, owner.uid, owner.gid);
    chmodSync(this.tree, (statSync(workspace).mode & 0o777) | 0o700);
  }

  #save(change: Partial<About>): void {
    // A folder that is being deleted is not made again.
    if (this.isIntact) writeAbout(this.folder, { ...this.#about, ...change });
    Object.assign(this.#about, change);
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(debugFailure("a step of the sync"));
    return done;
  }
}
