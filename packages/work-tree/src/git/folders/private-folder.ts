import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import { realPath } from "@postern/system";
import { oneAtATime } from "../../files/turns.ts";
import { eachOnce, type Notify } from "../../notices.ts";
import { historyNotice, runRoundWithObjects } from "../objects/loan.ts";
import type { Repository } from "../repository/survey.ts";
import { type Baseline, baselineOf, type GitSide } from "../sync/baseline.ts";
import { alignCheckout, provideBranch } from "../sync/checkout.ts";
import { InsideRefs } from "../sync/inside-refs.ts";
import { alignPointer, mendPointer } from "../sync/new-submodules.ts";
import { underWayIn } from "../sync/operation.ts";
import { type Pair, readAgreed } from "../sync/pair.ts";
import { isBranchOrTag } from "../sync/ref-plan.ts";
import { exchange } from "./exchange.ts";
import type { Places } from "./places.ts";
import { UsageMarks } from "./usage-marks.ts";

const POLL_MS = 250;
/** This many polls apart, the baseline is not taken at its word. */
const FULL_LOOK_EVERY = 8;
const SLOW_POLL_MS = 1000;
/** Git holds a lock for moments, unless an editor or a hook is running. */
const RETRY_MS = [20, 50, 100, 200, 400, 800];

/** With no sandbox at work, any lock was left by one that was killed, and the user cannot see it to remove it. */
function clearLocks({ inside }: Pair): void {
  const names = [...inside.list(".").map(({ name }) => name), ...inside.files("refs/heads")];
  for (const name of names) if (name.endsWith(".lock")) inside.remove(name);
}

function reportHalfDone(pair: Pair): void {
  const command = underWayIn(pair.inside);
  if (!command || readAgreed(pair)?.operation) return;
  const wayOut = `postern run ${pair.checkout ? "--branch NAME " : ""}-- git ${command} --continue, or --abort`;
  pair.notice(`the sandbox left a ${command} half done, which only a sandbox can end: ${wayOut}`);
}

/** The repositories that a private git folder serves. */
export interface Repositories {
  /** Each before its submodules. */
  all(): Promise<Repository[]>;
  /** Names them, where they can change with no trace in their own git folders. It starts no git. */
  current?(): string[];
  /** Called after each exchange. */
  filled?(): void;
  /** Called between a sandbox's commands. */
  review?(): Promise<void>;
  /** Called when all has come home and no sandbox is at work. */
  rest?(): void;
}

/** A sandbox that is about to work. */
export interface Arrival {
  /** The paths in the work tree that it cannot see. */
  hidden: string[];
  /** It has worked all along, under another watcher. */
  rejoined: boolean;
  /** For a durable one: how long it goes on with no watcher. */
  orphanMs?: number | undefined;
}

/** One private git folder. While a sandbox is at work there, it is kept in agreement with the user's repository. */
export class PrivateFolder {
  readonly places: Places;
  readonly usage: UsageMarks;
  readonly #repositories: Repositories;
  /** The submodules that the copy is known to have. */
  readonly #submodules = new Set<string>();
  readonly #tellOnce: Notify;
  readonly #inTurn = oneAtATime();
  #poll: NodeJS.Timeout | undefined;
  #polls = 0;
  #latest: Pair[] | undefined;
  /** All that either side had done by then has been exchanged. */
  #baseline: Baseline | undefined;
  /** The repositories that the baseline is of. */
  #served: string | undefined;
  #reported: { fault: string; unsent: string } | undefined;

  constructor(places: Places, repositories: Repositories) {
    this.places = places;
    this.usage = new UsageMarks(join(places.path, "at-work"), places.context.watcher);
    this.#repositories = repositories;
    this.#tellOnce = eachOnce(places.context.notice);
  }

  /** Makes the branch and its checkout ready for a sandbox. `begun` is told when that starts. Throws `denied`. */
  prepareCheckout(branch: string, begun?: (main: Pair, tip: string) => void): Promise<void> {
    const { places, usage } = this;
    return this.#inTurn(async () => {
      const [main] = (await this.#pairs()) as [Pair];
      await provideBranch(main.repository, branch);
      places.record();
      await places.locked(async () => {
        this.#refuseSecondRun();
        if (usage.own > 0) return;
        for (const name of ["git", "top/.git"]) places.files.makeFolder(name);
        clearLocks(main);
        await runRoundWithObjects(main, true);
        const tip = await provideBranch(main.repository, branch);
        begun?.(main, tip);
        await alignCheckout(main, join(places.path, "top"), branch, tip, places.about.filled ?? false);
        places.record({ filled: true });
      });
      if (realPath(places.tree) === places.tree) return;
      throw new PosternError("denied", `${quote(places.prefix)} is a link on ${quote(branch)}: name another branch`);
    });
  }

  /** Returns what to call once nothing of that sandbox runs any more. With `stays` it does, and the next watcher takes over. */
  async arrive({ hidden, rejoined, orphanMs }: Arrival): Promise<(stays: boolean) => Promise<void>> {
    const { places, usage } = this;
    const unmark = await this.#inTurn(async () => {
      if (!rejoined) this.#refuseSecondRun();
      const before = rejoined || usage.anyAtWork ? places.about.hidden : [];
      this.#hide([...before, ...hidden]);
      return usage.arrive(orphanMs);
    });
    if (!rejoined) await this.#whenAlone(clearLocks);
    this.#pollAfter(POLL_MS);
    await this.catchUp("host", "inside");
    for (const message of this.#latest?.flatMap((pair) => historyNotice(pair) ?? []) ?? []) this.#tellOnce(message);
    return async (stays) => {
      if (stays) return this.settle().then(() => unmark(true));
      await this.#whenAlone(clearLocks);
      const agreed = await this.settle(true);
      await this.#whenAlone((pair) => {
        if (pair.tree === pair.workspace) mendPointer(pair);
        reportHalfDone(pair);
      });
      unmark(false, !agreed);
      if (agreed) await this.#inTurn(async () => usage.anyAtWork || this.#repositories.rest?.());
    };
  }

  /** Settles, unless nothing has happened on these sides. */
  async catchUp(...sides: GitSide[]): Promise<void> {
    await this.#review();
    if (!(await this.#isCalm(sides))) await this.settle();
  }

  /** Resolves once all that both sides have done so far is on the other, or with false once it has said why not. */
  async settle(last = false): Promise<boolean> {
    await this.#review();
    let fault = await this.#attempt(last);
    for (const pause of RETRY_MS) {
      if (!fault || fault === this.#reported?.fault) break;
      await sleep(pause);
      fault = await this.#attempt(last);
    }
    const message = `git's work is not exchanged with the sandbox yet (${fault}): it is kept for the next run`;
    const report = fault ? { fault, unsent: this.#unsentWork() } : undefined;
    if (report && !isDeepStrictEqual(report, this.#reported)) this.places.context.notice(message, report.unsent !== "");
    this.#reported = report;
    return !fault;
  }

  /** Lends the pairs, while no round runs. */
  withPairs<T>(work: (pairs: Pair[]) => Promise<T>): Promise<T> {
    return this.#inTurn(() => this.places.locked(async () => work(await this.#pairs())));
  }

  /** Does what `arrive` will have to, while the sandbox is still starting. */
  async warmUp(hidden: string[]): Promise<void> {
    if (!this.usage.anyAtWork) this.#hide(hidden);
    await this.#attempt(false);
  }

  /** When the sandbox's git took a lock that it still holds. */
  lockedAt(): number | undefined {
    const locks = this.#latest?.flatMap(({ inside }) => inside.stats(["index.lock", "HEAD.lock"])) ?? [];
    const times = locks.flatMap((stats) => stats?.mtimeMs ?? []);
    return times.length > 0 ? Math.max(...times) : undefined;
  }

  /** Whether the sandbox's git may have done something that has not crossed. */
  hasNews(): boolean {
    return this.#baseline?.inside() === false;
  }

  /** Files have crossed, so git's part may be due. */
  follow(): void {
    void this.#isCalm(["host", "inside"]).then((calm) =>
      calm || this.usage.own === 0 ? undefined : this.#attempt(false),
    );
  }

  /** The branches, tags and HEAD of the sandbox's that have moved since the sides last agreed. */
  #unsentWork(): string {
    try {
      return (this.#latest ?? [])
        .flatMap((pair) => {
          const agreed = new Map(Object.entries(readAgreed(pair)?.refs ?? {}));
          const refs = agreed.size > 0 ? [...new InsideRefs(pair.inside).all(agreed)] : [];
          return refs.filter(
            ([name, value]) =>
              (isBranchOrTag(name) || (name === "HEAD" && !pair.checkout)) && agreed.get(name) !== value,
          );
        })
        .join();
    } catch (error) {
      return debugFailure("reading a sandbox's refs")(error) ?? "unknown";
    }
  }

  #review(): Promise<void> {
    return this.#inTurn(async () => {
      await this.#repositories.review?.();
      this.#alignPointers();
    }).catch(debugFailure("looking for new and deleted repositories"));
  }

  #alignPointers(): void {
    for (const pair of this.places.copy ? (this.#latest ?? []) : []) {
      const [state, { top }] = [alignPointer(pair), pair.repository];
      if (state === "present") this.#submodules.add(top);
      else if (this.#submodules.delete(top) && state === "deleted") {
        const wayOut = `delete ${quote(join(top, ".git"))} yourself, or \`postern undo\``;
        pair.notice(`the sandbox removed a submodule's files, but its repository stays whole: ${wayOut}`);
      }
    }
  }

  #hide(paths: string[]): void {
    const hidden = [...new Set(paths)].sort();
    const { about, copy } = this.places;
    if (isDeepStrictEqual(hidden, about.hidden) && about.copy === copy?.folder && this.places.markUsed()) return;
    this.#baseline = undefined;
    this.places.record({ hidden });
  }

  #isCalm(sides: GitSide[]): Promise<boolean | undefined> {
    return this.#inTurn(
      async () =>
        `${this.#repositories.current?.()}` === this.#served && sides.every((side) => this.#baseline?.[side]()),
    ).catch(debugFailure("checking git's baseline"));
  }

  #pollAfter(ms: number): void {
    this.#poll ??= setTimeout(async () => {
      const calm = ++this.#polls % FULL_LOOK_EVERY > 0 && (await this.#isCalm(["host", "inside"]));
      const fault = !calm && this.usage.own > 0 && (await this.#attempt(false));
      this.#poll = undefined;
      if (this.usage.own > 0) this.#pollAfter(fault ? Math.min(2 * ms, SLOW_POLL_MS) : POLL_MS);
    }, ms).unref();
  }

  /** Returns what stood in the way, if anything. */
  #attempt(last: boolean): Promise<string | undefined> {
    return this.#inTurn(async () => {
      const { copy } = this.places;
      let baseline: Baseline | undefined;
      if (copy?.hidden().some((path) => !this.places.about.hidden.includes(path))) this.#hide(copy.hidden());
      this.#baseline = undefined;
      const look = async () => {
        const began = Date.now();
        this.#served = `${this.#repositories.current?.()}`;
        const pairs = await this.#pairs();
        baseline = baselineOf(pairs, began);
        return pairs;
      };
      const fault = await exchange(this.places, look, last);
      this.#alignPointers();
      this.#repositories.filled?.();
      if (!fault) [this.#baseline, this.#reported] = [baseline, undefined];
      return fault;
    }).catch(messageOf);
  }

  /** Tidies each repository, if the caller's is the only sandbox here. What would fail here, the next round reports. */
  #whenAlone(tidy: (pair: Pair) => void): Promise<void> {
    return this.#inTurn(async () => {
      const pairs = this.#latest ?? (await this.#pairs());
      if (this.usage.own === 1 && !this.usage.othersAtWork) pairs.forEach(tidy);
    }).catch(debugFailure("tidying a private git folder"));
  }

  #refuseSecondRun(): void {
    const { branch } = this.places;
    if (branch === undefined || !this.usage.othersAtWork) return;
    const fault = `another run is at work on branch ${quote(branch)}`;
    throw new PosternError("denied", `${fault}: wait for it, or name another branch`);
  }

  async #pairs(): Promise<Pair[]> {
    this.#latest = this.places.pairs(await this.#repositories.all(), !this.usage.anyAtWork);
    return this.#latest;
  }
}
