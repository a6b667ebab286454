import { stripVTControlCharacters } from "node:util";
import { EXIT_POSTERN, printable, type RunInput, singleQuoted } from "@postern/protocol";
import { shortHash } from "@postern/settings";
import { withScript } from "../agents/agent-request.ts";
import { presetOf } from "../agents/presets.ts";
import type { RunSettings } from "../runs/run-plan.ts";

/** Lasts as long as the sandbox's copy or checkout. Where there is neither, a sandbox has no such folder. */
export const SETUP_DIR = "/.postern-setup";

/** The agent's arguments by which the user has chosen a conversation. */
const CHOOSES = /^(--continue|--resume|--session(-id)?|-r|resume)(=|$)/;

/** How a detached run tells the host that its command comes next. */
const DONE = "postern: the setup is done";
const KEPT = { characters: 4096, lines: 12 };

/** Follows a detached run's output until its setup is done. */
export class SetupOutput {
  #text: string | undefined = "";
  #resolve: ((nothing: undefined) => void) | undefined;
  readonly done = new Promise<undefined>((resolve) => {
    this.#resolve = resolve;
  });

  add(chunk: Buffer): void {
    if (this.#text === undefined) return;
    const text = this.#text + chunk.toString();
    this.#text = text.includes(DONE) ? undefined : text.slice(-KEPT.characters);
    if (this.#text === undefined) this.#resolve?.(undefined);
  }

  /** Printable. */
  get lastLines(): string[] {
    const lines = stripVTControlCharacters(this.#text ?? "").match(/[^\r\n]+/g) ?? [];
    return lines.slice(-KEPT.lines).map((line) => printable(line).replace(/^postern: /, ""));
  }
}

/** Services and a temporary home begin empty with each sandbox, so nothing of an earlier setup can be relied on. */
function setupScript(setup: string, request: RunInput, plan: RunSettings): string {
  const services = { ...plan.services, ...plan.profiles[plan.profile ?? ""]?.services };
  const isLasting = Object.keys(services).length === 0 && !(request.temporaryHome ?? plan.temporaryHome);
  const mark = `${SETUP_DIR}/${shortHash(JSON.stringify([setup, plan.image, request.home]))}`;
  const failure = `"postern: --setup failed with exit $?, so the command did not start: mend it, and run this again"`;
  const run = `sh -c ${singleQuoted(setup)} </dev/null >&2 || { echo ${failure} >&2; exit ${EXIT_POSTERN}; }`;
  return isLasting ? `[ -e ${mark} ] || { ${run}; [ ! -d ${SETUP_DIR} ] || : >${mark}; }` : run;
}

/** Puts before a run's command what `--setup` and `--from` ask for. */
export function withPrelude(request: RunInput, plan: RunSettings): RunInput {
  const { setup, from, agent, agents, command } = plan;
  const resumes = from !== undefined && agent !== undefined && !command.some((word) => CHOOSES.test(word));
  const tells = setup && plan.detach && `echo ${singleQuoted(DONE)} >&2`;
  const scripts = [setup && setupScript(setup, request, plan), tells, resumes && presetOf(agent, agents).resume];
  return scripts.some(Boolean) ? withScript(request, scripts.filter(Boolean).join("\n")) : request;
}
