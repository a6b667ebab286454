import { setTimeout as sleep } from "node:timers/promises";
import type { Observer } from "@postern/host";
import { debugFailure, steadyMs } from "@postern/protocol";
import { activityOf, QUIET_MS } from "../agents/activity.ts";
import type { RunFolder } from "../runs/run-folder.ts";
import type { PartStatus, Ran, RunContext, RunPart } from "../runs/run-part.ts";
import type { RunStatus } from "../runs/run-status.ts";

const NEVER = Number.NEGATIVE_INFINITY;
const NO_CALLS = { underWay: 0, beganAt: NEVER, endedAt: NEVER };
/** A part that takes longer, as git may in a large project, is given with what it said last. */
const FRESH_WITHIN_MS = 1500;
/** Two readings of when one process started differ by less. */
const SAME_START_MS = 100;
const PASTE_MODE = "?2004";
/** Only this much of a chunk is read as text, so that a flood costs little. */
const END_BYTES = 128;
const CONTROL = String.raw`\x1b\[[0-?]*[ -/]*[@-~]`;
const DRAWS_NOTHING = new RegExp(`^(?:${CONTROL})+$`);
const ENDS_LINE = new RegExp(String.raw`[\r\n](?:${CONTROL})*$`);

/** Answers `postern ls` and `postern wait`, with what the other parts know and what it sees of the terminal. */
export class StatusPart implements RunPart {
  readonly #context: RunContext;
  readonly #others: RunPart[];
  readonly #output = { firstAt: NEVER, beganAt: NEVER, endedAt: NEVER };
  readonly #known: PartStatus = {};
  #inputAt = NEVER;
  #waitedAt = NEVER;
  #child = { at: NEVER, seenAt: NEVER };
  #takesPastes = false;
  #inLine = false;
  #replyDue = false;
  #ended = false;
  #folder: RunFolder | undefined;

  constructor(context: RunContext, others: RunPart[]) {
    this.#context = context;
    this.#others = others;
    context.control.handle("status", ({ counts }: { counts?: boolean }) => this.#now(counts));
  }

  readonly observer: Observer = {
    begin: ({ op, sandbox }) => {
      if (!this.#context.request.terminal || sandbox !== undefined) return { end() {} };
      const input = () => {
        if (!this.#replyDue) this.#inputAt = steadyMs();
        this.#replyDue = false;
      };
      return { fed: input, resize: input, output: (chunk) => op !== "attach" && this.#see(chunk), end() {} };
    },
  };

  prepare(folder: RunFolder): undefined {
    this.#folder = folder;
  }

  stop(): void {
    this.#ended = true;
  }

  async summary(ran?: Ran): Promise<string[]> {
    if (!this.#folder?.record?.lasting) return [];
    await this.#refresh();
    const { tokens, changed, held } = this.#known;
    this.#folder.update({ totals: { tokens, changed, held, session: ran?.session } });
    return [];
  }

  #see(chunk: Buffer): void {
    const at = chunk.lastIndexOf(PASTE_MODE);
    if (at >= 0) this.#takesPastes = chunk[at + PASTE_MODE.length] === "h".charCodeAt(0);
    const text = chunk.subarray(-END_BYTES).toString("latin1");
    // An idle agent may blink its cursor, or ask where that is several times a second.
    if (chunk.length <= END_BYTES && DRAWS_NOTHING.test(text)) {
      this.#replyDue ||= text.endsWith("n");
      return;
    }
    const [now, output] = [steadyMs(), this.#output];
    if (output.firstAt === NEVER) output.firstAt = now;
    if (now - output.endedAt >= QUIET_MS) output.beganAt = now;
    output.endedAt = now;
    this.#inLine = !ENDS_LINE.test(text);
  }

  /** Has each part bring its share of `#known` up to date. */
  #refresh(counts = true): Promise<unknown> {
    const ask = async (part: RunPart) => Object.assign(this.#known, await part.status?.(counts));
    return Promise.all(this.#others.map((part) => ask(part).catch(debugFailure("asking for a part's status"))));
  }

  /** A tool that has just ended still counts, since its result is on the way to the model. */
  #newestChildAt(now: number, age = Number.POSITIVE_INFINITY): number {
    const at = now - age;
    if (at > this.#child.at - SAME_START_MS || now - this.#child.seenAt > QUIET_MS) this.#child = { at, seenAt: now };
    return this.#child.at;
  }

  async #now(counts?: boolean): Promise<RunStatus> {
    const { plan, request } = this.#context;
    await Promise.race([this.#refresh(counts), sleep(FRESH_WITHIN_MS, undefined, { ref: false })]);
    const job = request.terminal && (await this.#context.link()?.foregroundJob());
    const { calls: callsNow, ...status } = this.#known;
    // While a run is cleaned up it is quiet, and `wait` must go on to its exit code.
    if (this.#ended) return status;
    const [now, calls] = [steadyMs(), callsNow?.() ?? NO_CALLS];
    const hasCalled = calls.beganAt !== NEVER;
    if (!request.terminal) return plan.agent !== undefined || hasCalled ? { ...status, activity: "working" } : status;
    // An agent that was given its task ends when that is done.
    const reads = request.stdin === true && plan.prompt === undefined;
    const activity = activityOf({
      now,
      prompts: reads && (this.#takesPastes || this.#inLine || hasCalled),
      output: this.#output,
      inputAt: this.#inputAt,
      calls,
      childAt: this.#newestChildAt(now, job?.newestChildMs),
      computes: job?.computes === true,
      waitedAt: this.#waitedAt,
    });
    if (activity === "waiting") this.#waitedAt = now;
    return { ...status, activity, typing: now - this.#inputAt < QUIET_MS };
  }
}
