import type { GuestLink, Host, Observer } from "@postern/host";
import { debugFailure, steadyMs } from "@postern/protocol";
import { activityOf, QUIET_MS } from "../agents/activity.ts";
import type { RunFolder } from "../runs/run-folder.ts";
import type { PartStatus, RunContext, RunPart } from "../runs/run-part.ts";
import type { RunStatus } from "../runs/run-status.ts";

const NEVER = Number.NEGATIVE_INFINITY;
const NO_CALLS = { underWay: 0, beganAt: NEVER, endedAt: NEVER };
/** Only the end of a flood is searched. */
const SEARCHED_BYTES = 16 * 1024;
const CONTROL = String.raw`\x1b\[[0-?]*[ -/]*[@-~]`;
const DRAWS_NOTHING = new RegExp(`^(?:${CONTROL})+$`);
const ENDS_LINE = new RegExp(String.raw`[\r\n](?:${CONTROL})*$`);

/** Answers `postern ls` and `postern wait`, with what the other parts know and what it sees of the terminal. */
export class StatusPart implements RunPart {
  readonly #context: RunContext;
  readonly #others: RunPart[];
  readonly #output = { firstAt: NEVER, beganAt: NEVER, endedAt: NEVER };
  #inputAt = NEVER;
  #waitedAt = NEVER;
  #takesPastes = false;
  #inLine = false;
  #replyDue = false;
  #link: GuestLink | undefined;
  #folder: RunFolder | undefined;

  constructor(context: RunContext, others: RunPart[]) {
    this.#context = context;
    this.#others = others;
    context.control.handle("status", () => this.#now());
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

  async start(host: Host, label: string): Promise<void> {
    (await host.start(label)).equip(({ link }) => {
      if (!this.#link || this.#link.lost.aborted) this.#link = link;
    });
  }

  async summary(): Promise<string[]> {
    if (!this.#folder?.record?.lasting) return [];
    const { tokens, changed, held } = await this.#ofOthers();
    this.#folder.update({ totals: { tokens, changed, held } });
    return [];
  }

  #see(chunk: Buffer): void {
    const text = chunk.subarray(-SEARCHED_BYTES).toString("latin1");
    const [on, off] = [text.lastIndexOf("?2004h"), text.lastIndexOf("?2004l")];
    if (on !== off) this.#takesPastes = on > off;
    // An idle agent may blink its cursor, or ask where that is several times a second.
    if (DRAWS_NOTHING.test(text)) {
      this.#replyDue ||= text.endsWith("n");
      return;
    }
    const [now, output] = [steadyMs(), this.#output];
    if (output.firstAt === NEVER) output.firstAt = now;
    if (now - output.endedAt >= QUIET_MS) output.beganAt = now;
    output.endedAt = now;
    this.#inLine = !ENDS_LINE.test(text.slice(-64));
  }

  async #ofOthers(): Promise<PartStatus> {
    const ask = async (part: RunPart) => part.status?.();
    const answers = this.#others.map((part) => ask(part).catch(debugFailure("asking for a part's status")));
    return Object.assign({}, ...(await Promise.all(answers)));
  }

  async #now(): Promise<RunStatus> {
    const { plan, request } = this.#context;
    const { calls = NO_CALLS, ...status } = await this.#ofOthers();
    const hasCalled = calls.beganAt !== NEVER;
    if (!request.terminal) return plan.agent !== undefined || hasCalled ? { ...status, activity: "working" } : status;
    const { computes = false, newestChildMs = Number.POSITIVE_INFINITY } = (await this.#link?.foregroundJob()) ?? {};
    const now = steadyMs();
    // An agent that was given its task ends when that is done.
    const reads = request.stdin === true && plan.prompt === undefined;
    const prompts = reads && (this.#takesPastes || this.#inLine || hasCalled);
    const seen = { output: this.#output, inputAt: this.#inputAt, waitedAt: this.#waitedAt };
    const activity = activityOf({ ...seen, now, prompts, calls, computes, childAt: now - newestChildMs });
    if (activity === "waiting") this.#waitedAt = now;
    return { ...status, activity, typing: now - this.#inputAt < QUIET_MS };
  }
}
