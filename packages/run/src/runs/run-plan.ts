import { basename } from "node:path";
import { imageOfAgent } from "@postern/host";
import { MAX_DELAY_MS, PosternError, quote } from "@postern/protocol";
import { defaultPlaces, frozen, type Plan, prepareSave, projectRoot, resolvePlan, sourceOf } from "@postern/settings";
import { isWithin, realPath } from "@postern/system";
import { RunFolder, runsFolder } from "./run-folder.ts";

/** The plan of one run. What the config says about a standing watcher does not apply. */
export type RunSettings = Plan & { workspace: string; root: string; state: string };

/** Whether a setting was chosen for this run or this project, and not for every one. */
const isChosen = (plan: Plan, name: "image" | "temporaryHome"): boolean =>
  ["flag", "saved"].includes(sourceOf(plan, name));

/** An agent brings its own image, unless one was chosen. */
export function withAgentImage(plan: Plan): Plan {
  if (plan.agent === undefined) return plan;
  const image = imageOfAgent(plan.agent, plan.agents);
  return isChosen(plan, "image") ? plan : { ...plan, image, given: plan.given.filter(({ name }) => name !== "image") };
}

/** Fills in what a run takes from its work tree, its agent and its profile. */
export function forOneRun(given: Plan): RunSettings {
  const plan = withAgentImage(given);
  const chosen = Object.entries(plan.profiles).filter(([name]) => name === plan.profile);
  const workspace = chosen[0]?.[1].workspace ?? plan.workspace ?? ".";
  return frozen({
    ...plan,
    workspace,
    root: plan.root ?? projectRoot(workspace),
    state: plan.state ?? defaultPlaces(workspace).state,
    // A watcher fetches the image of every profile at its start. An unknown name is left for it to refuse.
    ...((plan.profile === undefined || chosen.length > 0) && { profiles: Object.fromEntries(chosen) }),
    image: chosen[0]?.[1].image ?? plan.image,
    // A named run is meant to last, so only a limit that the user has set cuts it short.
    ...((plan.name !== undefined || plan.detach) && { limits: { maxTimeMs: MAX_DELAY_MS, ...plan.limits } }),
    warm: 0,
    keep: false,
  });
}

function checkRunnable({ runner, workspace }: RunSettings): void {
  if (runner === "kubernetes") {
    const message = `postern run cannot use the ${runner} runner: pass --runner docker, or use postern watch`;
    throw new PosternError("unsupported", message);
  }
  const own = realPath(runsFolder());
  if (!isWithin(realPath(workspace), own)) return;
  throw new PosternError(
    "invalid_config",
    `${quote(workspace)} is too wide for a work tree, since the sandbox could change all in it, and Postern's own ${quote(own)} is there: cd into a project's folder, or name one with --workspace`,
  );
}

/** A run on a branch is named after it. Where another has that name, the work tree's goes before it. */
function nameOfBranch({ branch, workspace }: RunSettings): string | undefined {
  if (branch === undefined) return undefined;
  const own = realPath(workspace);
  const asName = (text: string) =>
    text
      .replace(/[^\w.-]+/g, "-")
      .replace(/^(?![a-z])/i, "branch-")
      .slice(0, 64);
  return [branch, `${basename(own)}-${branch}`].map(asName).find((name) => {
    const { record, state } = RunFolder.named(name);
    if (record?.workspace !== own || record.branch !== branch) return !record;
    if (state === "ended" || state === "lost") return true;
    const fault = `another run is at work on branch ${quote(branch)}`;
    throw new PosternError("denied", `${fault}: join it with \`postern attach ${name}\`, or name another branch`);
  });
}

export interface PlannedRun {
  plan: RunSettings;
  /** It is to outlive its terminal. A name that comes from its branch does not ask for that. */
  lasting: boolean;
  /** For the request, if it was chosen. The config's is for the host to weigh against the profile's. */
  temporaryHome: boolean | undefined;
  /** With `--save`. Call it once the flags have proved good, so that a slip does not spoil every later run. */
  save: (() => void) | undefined;
}

/** Resolves the words of `postern run`. Throws `invalid_config`, and starts nothing. */
export function planRun(command: string[], flags: object, notice: (message: string) => void): PlannedRun {
  const typed = { ...flags, command };
  const plan = forOneRun(resolvePlan("run", typed, { notice }));
  checkRunnable(plan);
  return {
    plan: frozen({ ...plan, name: plan.name ?? nameOfBranch(plan) }),
    lasting: plan.name !== undefined || Boolean(plan.detach),
    temporaryHome: isChosen(plan, "temporaryHome") ? plan.temporaryHome : undefined,
    save: plan.save ? prepareSave(typed, notice) : undefined,
  };
}
