import { imageOfAgent } from "@postern/host";
import { MAX_DELAY_MS, PosternError, quote } from "@postern/protocol";
import { defaultPlaces, hostSettings, isWithin, projectRoot, realPath, type Settings } from "@postern/settings";
import { runsFolder } from "./run-folder.ts";
import { savedFolderIn } from "./saved/place.ts";

export interface PolicyFlags {
  workspace?: string;
  workPath?: string;
  runner?: string;
  config?: string;
  root?: string;
  state?: string;
  image?: string;
  hide?: string[];
  addHost?: string[];
  limit?: string[];
  profile?: string;
  agent?: string;
  name?: string;
}

function checkNarrow(workspace: string): void {
  const own = realPath(runsFolder());
  if (!isWithin(realPath(workspace), own)) return;
  throw new PosternError(
    "invalid_config",
    `${quote(workspace)} is too wide for a work tree, since the sandbox could change all in it, and Postern's own ${quote(own)} is there: cd into a project's folder, or name one with --workspace`,
  );
}

export type RunSettings = Settings & { workspace: string; root: string; state: string };

/** The settings of a watcher for one run. What the config says about a standing watcher does not apply. */
export function runSettings(flags: PolicyFlags): RunSettings {
  const { runner, config, root, state, image, hide, limit, profile, agent, workPath } = flags;
  const settings = hostSettings({
    workspace: flags.workspace ?? ".",
    workPath,
    runner,
    config,
    root,
    state,
    image,
    hide,
    addHost: flags.addHost,
    limit,
  });
  const chosen = Object.entries(settings.profiles).filter(([name]) => name === profile);
  const workspace = chosen[0]?.[1].workspace ?? settings.workspace ?? ".";
  if (settings.runner !== "docker" && settings.runner !== "local") {
    const message = `postern run cannot use the ${settings.runner} runner: pass --runner docker, or use postern watch`;
    throw new PosternError("unsupported", message);
  }
  checkNarrow(workspace);
  const agentImage = agent === undefined ? undefined : imageOfAgent(agent, settings.agents);
  return {
    ...settings,
    workspace,
    root: settings.root ?? projectRoot(workspace),
    state: settings.state ?? defaultPlaces(workspace).state,
    // A watcher fetches the image of every profile at its start. An unknown name is left for it to refuse.
    ...((profile === undefined || chosen.length > 0) && { profiles: Object.fromEntries(chosen) }),
    image: chosen[0]?.[1].image ?? image ?? agentImage ?? settings.image,
    // A named run is meant to last, so only a limit that the user has set cuts it short.
    ...(flags.name !== undefined && { limits: { maxTimeMs: MAX_DELAY_MS, ...settings.limits } }),
    ...(settings.runner !== "local" && { hide: [...settings.hide, ...savedFolderIn(workspace)] }),
    warm: 0,
    keep: false,
  };
}
