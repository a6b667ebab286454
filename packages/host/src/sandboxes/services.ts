import { setTimeout as sleep } from "node:timers/promises";
import { awakeTimeout, debugFailure, messageOf, PosternError, shellLine } from "@postern/protocol";
import type { GuestLink } from "../link/guest-link.ts";
import { anyListens, lastLines, type StartedService, type StartServices } from "../runners/services.ts";
import type { Sandbox } from "./sandbox.ts";

const DIAL_EVERY_MS = 25;
/** A check costs the engine a process, so the pauses between them grow. */
const CHECK_PAUSE_MS = { first: 50, longest: 1000 };
const SLOW_MS = 10_000;

/**
 * A database's entry point runs a first server while it sets up. The port comes before the check for one that has no
 * port, and after it for one that has, as MongoDB's. `missing` is told what is being waited for.
 */
async function becomesReady(
  { ports, command, check }: StartedService,
  link: GuestLink,
  missing: (what: string) => void,
  signal: AbortSignal,
): Promise<void> {
  async function listens(): Promise<void> {
    missing(`nothing listens on port ${ports.join(" or ")}, which ready.port can change`);
    while (ports.length > 0 && !(await anyListens(link, ports))) await sleep(DIAL_EVERY_MS, 0, { signal });
  }
  await listens();
  if (!command) return;
  missing(`its check, ${shellLine(command)}, has not ended`);
  for (let pause = CHECK_PAUSE_MS.first; ; pause = Math.min(2 * pause, CHECK_PAUSE_MS.longest)) {
    const said = await check(command, signal).catch(messageOf);
    if (said === undefined) return listens();
    signal.throwIfAborted();
    missing(`its check, ${shellLine(command)}, fails${lastLines("that said", said)}`);
    await sleep(pause, 0, { signal });
  }
}

/** The services of one sandbox, whichever runner started them. */
export class Services {
  readonly #sandbox: Sandbox;
  readonly #notice: (message: string) => void;
  #started: StartedService[] = [];
  #hasLostOne = false;

  constructor(sandbox: Sandbox, notice: (message: string) => void) {
    this.#sandbox = sandbox;
    this.#notice = notice;
  }

  /** Resolves when all are ready. Throws `service_failed`, with the last lines of the first that fails. */
  async start(startServices: StartServices, stopped: AbortSignal): Promise<void> {
    const { link, spec } = this.#sandbox;
    this.#started = await startServices(link.guest.lasting?.handle ?? "", spec, link);
    const signal = AbortSignal.any([stopped, link.lost]);
    await Promise.all(this.#started.map((service) => this.#waitFor(service, signal)));
    for (const service of this.#started) void this.#reportEnd(service);
  }

  /** Whether a sandbox started now would have the same ones, all running. */
  async areCurrent(): Promise<boolean> {
    const outdated = await Promise.all(this.#started.map((service) => service.outdated?.()));
    return !this.#hasLostOne && !outdated.includes(true);
  }

  async diskBytes(): Promise<number> {
    const sizes = this.#started.map((service) => service.diskBytes?.().catch(debugFailure("measuring a service")));
    return (await Promise.all(sizes)).reduce((sum: number, bytes = 0) => sum + bytes, 0);
  }

  async #waitFor(service: StartedService, signal: AbortSignal): Promise<void> {
    const { link, spec } = this.#sandbox;
    const { timeoutMs = 0 } = spec.services?.find(({ name }) => name === service.name)?.ready ?? {};
    const over = new AbortController();
    let missing = "";
    const fault = await new Promise<string | undefined>((resolve, reject) => {
      signal.throwIfAborted();
      signal.addEventListener("abort", () => reject(signal.reason), over);
      const timers = [
        awakeTimeout(SLOW_MS, () => this.#notice(`waiting for service ${service.name}: ${missing}`)),
        awakeTimeout(timeoutMs, () => resolve(`was not ready within ready.timeoutMs (${timeoutMs}): ${missing}`)),
      ];
      for (const callOff of timers) over.signal.addEventListener("abort", callOff);
      void service.ended.then((how) => resolve(`${how} before it was ready`));
      const note = (what: string) => {
        missing = what;
      };
      becomesReady(service, link, note, over.signal).then(() => resolve(undefined), reject);
    }).finally(() => over.abort());
    if (fault) throw new PosternError("service_failed", await this.#describe(service, fault));
  }

  /** The work in the sandbox is worth more than its database, so it goes on. */
  async #reportEnd(service: StartedService): Promise<void> {
    const how = await service.ended;
    this.#hasLostOne = true;
    if (!this.#sandbox.link.lost.aborted) this.#notice(await this.#describe(service, how));
  }

  async #describe({ name, output }: StartedService, fault: string): Promise<string> {
    return `service ${name} ${fault}${lastLines("its last lines", await output())}`;
  }
}
