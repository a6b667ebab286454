import type { Agent, ClientRequest } from "node:http";
import { debugFailure, PosternError } from "@postern/protocol";

const TICK_MS = 500;
/** A call that takes this long gets a line. */
const SLOW_MS = 10_000;
const ANSWER_WITHIN_MS = 60_000;

interface Call {
  /** It may rightly take minutes. */
  patient: boolean;
  /** Counted in ticks, so that time for which this process was stopped does not count. */
  waitedMs: number;
}

interface Owner {
  url: string;
  /** Once it is aborted, every call holds up an ending. */
  signal: AbortSignal;
  /** Has the engine pinged, and then `noteSilence` called. */
  ping(): Promise<unknown>;
  notice(message: string): void;
}

const isRemoval = ({ method, path }: ClientRequest): boolean =>
  /^(DELETE \/containers\/|POST \/containers\/[^/]+\/kill)/.test(`${method} ${path}`);

/**
 * The calls that an engine has yet to answer. An engine that is starting or waking accepts connections long before it
 * answers, so a call gets a line and a minute. One that holds up an ending gets only as long as the engine shows life.
 */
export class PendingCalls {
  /** Whether the engine left its last ping unanswered, and has answered nothing since. */
  silent = false;
  /** For an owner whose only work is an ending. */
  endingOnly = false;
  readonly #owner: Owner;
  readonly #calls = new Map<ClientRequest, Call>();
  #timer: NodeJS.Timeout | undefined;
  #ping: Promise<unknown> | undefined;
  #sinceAnswerMs = 0;

  constructor(owner: Owner) {
    this.#owner = owner;
  }

  /** Follows each call that is made through this agent. */
  follow(agent: Agent, patient: boolean): Agent {
    const hooked = agent as Agent & { addRequest(request: ClientRequest, ...rest: unknown[]): void };
    const addRequest = hooked.addRequest.bind(agent);
    hooked.addRequest = (request, ...rest) => {
      this.#add(request, patient);
      addRequest(request, ...rest);
    };
    return agent;
  }

  noteSilence(silent: boolean): void {
    const { url, notice } = this.#owner;
    if (silent && !this.silent)
      notice(`waiting for the engine at ${url}, which accepts connections but does not answer`);
    this.silent = silent;
    this.#giveUpOverdue();
  }

  get #isEnding(): boolean {
    return this.endingOnly || this.#owner.signal.aborted;
  }

  #add(request: ClientRequest, patient: boolean): void {
    const answered = () => {
      this.#calls.delete(request);
      this.#sinceAnswerMs = 0;
      this.silent = false;
    };
    request.once("response", answered).once("upgrade", answered);
    request.once("close", () => this.#calls.delete(request));
    this.#calls.set(request, { patient, waitedMs: 0 });
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS).unref();
  }

  #tick(): void {
    if (this.#calls.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      return;
    }
    const { url, notice } = this.#owner;
    const calls = [...this.#calls.values()];
    this.#sinceAnswerMs += TICK_MS;
    for (const call of calls) call.waitedMs += TICK_MS;
    if (this.#sinceAnswerMs === SLOW_MS && !this.silent && calls.some(({ patient }) => !patient)) {
      notice(`waiting for the engine at ${url}, which has finished nothing for ${SLOW_MS / 1000} s`);
    }
    this.#giveUpOverdue();
    if (
      this.#calls.size > 0 &&
      calls.some(({ patient, waitedMs }) => !patient || this.#isEnding || waitedMs === TICK_MS)
    ) {
      this.#ping ??= this.#owner
        .ping()
        .catch(debugFailure("pinging the engine"))
        .finally(() => {
          this.#ping = undefined;
        });
    }
  }

  #giveUpOverdue(): void {
    for (const [request, { patient, waitedMs }] of this.#calls) {
      const stuck = waitedMs > 0 && (this.silent || (waitedMs >= SLOW_MS && this.#sinceAnswerMs >= SLOW_MS));
      const overdue = !patient && waitedMs >= ANSWER_WITHIN_MS;
      if (!overdue && !(stuck && (this.#isEnding || isRemoval(request)))) continue;
      this.#calls.delete(request);
      request.destroy(noAnswer(this.#owner.url));
    }
  }
}

export const noAnswer = (url: string): PosternError =>
  new PosternError("engine_unavailable", `the engine at ${url} accepts connections but does not answer: restart it`);
