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

/** Answers `postern ls` and `postern wait`, with what the other parts know and what it sees of the terminal. */
export class StatusPart implements RunPart {
  readonly #context: RunContext;
  readonly #others: RunPart[];
  readonly #output = { firstAt: NEVER, beganAt: NEVER, endedAt: NEVER };
  #inputAt = NEVER;
  #takesPastes = false;
  #inLine = false;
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
        this.#inputAt = steadyMs();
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
    const [now, output] = [steadyMs(), this.#output];
    if (output.firstAt === NEVER) output.firstAt = now;
    if (now - output.endedAt >= QUIET_MS) output.beganAt = now;
    output.endedAt = now;
    const end = chunk.subarray(-SEARCHED_BYTES);
    const [on, off] = [end.lastIndexOf("?2004h"), end.lastIndexOf("?2004l")];
    if (on !== off) this.#takesPastes = on > off;
    this.#inLine = !"\r\n".includes(end.toString("latin1", end.length - 1));
  }

  async #ofOthers(): Promise<PartStatus> {
    const ask = async (part: RunPart) => part.status?.();
    const answers = this.#others.map((part) => ask(part).catch(debugFailure("asking for a part's status")));
    return Object.assign({}, ...(await Promise.all(answers)));
  }

  async #now(): Promise<RunStatus> {
    const { plan, request } = this.#context;
    const childAt = this.#link?.newestChildMs().then((age) => (age === undefined ? NEVER : steadyMs() - age));
    const { calls = NO_CALLS, ...status } = await this.#ofOthers();
    const hasCalled = calls.beganAt !== NEVER;
    // An agent that was given its task ends when that is done.
    const reads = request.terminal !== undefined && request.stdin === true && plan.prompt === undefined;
    const prompts = reads && (this.#takesPastes || this.#inLine || hasCalled);
    const seen = { prompts, calls, output: this.#output, inputAt: this.#inputAt, childAt: (await childAt) ?? NEVER };
    const activity = activityOf({ ...seen, now: steadyMs() });
    if (plan.agent === undefined && !hasCalled && !request.terminal) return status;
    return { ...status, activity, typing: steadyMs() - this.#inputAt < QUIET_MS };
  }
}
